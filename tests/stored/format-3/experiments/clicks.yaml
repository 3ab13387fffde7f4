jobs:
  - case: impressions
    case.path: shown.csv
    case.limit: 3
    retriever: python
    retriever.target: systems:click_chances
    measures: [expected_clicks@3, auc, log_loss]
