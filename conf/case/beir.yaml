# A folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/.
type: beir
path: ???
subset: test # the file in qrels/
keep_self_matches: false # true: a query may retrieve the document that has its own id
default:
  retriever: bm25
  strategy: as_is
  measures: [ndcg@10, recall@5, recall@10, recall@100, precision@10, map, mrr, faithfulness, answer_relevancy, context_precision]
