# The resolved config of a recoeval job.
format: 1
case:
  allow_seen: false
  artist_max: 2
  constraints: []
  library: two_eras
  limit: 5
  max_queries: null
  min_score: null
  mode: recommend
  name: null
  per_seed_limit: 12
  seed_items:
  - '1'
  slices: null
  type: playlist_fixture
  weights:
    era: 0.05
    genre: 0.15
    novelty: 0.1
    popularity: 0.15
    sonic: 0.3
    style: 0.1
  year_max: 2002
  year_min: 2000
choices:
  case: narrow_era
  drift: none
  experiment: null
  judge: none
  provider: offline
  retriever: full
  strategy: current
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
- recall@10
- precision@10
- mrr
- oracle_overlap
- fill
- oracle_fill
- mean_score
- unique_artists
- candidates
- oracle_candidate_recall
output:
  keep: null
  redact: false
provider:
  repeats: 1
  type: offline
references:
- exhaustive_oracle
- sonic_novelty_baseline
- bounded
retriever:
  depth: null
  type: full
seed: 7
strategy:
  type: current
  weights:
    era: null
    genre: null
    novelty: null
    popularity: null
    sonic: null
    style: null
