"""Search over chunks by BM25, by embeddings, or by both."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recoeval.io.words import STOP_WORDS, is_unspaced, stem, word_count, words
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, Vectors, offsets_from
from recoeval.model.case import Queries
from recoeval.model.context import Context
from recoeval.model.errors import IncompleteError
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.model.provider import Provider, Role
from recoeval.systems.text.ranking import (
    Chunks,
    LexicalSettings,
    Ranking,
    Search,
    Searcher,
    Turns,
    cut,
    user_turns,
)
from recoeval.systems.top_k import block_rows, stacked, top_by_product, top_of

# Fusion reads each list this deep, so that a longer case.limit does not reorder the top.
_WINDOW = 1000
# A piece of a long text aims at this share of what the model reads, as words differ in tokens.
_PIECE_FILL = 0.9
_PIECE_OVERLAP = 0.15


class LexicalIndex:
    """BM25 in Lucene's variant, through bm25s."""

    def __init__(self, texts: Sequence[str], k1: float, b: float) -> None:
        import bm25s

        # It sets its own logger to DEBUG when it is imported.
        logging.getLogger("bm25s").setLevel(logging.WARNING)
        vocabulary = _Vocabulary()
        coded = [list(filter(None, map(vocabulary.__getitem__, words(text)))) for text in texts]
        self.size, self._terms = len(texts), vocabulary.terms
        self._bm25 = bm25s.BM25(k1=k1, b=b, method="lucene", dtype="float64")
        if any(coded):
            self._bm25.index((coded, self._terms), show_progress=False)

    def codes(self, query_words: Sequence[str]) -> list[int]:
        """The terms that the corpus knows, with repeats."""
        return list(filter(None, (self._terms.get(_term(word) or "") for word in query_words)))

    def scores(self, codes: Sequence[int]) -> Floats:
        found: Floats = self._bm25.get_scores_from_ids(codes) if codes else np.zeros(self.size)
        return found


class _Vocabulary(dict[str, int]):
    """From a word to the code of its term, so that each word is stemmed once. 0 is no term."""

    def __init__(self) -> None:
        self.terms = {"": 0}

    def __missing__(self, word: str) -> int:
        self[word] = code = self.terms.setdefault(_term(word) or "", len(self.terms))
        return code


def _term(word: str) -> str | None:
    """Return a word's index term. Single letters are dropped, as in the published runs."""
    if is_unspaced(word):
        return word
    return stem(word) if len(word) > 1 and word not in STOP_WORDS else None


def lexical_index(context: Context, chunks: Chunks, settings: LexicalSettings) -> LexicalIndex:
    key = ("bm25", chunks.key, settings.k1, settings.b)
    return context.memo(key, lambda: LexicalIndex(chunks.texts, settings.k1, settings.b))


@dataclass(frozen=True)
class LexicalSearch:
    index: LexicalIndex

    def __call__(self, queries: Sequence[Turns]) -> Search:
        coded = [[(self.index.codes(words(text)), w) for text, w in turns] for turns in queries]

        def scores_for(row: int) -> Floats:
            (question, _), *earlier = coded[row]
            added = (weight * self.index.scores(codes) for codes, weight in earlier)
            return sum(added, self.index.scores(question))

        def search(rows: Sequence[int], depth: int | None, allowed: Mask) -> Ranking:
            blocks: list[Ragged] = []
            with progress("searching", len(rows)) as advance:
                for start in range(0, len(rows), step := block_rows(self.index.size)):
                    block = rows[start : start + step]
                    scores = np.array(list(map(scores_for, block)))
                    scores[(scores <= 0) | ~allowed] = -np.inf
                    blocks.append(top_of(scores, depth))
                    advance(len(block))
            return Ranking(stacked(blocks))

        return search


@dataclass(frozen=True)
class DenseSearch:
    """Exact search by the similarity of the provider's embeddings.

    A chunk that is too long for the model has several `vectors`, and scores as the best of them.
    `owners` has each vector's chunk.
    """

    provider: Provider
    vectors: Vectors
    owners: Ints

    def __call__(self, queries: Sequence[Turns]) -> Search:
        asked = self._query_vectors(queries)
        # Text without a direction is as near to everything as to anything.
        has_direction = self.vectors.any(axis=1)
        most_vectors = np.sort(np.bincount(self.owners))[::-1]

        def search(rows: Sequence[int], depth: int | None, allowed: Mask) -> Ranking:
            usable = allowed[self.owners] & has_direction
            # Any this many vectors belong to at least `depth` chunks.
            wanted = depth and int(most_vectors[:depth].sum())
            blocks: list[Ragged] = []
            for start in range(0, len(rows), step := block_rows(wanted or len(usable))):
                vectors = asked[list(rows[start : start + step])]
                top = top_by_product(vectors, self.vectors, wanted, usable, label="searching")
                top = top.where(np.repeat(vectors.any(axis=1), top.lengths))
                blocks.append(self._by_chunk(top).head(depth))
            return Ranking(stacked(blocks))

        return search

    def _query_vectors(self, queries: Sequence[Turns]) -> Vectors:
        """Embed each query as the weighted mean of its turns."""
        found = _embedded(self.provider, "query", [text for turns in queries for text, _ in turns])
        if not found.any():
            return np.zeros((len(queries), self.vectors.shape[1]), np.float32)
        if found.shape[1] != self.vectors.shape[1]:
            raise IncompleteError(
                f"queries were embedded in {found.shape[1]} dimensions, and documents in "
                f"{self.vectors.shape[1]}",
                fix="use one embedding model for both",
            )
        weights = np.array([[weight] for turns in queries for _, weight in turns], np.float32)
        starts = offsets_from([len(turns) for turns in queries])[:-1]
        means = np.add.reduceat(found * weights, starts) / np.add.reduceat(weights, starts)
        return means.astype(np.float32)

    def _by_chunk(self, top: Ragged) -> Ragged:
        """Keep the best vector of each chunk, under the chunk's code."""
        if len(self.owners) == self.owners[-1] + 1:
            return top
        top = replace(top, codes=self.owners[top.codes])
        keys = (top.owners().astype(np.int64) << 32) | top.codes
        is_best = np.zeros(len(keys), bool)
        is_best[np.unique(keys, return_index=True)[1]] = True
        return top.where(is_best)


