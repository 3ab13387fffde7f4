# BM25 and dense search, fused by reciprocal rank.
defaults: [_lexical, _self_]
type: hybrid
rrf_k: 60 # a larger value counts lower ranks more
