jobs:
  - case: qa
    case.path: questions.jsonl
    case.corpus: docs.jsonl
    retriever: none
    strategy: python
    references: []
    strategy.target: systems:agent
    case.fields: [tenant]
    case.forbidden_tools: [delete_account]
    measures: [mrr, token_f1, tool_accuracy]
