# The split and the defaults that every interaction log starts from.
split: time # time: one global cutoff; leave_last: each user's latest row; random: seeded; next_item: each event after the cutoff
cutoff: 0.8 # the share of rows that train, or when the test starts: a UTC date, or -7d from the last row
since: null # leave out the rows before this date, or before a span such as -90d
until: null # leave out the rows from this date on
sample: null # test only this many users, chosen by a hash of the id; the split stays that of the whole log
part: test # validation: split the training side again, and measure on that
folds: 1 # a rolling backtest over this many periods, each trained on all before it
horizon: null # the length of a test period, such as 7d
min_rating: null # rows below it are dropped before the split
graded: false # true: a test row's rating is its grade
users: null # a user table, for slices, match_user constraints and your own system
write_split: null # a folder to write the split's tables to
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
