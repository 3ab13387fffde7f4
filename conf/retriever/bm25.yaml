# BM25 (Lucene's variant) over title and text, with English stop words and stemming.
defaults: [_lexical, _self_]
type: bm25
