jobs:
  - case: qa
    case.path: questions.jsonl
    case.corpus: docs.jsonl
    retriever: none
    strategy: python
    references: []
    strategy.target: systems:asks_models
    case.max_queries: 2
    measures: [token_f1]
    provider: replay
    provider.cassette: calls.jsonl
