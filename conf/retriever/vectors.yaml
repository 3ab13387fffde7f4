# User and item vectors that were trained elsewhere.
type: vectors
users: ??? # a table with an id column, an .npz file or an .npy file
items: ???
user_ids: null # a file with the id of each row, for an array that has no ids
item_ids: null # a file with the id of each item's row
similarity: dot # dot or cosine
columns: # a name, a position from 1, or a path such as data[].text; null: look for the usual names
  user_id: null
  user_vector: null
  item_id: null
  item_vector: null
