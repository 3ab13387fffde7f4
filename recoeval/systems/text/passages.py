"""The text that stands for each retrieved document."""

from collections.abc import Mapping, Sequence
from typing import Any

from recoeval.core.corpus import Corpus
from recoeval.core.ids import Ids, decode
from recoeval.core.run import Run

Passage = dict[str, str]


def passage(corpus: Corpus, code: int, body: str | None = None) -> Passage:
    """The title, a blank line, and the body, which is the whole text unless one is given."""
    assert corpus.texts is not None
    title = corpus.titles[code] if corpus.titles is not None else ""
    parts = [title, corpus.texts[code] if body is None else body]
    return {"id": corpus.ids[code], "text": "\n\n".join(filter(None, parts))}


def retrieved_passages(corpus: Corpus, run: Run, row: int, codes: list[int]) -> list[Passage]:
    """One for each of `codes`: what the retriever showed of the document, or else all of it."""
    shown: dict[str, Passage] = {}
    for entry in _entries(evidence_of(run, row), "passages"):
        if isinstance(entry, Mapping) and isinstance(entry.get("text"), str):
            name = str(entry.get("id"))
            shown.setdefault(name, {"id": name, "text": entry["text"]})
    return [shown.get(corpus.ids[code]) or passage(corpus, code) for code in codes]


def evidence_of(run: Run, row: int) -> Mapping[str, Any]:
    return (run.evidence[row] if run.evidence is not None else None) or {}


def evidence_within(
    run: Run, limit: int | None, item_ids: Ids
) -> Sequence[Mapping[str, Any] | None] | None:
    """The evidence for lists that are cut to `limit`."""
    if run.evidence is None or limit is None:
        return run.evidence
    trimmed: list[Mapping[str, Any] | None] = []
    for row, evidence in enumerate(run.evidence):
        if evidence and run.lists.lengths[row] > limit:
            ids = decode(run.lists.row(row), item_ids, run.extra_ids)
            evidence = without_documents(evidence, set(ids[limit:]) - set(ids[:limit]))
        trimmed.append(evidence)
    return trimmed


def without_documents(evidence: Mapping[str, Any], dropped: set[str]) -> dict[str, Any]:
    """Evidence less the passages of, and the paths to, documents that were cut from the list."""
    kept = dict(evidence)
    for key in ("passages", "paths"):
        if entries := _entries(evidence, key):
            kept[key] = [
                entry
                for entry in entries
                if not (isinstance(entry, Mapping) and str(entry.get("id")) in dropped)
            ]
    return kept


def _entries(evidence: Mapping[str, Any], key: str) -> list[Any]:
    entries = evidence.get(key)
    return list(entries) if isinstance(entries, list | tuple) else []
