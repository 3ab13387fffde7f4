jobs:
  - {case: traces, case.path: monday.jsonl}
