# The six-signal playlist recommender, on its fast path.
type: current
weights: # null keeps the case's weight
  sonic: null
  popularity: null
  style: null
  genre: null
  era: null
  novelty: null
