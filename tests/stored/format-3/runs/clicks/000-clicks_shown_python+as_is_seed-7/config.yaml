# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: true
  constraints: []
  limit: 3
  max_queries: null
  name: null
  path: shown.csv
  slices: null
  type: impressions
choices:
  case: impressions
  drift: none
  experiment: clicks
  judge: none
  provider: offline
  retriever: python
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
- expected_clicks@3
- auc
- log_loss
output:
  keep: null
  redact: true
provider:
  repeats: 1
  type: offline
references:
- logged
retriever:
  batch_size: 100
  concurrency: 1
  depth: null
  params: {}
  target: systems:click_chances
  timeout: 60.0
  type: python
seed: 7
strategy:
  type: as_is
