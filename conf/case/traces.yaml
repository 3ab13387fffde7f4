# Rows of question, contexts and answer that a running system recorded. No system is run.
type: traces
path: ???
limit: null
columns: # for a column without a usual name
  id: null
  question: null
  contexts: null
  answer: null
  reference: null
  latency: null
  cost: null
slice_by: null # the columns whose values are slices; null: those that hold a few labels
latency_unit: null # ms or s; null: by the column's name, or else by its values
default:
  strategy: recorded
  judge: proxy
  redact: true
  measures: [exact_match, token_f1, answer_relevancy, answer_rate]
