drift: {exact: true}
jobs:
  - {case: qrels, case.path: qrels.txt, retriever.path: run.txt, measures: [ndcg@10, map, mrr]}
  - case: interactions
    case.path: log.csv
    case.items: items.csv
    case.split: leave_last
    retriever: popular
    measures: [ndcg@10]
  - {case: golden_qa, case.max_queries: 2, retriever: bm25, measures: [mrr]}
