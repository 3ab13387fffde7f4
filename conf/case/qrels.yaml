# Your own relevance judgments: TREC qrels, or any table of query, item and grade.
type: qrels
path: ???
relevant_from: 1 # the lowest grade that counts as relevant; nDCG uses the grades themselves
queries: null # a file of query texts, for a system that needs them
columns: # a name or a position from 1; null: look for the usual names
  query: null
  item: null
  grade: null
limit: null
default:
  retriever: file
  strategy: as_is
  measures: [ndcg@10, map, mrr, precision@10, recall@100, rprec, bpref, judged@10]
