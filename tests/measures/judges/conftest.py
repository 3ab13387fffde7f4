import json

import pytest

from tests.measures.judges.judging import verdicts
from tests.model_server import ModelServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ModelServer(chat=verdicts()) as running:
        yield running


@pytest.fixture
def answered(cli):
    """Writes questions with these answers, and gives the overrides of a job that reads them."""

    def write(texts, ids=None):
        ids = ids or [f"q{at}" for at in range(len(texts))]
        files = {
            "docs": [
                {"id": "ferry", "text": "The ferry sails to Oban. It leaves at noon."},
                {"id": "shop", "text": "The shop is shut on Sundays."},
            ],
            "questions": [
                {
                    "id": q,
                    "question": f"Ferry {q} goes?",
                    "relevant": ["ferry"],
                    "answers": ["Oban"],
                }
                for q in ids
            ],
            "answers": [
                {"query": q, "items": ["shop", "ferry"], "text": text}
                for q, text in zip(ids, texts, strict=True)
            ],
        }
        for name, rows in files.items():
            cli.write(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
        return [
            *("case=qa", "case.path=questions.jsonl", "case.corpus=docs.jsonl", "references=[]"),
            *("strategy=file", "strategy.path=answers.jsonl", "case.limit=2"),
        ]

    return write
