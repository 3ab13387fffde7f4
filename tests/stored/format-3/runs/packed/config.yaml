# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: false
  constraints: []
  corpus: docs.jsonl
  limit: 10
  max_queries: null
  name: null
  path: questions.jsonl
  slices: null
  type: qa
choices:
  case: qa
  drift: none
  experiment: null
  judge: none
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
  type: none
measures:
- ndcg@10
- recall@1
- recall@5
- recall@10
- precision@5
- mrr
- exact_match
- token_f1
- citation_validity
- abstention
- faithfulness
- answer_relevancy
- context_precision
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
