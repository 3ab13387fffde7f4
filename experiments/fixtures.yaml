# The nine playlist cases under both retrievers. The bounded retriever's losses are known, and
# stay visible here.
hydra:
  sweeper:
    params:
      case: >-
        dense, sparse, narrow_era, large_seed_set, perfect_style, artist_capacity,
        empty_window, populate_average, populate_frequency
      retriever: full, bounded
references: [exhaustive_oracle, sonic_novelty_baseline]
measures:
  [oracle_overlap, oracle_candidate_recall, oracle_fill, fill, mean_score, unique_artists, candidates]
drift:
  exact: true
