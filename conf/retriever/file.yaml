# A saved run: a TREC file, or any table of query, item and score.
type: file
path: ???
order: score # score: highest first; distance: lowest first; rank: by the rank column, or as written
