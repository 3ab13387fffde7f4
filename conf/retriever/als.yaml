# Implicit-feedback matrix factorisation, by the implicit library (the `als` extra).
type: als
factors: 64 # the length of each vector
l2: 20 # regularisation
alpha: 5 # the weight of an interaction, against 1 for its absence
iterations: 15 # passes over the users and the items
