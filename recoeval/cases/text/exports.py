"""The shapes in which Ragas, DeepEval and LlamaIndex save their test sets and results."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recoeval.cases.text.documents import Document
from recoeval.cases.text.records import Record, text_of, unpacked
from recoeval.core.errors import InputError

Rows = list[tuple[str, Any]]

_WRAPPERS = ("examples", "goldens", "samples", "test_cases", "testCases", "traces")
_TEXT_KEYS = ("text", "page_content", "content", "contents", "chunk", "passage", "context")
_ID_KEYS = ("id", "doc_id", "document_id", "id_", "node_id", "source")
# Ragas puts it before each context of a multi-hop question.
_HOP = re.compile(r"^\s*<\d+-hop>\s*")


def unwrapped(values: Rows, path: Path) -> tuple[Rows, list[Document]]:
    """One flat object for each question, and the documents that the file holds beside them."""
    whole = values[0][1] if len(values) == 1 and isinstance(values[0][1], dict) else {}
    if isinstance(whole.get("queries"), dict) and whole.keys() & {"relevant_docs", "responses"}:
        return _keyed_by_query(whole, path)
    for key in _WRAPPERS:
        if isinstance(rows := whole.get(key), list) and rows and isinstance(rows[0], dict):
            values = [(f"{path}, record {at}", row) for at, row in enumerate(rows, 1)]
    return [(place, _flat(row)) for place, row in values], []


def _flat(row: Any) -> Any:
    is_nested = isinstance(row, dict) and isinstance(row.get("eval_sample"), dict)
    return row | row["eval_sample"] if is_nested else row


def _keyed_by_query(whole: dict[str, Any], path: Path) -> tuple[Rows, list[Document]]:
    """LlamaIndex's EmbeddingQAFinetuneDataset and QueryResponseDataset."""
    corpus, relevant, responses = parts = [
        whole.get(key) or {} for key in ("corpus", "relevant_docs", "responses")
    ]
    if not all(isinstance(part, dict) for part in parts):
        cause = "this looks like a LlamaIndex data set, but a part of it is not keyed by id"
        raise InputError(cause, str(path), "save it with its save_json method")
    documents = [
        Document(name, "", text_of(text, "text", place), place)
        for name, text in corpus.items()
        for place in [f"{path}, document {name!r}"]
    ]
    rows = []
    for name, text in whole["queries"].items():
        ids = relevant.get(name) or []
        ids = ids if isinstance(ids, list) else [ids]
        row = {
            "id": name,
            "question": text,
            "answer": responses.get(name),
            "reference_context_ids": ids,
            "reference_contexts": [corpus[str(one)] for one in ids if str(one) in corpus],
        }
        rows.append((f"{path}, query {name!r}", row))
    return rows, documents


def contexts_in(record: Record, role: str, *, is_joined: bool = False) -> list[tuple[str, str]]:
    """The id, if any, and the text of each context. `is_joined`: by `|`, as DeepEval saves them."""
    value = unpacked(record.values.get(role))
    if is_joined and isinstance(value, str):
        has_table = re.search(r"(?m)^\s*\|.*\||-\s*\|\s*:?-", value)
        entries = re.split(r"(?<![\s|:-])\|(?![\s|:-])" if has_table else r"\|", value)
    else:
        entries = record.entries(role)
    found = (_context(entry, record.place) for entry in entries)
    return [(name, _HOP.sub("", text)) for name, text in found if name or text]


def _context(entry: Any, place: str) -> tuple[str, str]:
    """A string, or an object such as a LangChain document or a LlamaIndex node."""
    if not isinstance(entry, Mapping):
        return "", text_of(entry, "context", place)
    entry = entry["node"] if isinstance(entry.get("node"), Mapping) else entry
    key = next((key for key in _TEXT_KEYS if entry.get(key) is not None), None)
    if key is None:
        found = ", ".join(repr(str(name)[:40]) for name in list(entry)[:8])
        cause = f"a context has no text; found the keys {found}"
        raise InputError(cause, place, 'write each context as a string, or as {"id", "text"}')
    name = next((entry[key] for key in _ID_KEYS if isinstance(entry.get(key), str | int)), None)
    return text_of(name, "context's id", place), text_of(entry[key], "context", place)
