# Your own Python function select(query, candidates), or a class with that method.
type: python
target: ??? # my_module:select
params: {} # keyword arguments of the function, or of the class's constructor
dedupe: false # true: keep only the first hit of each id
timeout: 60 # seconds for each call; the import, the constructor and prepare get 20 times as long
concurrency: 1 # calls at once, on threads
batch_size: 100 # queries for each call of select_batch, if the class has it
