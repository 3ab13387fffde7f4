# BM25's parameters, for the retrievers that build on it.
defaults: [_chunked, _self_]
k1: 1.5 # how slowly repeats of a term stop counting
b: 0.75 # how much a long document is marked down, from 0 to 1
