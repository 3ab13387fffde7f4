# How the text retrievers cut documents. A list still names documents, ranked by their best chunk.
chunk_size: null # words in a chunk; null: whole documents
chunk_overlap: 0 # words that a chunk repeats from the one before
chunks_per_document: null # the most chunks of one document among the passages; null: no cap
