# Your own questions: JSON Lines or a table, a published set, or a set from Ragas, DeepEval or LlamaIndex.
defaults: [_questions, _self_]
type: qa
path: ???
corpus: null # a folder or a file of documents; null: the passages that come with the questions
