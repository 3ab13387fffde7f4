# Rows of question, contexts and answer that a running system recorded. No system is run.
type: traces
path: ???
limit: null
columns: # a name, a position from 1, or a path such as output.answer; null: look for the usual names
  id: null
  question: null
  contexts: null
  answer: null
  reference: null
  latency: null
  cost: null
  reference_contexts: null
  retrieved_context_ids: null
  reference_context_ids: null
  unanswerable: null
  abstained: null
  history: null
  tool_calls: null
  expected_tools: null
  tokens: null
  feedback: null
slice_by: null # the columns whose values are slices; null: those that hold a few labels
latency_unit: null # ms or s; null: by the column's name
default:
  strategy: recorded
  judge: proxy
  redact: true
  measures: [exact_match, token_f1, answer_relevancy, answer_rate]
