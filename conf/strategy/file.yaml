# Saved whole responses: a run, or records of query, items, scores, text and evidence.
type: file
path: ???
order: score # as retriever.order; with score, a response's own list keeps its order
columns: # a name, a position from 1, or a path such as hits[].id; null: look for the usual names
  query: null
  item: null
  score: null # none: do without it
  rank: null
  text: null
  evidence: null
  error: null
  system: null
system: null # the one to read, in a file that holds several
