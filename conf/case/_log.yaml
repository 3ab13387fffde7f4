# The split and the defaults that every interaction log starts from.
split: time # time: one global cutoff; leave_last: each user's latest row; random: seeded
cutoff: 0.8 # the share of rows that train, or under split=time the UTC date on which the test starts
min_rating: null # rows below it are dropped before the split
graded: false # true: a test row's rating is its grade
write_split: null # a folder for train.csv, test.csv and users.csv
limit: 10
default:
  retriever: item_knn
  strategy: as_is
  references: [popular]
  measures:
    - ndcg@10
    - recall@10
    - precision@10
    - map@10
    - mrr@10
    - success@10
    - coverage
    - gini
    - novelty
    - mean_popularity
    - long_tail_share
    - intra_list_diversity
