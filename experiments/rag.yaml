# Three retrievers and the whole answering pipeline, side by side on the same questions.
defaults:
  - override /case: golden_qa
  - override /judge: proxy

jobs:
  - {retriever: naive, drift.measures: [ndcg@10]}
  - {retriever: hybrid, drift.measures: [ndcg@10]}
  - {retriever: pathrag, drift.measures: [ndcg@10]}
  - {retriever: hybrid, strategy: agentic, drift.measures: [recall@5, faithfulness]}
