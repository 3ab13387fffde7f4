"""What text systems share: chunking, ranking documents by their best chunk, and their evidence."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from recoeval.io.words import sentence_spans, word_starts
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import RetrieverSettings
from recoeval.model.context import Context
from recoeval.model.corpus import Corpus
from recoeval.model.ids import Ids, decode
from recoeval.systems.eligibility import GroupCaps, allowed_items

_WIDENING = 4

Passage = dict[str, str]


@dataclass(frozen=True)
class Ranking:
    """The scored chunks of each query. `explain(row, chunks)` gives evidence for those listed."""

    chunks: Ragged
    explain: Callable[[int, Ints], dict[str, Any]] = lambda _row, _chunks: {}


# A searcher prepares a batch of queries once. Its search can then be asked at any depth.
Search = Callable[[Sequence[int], int | None], Ranking]
Searcher = Callable[[Sequence[str], Mask], Search]


class ChunkedSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text"})

    chunk_size: PositiveInt | None = None
    chunk_overlap: NonNegativeInt
    chunks_per_document: PositiveInt = 1

    @model_validator(mode="after")
    def _chunks_advance(self) -> Self:
        if self.chunk_size is not None and self.chunk_overlap >= self.chunk_size:
            raise ValueError("chunk_overlap must be less than chunk_size")
        return self


class LexicalSettings(ChunkedSettings):
    k1: NonNegativeFloat
    b: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, eq=False)
class Chunks:
    """The pieces of documents that are indexed, in document order. Each has at least one.

    `key` is the chunk size and overlap, or None for whole documents.
    """

    documents: Ints
    titles: Sequence[str]
    bodies: Sequence[str]
    key: tuple[int, int] | None

    def __len__(self) -> int:
        return len(self.documents)

    @cached_property
    def texts(self) -> list[str]:
        """Each chunk's text, after its document's title."""
        return [f"{t} {body}".strip() for t, body in zip(self.titles, self.bodies, strict=True)]


class DocumentRetriever:
    """A retriever that searches chunks, and ranks each document by its best one."""

    def __init__(
        self,
        context: Context,
        settings: ChunkedSettings,
        chunks: Chunks,
        searcher: Searcher,
        observations: Sequence[str] = (),
    ) -> None:
        self._corpus, self._rules = context.items, Rules(context)
        self._most_shown = settings.chunks_per_document
        self._chunks, self._searcher, self._observations = chunks, searcher, observations

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        assert queries.texts is not None
        documents = self._chunks.documents
        search = self._searcher(queries.texts, self._rules.allowed[documents])
        found: dict[int, tuple[Ints, Floats, dict[str, Any]]] = {}
        rows, wanted = list(range(len(queries))), depth
        while rows:
            # Several chunks of one document, or a cap, can leave a list short of its depth.
            ranking = search(rows, wanted)
            assert ranking.chunks.values is not None
            for at, row in enumerate(rows):
                ranked = ranking.chunks.row(at)
                kept = self._rules.select(documents[ranked], depth)
                if len(kept) == depth or len(ranked) != wanted:
                    scores = ranking.chunks.values[ranking.chunks.span(at)][kept]
                    evidence = ranking.explain(at, ranked[kept]) | self._passages(
                        ranked, kept, depth
                    )
                    found[row] = documents[ranked[kept]], scores, evidence
            rows, wanted = [row for row in rows if row not in found], wanted and wanted * _WIDENING
        lists, values, shown = zip(*(found[row] for row in range(len(queries))), strict=True)
        return Run(
            Ragged.from_rows(lists, values),
            ties_matter=True,
            evidence=shown if any(shown) else None,
            observations=self._observations,
        )

    def _passages(self, ranked: Ints, kept: Ints, depth: int | None) -> dict[str, Any]:
        """Return the listed chunks as evidence. Whole documents need none: their ids suffice."""
        chunks = self._chunks
        if chunks.key is None:
            return {}
        listed = ranked[kept].tolist()
        if self._most_shown > 1:
            room = dict.fromkeys(chunks.documents[listed].tolist(), self._most_shown)
            listed = []
            for chunk, code in zip(ranked.tolist(), chunks.documents[ranked].tolist(), strict=True):
                if room.get(code) and len(listed) != depth:
                    room[code] -= 1
                    listed.append(chunk)
        return {
            "passages": [
                passage(self._corpus, int(chunks.documents[chunk]), chunks.bodies[chunk])
                for chunk in listed
            ]
        }


class Rules:
    """A request's constraints, applied to a ranked list of documents."""

    def __init__(self, context: Context) -> None:
        self.allowed = allowed_items(context.items, context.request)
        self._caps = GroupCaps(context.items, context.request)

    def eligible(self, documents: Ints) -> Ints:
        """The first position of each document that is in the corpus and allowed."""
        positions = np.sort(np.unique(documents, return_index=True)[1])
        positions = positions[documents[positions] < len(self.allowed)]
        return positions[self.allowed[documents[positions]]]

    def select(self, documents: Ints, limit: int | None) -> Ints:
        """Those of the eligible positions that the caps and the limit leave."""
        positions = self.eligible(documents)
        return positions[self._caps.select(documents[positions], limit)]


def chunks_for(context: Context, settings: ChunkedSettings) -> Chunks:
    key = None if settings.chunk_size is None else (settings.chunk_size, settings.chunk_overlap)
    return context.memo(("chunks", key), lambda: _cut_corpus(context.items, key))


def _cut_corpus(corpus: Corpus, key: tuple[int, int] | None) -> Chunks:
    assert corpus.texts is not None
    titles = corpus.titles or [""] * len(corpus)
    if key is None:
        return Chunks(np.arange(len(corpus)), titles, corpus.texts, key)
    pieces = [cut(text, *key) for text in corpus.texts]
    documents = np.repeat(np.arange(len(corpus)), [len(own) for own in pieces])
    bodies = [piece for own in pieces for piece in own]
    return Chunks(documents, [titles[code] for code in documents.tolist()], bodies, key)


def cut(text: str, size: int, overlap: int) -> list[str]:
    """Cut text into pieces of at most `size` words, at a sentence end if over half full."""
    starts = word_starts(text)
    if len(starts) <= size:
        return [text]
    breaks = [bisect_left(starts, start) for start, _ in sentence_spans(text)]
    pieces, first = [], 0
    while first + size < len(starts):
        stop = breaks[bisect_right(breaks, first + size) - 1]
        if stop - first <= max(size // 2, overlap):
            stop = first + size
        pieces.append(text[starts[first] : starts[stop]].strip())
        first = stop - overlap
    return [*pieces, text[starts[first] :]]


def passage(corpus: Corpus, code: int, body: str | None = None) -> Passage:
    """The title, a blank line, and the body, which is the whole text unless one is given."""
    assert corpus.texts is not None
    title = corpus.titles[code] if corpus.titles is not None else ""
    parts = [title, corpus.texts[code] if body is None else body]
    return {"id": corpus.ids[code], "text": "\n\n".join(filter(None, parts))}


def retrieved_passages(corpus: Corpus, run: Run, row: int, codes: list[int]) -> list[Passage]:
    """Return a passage for each code: what the retriever showed, or else the whole document."""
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


def unknown_candidates(corpus: Corpus, found: Run) -> list[str]:
    """Report candidates outside the corpus, since dropping them would hide a retriever's fault."""
    count = int((found.lists.codes >= len(corpus)).sum())
    return [f"{count:,} candidates are not in the corpus, and were left out."] if count else []
