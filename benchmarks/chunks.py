"""A sweep of chunk sizes on XQuAD, by credit for documents and by credit for passages."""

import json
from pathlib import Path

from benchmarks.records import Json, public_data, record
from benchmarks.timing import RECOEVAL, run_process
from recoeval.cases.text.questions import read_questions

SIZES = (8, 32, 64, 128, 256, 1000)
MEASURES = ("recall@1", "quote_recall@1", "quote_recall@300w", "context_words")


def write_articles(source: Path, folder: Path) -> None:
    """Each article is one document, since a paragraph is already as short as a chunk."""
    questions, paragraphs, _ = read_questions(source)
    articles: dict[str, list[str]] = {}
    for paragraph in paragraphs:
        articles.setdefault(paragraph.title, []).append(paragraph.text)
    documents = [{"id": t, "title": t, "text": "\n\n".join(own)} for t, own in articles.items()]
    asked = [
        {"id": q.id, "question": q.text, "relevant": [{"id": w.passage.title, "quote": quote}]}
        for q in questions
        for w in q.relevant
        for quote in w.evidence
    ]
    for name, rows in (("corpus", documents), ("questions", asked)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")


def xquad(folder: Path) -> list[Json]:
    source = public_data("xquad") / "xquad.en.json"
    write_articles(source, folder)
    cases = {
        "48 articles": ["case.path=questions.jsonl", "case.corpus=corpus.jsonl"],
        "240 paragraphs": [f"case.path={source}"],
    }
    rows = []
    for documents, case in cases.items():
        for size in SIZES:
            job = "case=qa", *case, f"retriever.chunk_size={size}", "drift=none"
            sample = run_process([*RECOEVAL, *job, f"measures=[{','.join(MEASURES)}]"], folder)
            values = json.loads(sample.output)["system"]["measures"]
            rows.append({"documents": documents, "chunk_size": size, "measures": values})
    return rows


def table_row(row: Json) -> Json:
    values = {name: f"{row['measures'][name]:.4f}" for name in MEASURES}
    words = f"{row['measures']['context_words']:,.0f}"
    size = f"{row['chunk_size']:,}"
    return {"Documents": row["documents"], "Chunk size": size, **values, "context_words": words}


if __name__ == "__main__":
    record("chunks", {"xquad": xquad})
