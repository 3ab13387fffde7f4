# Frozen, model-written questions about a fictional island: direct, paraphrased, multi-hop, unanswerable.
defaults: [_questions, _self_]
type: golden_qa
