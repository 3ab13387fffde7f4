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
  judge: llm
  provider: replay
  retriever: bm25
  strategy: file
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
  model: test-judge
  type: llm
measures:
- mrr
- correctness
output:
  keep: null
  redact: false
provider:
  api_key_env: null
  base_url: null
  cassette: calls.jsonl
  concurrency: null
  embedding_model: null
  language: null
  max_calls: null
  max_tokens: null
  max_tokens_field: null
  max_usd: null
  model: null
  options: null
  prices: null
  repeats: 1
  retries: null
  reuse: null
  temperature: null
  timeout: null
  transcription_model: null
  type: replay
references: []
retriever:
  b: 0.75
  chunk_overlap: 0
  chunk_size: null
  depth: null
  k1: 1.5
  type: bm25
seed: 7
strategy:
  order: score
  path: answers.jsonl
  type: file
