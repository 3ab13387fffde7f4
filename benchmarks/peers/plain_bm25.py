"""BM25 on a BEIR folder with bm25s and pytrec_eval alone. Prints nDCG@10."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import bm25s
import pytrec_eval
import Stemmer

folder, depth = Path(sys.argv[1]), int(sys.argv[2])
documents = [json.loads(line) for line in (folder / "corpus.jsonl").open()]
texts = {
    query["_id"]: query["text"] for query in map(json.loads, (folder / "queries.jsonl").open())
}
judgments: dict[str, dict[str, int]] = defaultdict(dict)
for query, document, grade in map(str.split, list((folder / "qrels/test.tsv").open())[1:]):
    judgments[query][document] = int(grade)

options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
index = bm25s.BM25(method="lucene", k1=1.5, b=0.75)
corpus = bm25s.tokenize([f"{entry['title']} {entry['text']}" for entry in documents], **options)
index.index(corpus, show_progress=False)
queries = bm25s.tokenize([texts[query] for query in judgments], **options)
found, scores = index.retrieve(queries, k=depth, show_progress=False)
run = {
    query: {documents[row]["_id"]: score for row, score in zip(rows, values, strict=True)}
    for query, rows, values in zip(judgments, found.tolist(), scores.tolist(), strict=True)
}
measures = {"ndcg_cut.10", "recall.5,10,100", "P.10", "map", "recip_rank"}
values = pytrec_eval.RelevanceEvaluator(judgments, measures).evaluate(run)
print(sum(entry["ndcg_cut_10"] for entry in values.values()) / len(judgments))
