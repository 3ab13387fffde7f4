# User and item vectors that were trained elsewhere.
type: vectors
users: ??? # a table with an id column, an .npz file or an .npy file
items: ???
user_ids: null # a file with the id of each row, for an array that has no ids
item_ids: null
similarity: dot # or cosine
