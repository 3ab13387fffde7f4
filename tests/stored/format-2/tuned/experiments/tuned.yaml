# Written by `recoeval tune`; unedited while the rest has the hash 7d7550a088b6.
# The best of 2 trials by ndcg@3 on the validation side: retriever.neighbors=1
case:
  allow_seen: false
  columns:
    id: null
    item: null
    rating: null
    time: null
    title: null
    user: null
    vector: null
  constraints: []
  cutoff: '0.8'
  graded: false
  items: null
  limit: 3
  max_queries: null
  min_rating: null
  name: null
  path: log.csv
  slices: null
  split: leave_last
  test: null
  type: interactions
  write_split: null
choices:
  case: interactions
  drift: local
  experiment: null
  judge: none
  provider: offline
  retriever: item_knn
  strategy: as_is
dialect: trec
drift:
  alpha: 0.05
  dir: experiments/baselines
  exact: false
  measures: null
  min_effect: 0.02
  name: null
  tolerance: 0.05
  tolerances: {}
  type: local
judge:
  type: none
measures:
- ndcg@3
output:
  keep: null
  redact: true
provider:
  repeats: 1
  type: offline
references: []
retriever:
  depth: null
  neighbors: 1
  shrink: 10.0
  type: item_knn
seed: 7
strategy:
  type: as_is
