# An approximation of EASE for large catalogues: exact within blocks of related items, then pruned.
type: sparse_ease
l2: 200 # regularisation
block: 8000 # items that are solved together; larger is closer to exact EASE, and slower
max_weights: 30000000 # kept in all; each item gets an equal share
