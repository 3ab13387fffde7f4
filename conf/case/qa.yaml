# Your own questions: JSON Lines or a table, a published set, or a set from Ragas, DeepEval or LlamaIndex.
defaults: [_questions, _self_]
type: qa
path: ???
corpus: null # a folder or a file of documents; null: the passages that come with the questions
columns: # a name, a position from 1, or a path such as data[].text; null: look for the usual names
  id: null
  question: null # a text, or chat messages
  history: null
  relevant: null
  source: null
  quotes: null
  answers: null
  expected_output: null
  unanswerable: null
  answerable: null
  reference_contexts: null
  reference_context_ids: null
  expected_tools: null
  corpus_id: null
  corpus_title: null
  corpus_text: null
fields: [] # columns that systems get as query.user_fields, such as [tenant, locale]
forbidden_tools: [] # a call of one of these breaks a hard rule
grades: null # a number for each word that is a grade, such as {good: 1, bad: 0}
