# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: false
  columns:
    answer: null
    contexts: null
    cost: null
    id: null
    latency: null
    question: null
    reference: null
  constraints: []
  latency_unit: null
  limit: null
  max_queries: null
  name: null
  path: monday.jsonl
  slice_by: null
  slices: null
  type: traces
choices:
  case: traces
  drift: none
  experiment: traces
  judge: proxy
  provider: offline
  retriever: none
  strategy: recorded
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
- exact_match
- token_f1
- answer_relevancy
- answer_rate
output:
  keep: null
  redact: true
provider:
  repeats: 1
  type: offline
references: []
retriever:
  depth: null
  type: none
seed: 7
strategy:
  type: recorded
