# Exact dense search over the provider's embeddings.
defaults: [_chunked, _self_]
type: naive
