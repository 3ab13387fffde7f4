# Items that the same users had: the sum of cosines to the user's history.
type: item_knn
neighbors: 100 # kept for each item of the history
shrink: 10 # added to the cosine's denominator, so that a few shared users count for less
