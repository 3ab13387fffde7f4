# One job. A group left at null takes the option that the case names under `default`.
defaults:
  - _self_
  - case: dense
  - retriever: null
  - strategy: null
  - provider: null
  - judge: null
  - drift: local
  - experiment: null

seed: 7
measures: null # null: the case's own
references: null # null: the case's own; [] for none
dialect: trec
