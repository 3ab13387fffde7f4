# Saved whole responses: a run, or records of query, items, scores, text and evidence.
type: file
path: ???
order: score # as retriever.order; with score, a response's own list keeps its order
