# The resolved config of a recoeval job.
format: 1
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
  users: users.csv
  write_split: null
choices:
  case: interactions
  drift: none
  experiment: daily
  judge: none
  provider: offline
  retriever: popular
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
  type: none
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
  type: popular
seed: 7
strategy:
  type: as_is
