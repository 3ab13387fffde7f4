# The rag sweep on three questions. It shows that the pipeline works, not that answers are good.
defaults:
  - rag
  - _self_

case:
  max_queries: 3
