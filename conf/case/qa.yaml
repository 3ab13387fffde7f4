# Your own questions: JSON Lines or a table, SQuAD, HotpotQA or MuSiQue.
defaults: [_questions, _self_]
type: qa
path: ???
corpus: null # a file of documents or a folder of text; null: the passages that come with the questions
