# What every protocol starts from.
type: protocol
limit: null # null: a response may rank all the candidates; its first item is the pick
default:
  retriever: full
  strategy: llm_pick
  provider: dry
  measures: [checks_passed]
