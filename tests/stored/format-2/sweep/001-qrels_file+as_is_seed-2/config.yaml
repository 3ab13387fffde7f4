# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: false
  constraints: []
  limit: null
  max_queries: null
  name: null
  path: qrels.txt
  queries: null
  relevant_from: 1.0
  slices: slices.csv
  type: qrels
choices:
  case: qrels
  drift: none
  experiment: null
  judge: none
  provider: offline
  retriever: file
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
- mrr
output:
  keep: null
  redact: false
provider:
  repeats: 1
  type: offline
references: []
retriever:
  depth: null
  order: score
  path: run.txt
  type: file
seed: 2
strategy:
  type: as_is
