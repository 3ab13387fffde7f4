jobs:
  - case: interactions
    case.path: log.csv
    case.users: users.csv
    case.split: leave_last
    case.limit: 3
    measures: [ndcg@3]
    retriever: popular
    references: []
