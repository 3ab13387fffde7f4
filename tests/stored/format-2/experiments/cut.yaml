drift: {exact: true}
jobs:
  - {case: interactions, case.path: log.csv, case.split: leave_last, case.limit: 3, retriever: popular, references: [], measures: [ndcg@3, novelty], output.redact: false}
