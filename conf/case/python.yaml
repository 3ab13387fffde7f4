# Your own case: a function that returns a dict of queries, judgments, and perhaps corpus and slices.
type: python
target: ??? # my_module:my_case
params: {} # its keyword arguments; for the job's seed, write {seed: "${seed}"}
relevant_from: null # the lowest grade that counts as relevant; null: 1
timeout: 3600 # seconds for the import, and for the function
default:
  retriever: none
  strategy: as_is
  measures: [ndcg@10, recall@10, precision@10, mrr@10]
