# Orders the retriever's candidates again with the provider's cross-encoder.
type: rerank
candidates: 50 # how many to score for each query; at least case.limit
