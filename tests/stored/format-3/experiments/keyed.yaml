jobs:
  - case: interactions
    case.path: log.csv
    case.users: users.csv
    case.split: leave_last
    case.limit: 3
    measures: [ndcg@3]
    retriever: python
    references: []
    retriever.target: systems:with_a_key
    retriever.params.api_key: ${oc.env:SHOP_API_KEY}
