# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: false
  constraints: []
  corpus: docs.jsonl
  fields:
  - tenant
  forbidden_tools:
  - delete_account
  limit: 10
  max_queries: null
  name: null
  path: questions.jsonl
  slices: null
  type: qa
choices:
  case: qa
  drift: none
  experiment: agent
  judge: proxy
  provider: offline
  retriever: none
  strategy: python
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
  type: proxy
measures:
- faithfulness
output:
  keep: null
  redact: false
provider:
  repeats: 1
  type: offline
references: []
retriever:
  depth: null
  type: none
seed: 7
strategy:
  batch_size: 100
  concurrency: 1
  params: {}
  target: systems:agent
  timeout: 60.0
  type: python
