# What the cases of questions share.
default:
  retriever: bm25
  strategy: as_is
  measures:
    - ndcg@10
    - recall@1
    - recall@5
    - recall@10
    - precision@5
    - mrr
    - exact_match
    - token_f1
    - citation_validity
    - abstention
    - faithfulness
    - answer_relevancy
    - context_precision
