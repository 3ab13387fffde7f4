# A folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/.
type: beir
path: ???
subset: test # the file in qrels/
keep_self_matches: false # true: a query may retrieve the document that has its own id
columns: # a name, a position from 1, or a path such as data[].text; null: look for the usual names
  query: null
  item: null
  grade: null
  queries_id: null
  queries_text: null
  corpus_id: null
  corpus_title: null
  corpus_text: null
grades: null # a number for each word that is a grade, such as {good: 1, bad: 0}
default:
  retriever: bm25
  strategy: as_is
  measures: [ndcg@10, recall@5, recall@10, recall@100, precision@10, map, mrr, faithfulness, answer_relevancy, context_precision]
