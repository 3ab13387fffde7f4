jobs:
  - {case: qrels, case.path: qrels.txt, case.slices: slices.csv, retriever.path: run.txt, measures: [mrr]}
  - {case: interactions, case.path: log.csv, case.split: leave_last, case.limit: 3, measures: [ndcg@3]}
