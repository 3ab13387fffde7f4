# Follows paths of shared entities from the best matches, for questions that take several passages.
defaults: [_lexical, _self_]
type: pathrag
triples: null # a file of subject, relation and object for each document; null: names found in the text
columns: # a name, a position from 1, or a path such as docs[].id; null: look for the usual names
  id: null
  subject: null
  relation: null
  object: null
starts: 5 # passages at which flow starts, and paths that go on after each hop
hops: 2 # the most entities that a path crosses
decay: 0.8 # the share of flow that survives a hop
prune: 0.05 # a path ends where its flow falls to this; the best start has 1