def dense_search(context: Context, chunks: Chunks) -> DenseSearch:
    provider, cuts = context.provider, context.request.cuts_long_texts

    def embedded() -> tuple[Vectors, Ints]:
        if cuts:
            return _embedded(provider, "passage", chunks.texts), np.arange(len(chunks))
        pieces = list(map(partial(_split_to_fit, provider), chunks.titles, chunks.bodies))
        owners = np.repeat(np.arange(len(chunks)), list(map(len, pieces)))
        return _embedded(provider, "passage", [text for own in pieces for text in own]), owners

    if provider.cache_key is None:
        return DenseSearch(provider, *embedded())
    key = ("embeddings", chunks.key, cuts, provider.cache_key)
    return DenseSearch(provider, *context.memo(key, embedded))


def _split_to_fit(provider: Provider, title: str, body: str) -> list[str]:
    """Split a text into overlapping pieces that the embedding model reads whole, with the title."""
    text = f"{title} {body}".strip()
    if (share := provider.window_share(text)) <= 1:
        return [text]
    if title and provider.window_share(title) > 0.5:
        return _split_to_fit(provider, "", text)
    size = max(1, int(word_count(body) * _PIECE_FILL / share))
    pieces = cut(body, size, int(size * _PIECE_OVERLAP))
    if len(pieces) == 1:
        return [text]
    return [fitting for piece in pieces for fitting in _split_to_fit(provider, title, piece)]


def _embedded(provider: Provider, role: Role, texts: Sequence[str]) -> Vectors:
    """Embed the texts. Servers refuse an empty one, so it gets a row of zeros here."""
    rows = [row for row, text in enumerate(texts) if text.strip()]
    given = [texts[row] for row in rows]
    found = provider.embed_as(role, given) if rows else np.zeros((0, 1), np.float32)
    vectors = np.zeros((len(texts), found.shape[1]), np.float32)
    vectors[rows] = found
    return vectors


def planned_embeddings(
    provider: Provider, queries: Queries, passages: Sequence[str] = ()
) -> dict[str, int]:
    def calls(role: Role, texts: Sequence[str]) -> int:
        return provider.planned_embedding_calls(role, [text for text in texts if text.strip()])

    asked = [text for turns in user_turns(queries) for text, _ in turns]
    return {"embeddings": calls("passage", passages) + calls("query", asked)}


def planned_follow_ups(context: Context, queries: Queries) -> dict[str, int]:
    """Plan the calls for later searches, taking each to be new and as long as its query."""
    searches = [f"{row} {text}" for row, text in enumerate(queries.texts or ())]
    return planned_embeddings(context.provider, replace(queries, texts=searches))


@dataclass(frozen=True)
class FusedSearch:
    """Reciprocal rank fusion (Cormack, Clarke and Büttcher 2009)."""

    searchers: Sequence[Searcher]
    k: float

    def __call__(self, queries: Sequence[Turns]) -> Search:
        searches = [searcher(queries) for searcher in self.searchers]

        def search(rows: Sequence[int], depth: int | None, allowed: Mask) -> Ranking:
            wanted = depth and max(depth, _WINDOW)
            parts = [each(rows, wanted, allowed).chunks for each in searches]
            merged = [_fused([part.row(at) for part in parts], self.k) for at in range(len(rows))]
            codes, scores = zip(*merged, strict=True)
            return Ranking(Ragged.from_rows(codes, scores).head(depth))

        return search


def _fused(lists: Sequence[Ints], k: float) -> tuple[Ints, Floats]:
    """Score each code by the sum of 1 / (k + rank) over the lists. Ties go to the lower code."""
    codes, owners = np.unique(np.concatenate(lists), return_inverse=True)
    shares = np.concatenate([1 / (k + np.arange(1, len(ranked) + 1)) for ranked in lists])
    scores = rounded(np.bincount(owners, shares, len(codes)).astype(np.float64))
    order = np.argsort(-scores, kind="stable")
    return codes[order], scores[order]
