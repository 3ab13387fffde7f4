# The controls and defaults that every playlist case starts from.
limit: 10
year_min: null # with either end set, a track without a year is out
year_max: null # the last year that is allowed
artist_max: 2 # tracks of one artist; null for no cap
min_score: null # leave out the tracks that score below it
mode: recommend # recommend or average: one profile of all seeds; frequency: each seed votes
per_seed_limit: 12 # votes of each seed in frequency mode
weights: # only their ratios matter
  sonic: 0.30
  popularity: 0.15
  style: 0.10
  genre: 0.15
  era: 0.05
  novelty: 0.10
default:
  retriever: full
  strategy: current
  references: [exhaustive_oracle, sonic_novelty_baseline, bounded]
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
