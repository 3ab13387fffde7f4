drift: {exact: true}
jobs:
  - case: qrels
    case.path: qrels.txt
    case.slices: slices.csv
    retriever: python
    retriever.target: mine:retrieve
    retriever.params.misses: 0
    drift.seeds: 2
    measures: [mrr, ndcg@10]
