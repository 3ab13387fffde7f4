# The items that the most users had in training.
type: popular
