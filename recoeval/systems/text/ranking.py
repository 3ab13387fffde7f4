"""What text systems share: chunking, ranking documents by their best chunk, and their evidence."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from recoeval.systems.eligibility import Audiences, GroupCaps, allowed_items

_WIDENING = 4

Passage = dict[str, str]
# What a search is for: the question, and then the user's earlier messages, each with its weight.
Turns = Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Ranking:
    """The scored chunks of each query. `explain(row, chunks)` gives evidence for those listed."""

    chunks: Ragged
    explain: Callable[[int, Ints], dict[str, Any]] = lambda _row, _chunks: {}


# A searcher prepares a batch of queries once. Its search can then be asked for some rows, at any
# depth, among the allowed chunks.
Search = Callable[[Sequence[int], int | None, Mask], Ranking]
Searcher = Callable[[Sequence[Turns]], Search]


class ChunkedSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text"})

    chunk_size: PositiveInt | None = None
    chunk_overlap: NonNegativeInt
    chunks_per_document: PositiveInt | None = None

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
        self._context, self._most_shown = context, settings.chunks_per_document
        self._chunks, self._searcher, self._observations = chunks, searcher, observations

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        documents, rules = self._chunks.documents, Rules(self._context, queries)
        search = self._searcher(user_turns(queries))
        found: dict[int, tuple[Ints, Floats, dict[str, Any], list[Passage]]] = {}
        for rows, allowed in rules.audiences():
            wanted = depth
            while rows:
                # Several chunks of one document, or a cap, can leave a list short of its depth.
                ranking = search(rows, wanted, allowed[documents])
                assert ranking.chunks.values is not None
                for at, row in enumerate(rows):
                    ranked = ranking.chunks.row(at)
                    kept = rules.capped(documents[ranked], depth)
                    if len(kept) == depth or len(ranked) != wanted:
                        scores = ranking.chunks.values[ranking.chunks.span(at)][kept]
                        evidence, offered = ranking.explain(at, ranked[kept]), []
                        # Whole documents need no passages: their ids suffice.
                        if self._chunks.key is not None:
                            offered = self._passages(ranked, kept, depth)
                            evidence = evidence | {"passages": offered[:depth]}
                        found[row] = documents[ranked[kept]], scores, evidence, offered
                rows = [row for row in rows if row not in found]
                wanted = wanted and wanted * _WIDENING
        lists, values, shown, chunks = zip(
            *map(found.__getitem__, range(len(queries))), strict=True
        )
        return Run(
            Ragged.from_rows(lists, values),
            ties_matter=True,
            evidence=shown if any(shown) else None,
            observations=self._observations,
            chunks=None if self._chunks.key is None else chunks,
        )

    def _passages(self, ranked: Ints, kept: Ints, depth: int | None) -> list[Passage]:
        """Return the `depth` best chunks of the listed documents, then the best of each other."""
        chunks, best = self._chunks, list[int]()
        room = dict.fromkeys(
            chunks.documents[ranked[kept]].tolist(), self._most_shown or len(ranked)
        )
        for chunk, code in zip(ranked.tolist(), chunks.documents[ranked].tolist(), strict=True):
            if room.get(code) and len(best) != depth:
                room[code] -= 1
                best.append(chunk)
        return [
            passage(self._context.items, int(chunks.documents[chunk]), chunks.bodies[chunk])
            for chunk in dict.fromkeys([*best, *ranked[kept].tolist()])
        ]


def user_turns(queries: Queries) -> list[Turns]:
    """Return each question with the user's earlier messages, each at half the next one's weight.

    A follow-up often leaves out its subject, and an older turn is more often about another one.
    """
    assert queries.texts is not None
    turns: list[Turns] = []
    for row, question in enumerate(queries.texts):
        earlier = [one["content"] for one in queries.messages_before(row) if one["role"] == "user"]
        turns.append([(text, 0.5**age) for age, text in enumerate([question, *earlier[::-1]])])
    return turns


class Rules:
    """A request's constraints, applied to the ranked documents of each query."""

    def __init__(self, context: Context, queries: Queries) -> None:
        self._allowed, self._size = allowed_items(context.items, context.request), len(queries)
        self._audiences = Audiences.of(context.items, context.request, queries)
        self._caps = GroupCaps(context.items, context.request)

    def audiences(self) -> Iterator[tuple[list[int], Mask]]:
        """Yield the rows of queries that may see the same documents, and those documents."""
        if self._audiences is None:
            yield list(range(self._size)), self._allowed
            return
        every = np.arange(len(self._allowed))
        for number, rows in self._audiences.members():
            yield rows.tolist(), self._allowed & self._audiences.allowed(number, every)

    def eligible(self, row: int, documents: Ints) -> Ints:
        """The documents that are in the corpus and allowed for this query, each once."""
        known = documents[_first_positions(documents)]
        known = known[known < len(self._allowed)]
        is_allowed = self._allowed[known]
        if (audiences := self._audiences) is not None:
            is_allowed &= audiences.allowed(int(audiences.numbers[row]), known)
        return known[is_allowed]

    def capped(self, documents: Ints, limit: int | None) -> Ints:
        """The first position of each eligible document that the caps and the limit leave."""
        positions = _first_positions(documents)
        return positions[self._caps.select(documents[positions], limit)]


def _first_positions(documents: Ints) -> Ints:
    return np.sort(np.unique(documents, return_index=True)[1])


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


def retrieved_passages(
    corpus: Corpus, run: Run, row: int, codes: list[int]
) -> list[tuple[int, Passage]]:
    """Return these documents' passages with their codes, best first.

    They are a built-in retriever's chunks. Otherwise a document has one: the first that the
    retriever showed, or else its whole text.
    """
    if run.chunks is not None:
        by_id = {corpus.ids[code]: code for code in codes}
        return [(by_id[chunk["id"]], chunk) for chunk in run.chunks[row] if chunk["id"] in by_id]
    shown: dict[str, Passage] = {}
    for entry in _entries(run.evidence_of(row), "passages"):
        if isinstance(entry, Mapping) and isinstance(entry.get("text"), str):
            name = str(entry.get("id"))
            shown.setdefault(name, {"id": name, "text": entry["text"]})
    return [(code, shown.get(corpus.ids[code]) or passage(corpus, code)) for code in codes]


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
        if evidence and run.chunks is not None:
            evidence = {**evidence, "passages": evidence["passages"][:limit]}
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
