# A saved run: a TREC file, or any table of query, item and score.
type: file
path: ???
order: score # score: highest first; distance: lowest first; rank: by the rank column, or as written
columns: # a name, a position from 1, or a path such as hits[].id; null: look for the usual names
  query: null
  item: null
  score: null # none: do without it
  rank: null
  system: null
system: null # the one to read, in a file that holds several
