# Your own relevance judgments: TREC qrels, or any table of query, item and grade.
type: qrels
path: ???
relevant_from: null # the lowest grade that counts as relevant; null: 1. nDCG uses the grades themselves
queries: null # a file of query texts, for a system that needs them
columns: # a name, a position from 1, or a path such as requests[].id; null: look for the usual names
  query: null
  item: null
  grade: null # none: every row is a relevant item
  queries_id: null # this and queries_text are columns of case.queries
  queries_text: null
grades: null # a number for each word in the grade column, such as {good: 1, bad: 0}
limit: null
default:
  retriever: file
  strategy: as_is
  measures: [ndcg@10, map, mrr, precision@10, recall@100, rprec, bpref, judged@10]
