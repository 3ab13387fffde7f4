# EASE (Steck, 2019): a linear item-to-item model. It needs 4 to 8 bytes for each pair of items.
type: ease
l2: 200 # regularisation
