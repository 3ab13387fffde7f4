drift: {exact: true}
jobs:
  - {case: qrels, case.path: many-qrels.txt, retriever.path: many-run.txt, measures: [mrr, ndcg@10]}
