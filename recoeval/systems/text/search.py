"""Search over chunks by BM25, by embeddings, or by both."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.io.words import STOP_WORDS, is_unspaced, stem, words
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, Vectors
from recoeval.model.case import Queries
from recoeval.model.context import Context
from recoeval.model.errors import IncompleteError
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.model.provider import Provider, Role
from recoeval.systems.text.ranking import Chunks, LexicalSettings, Ranking, Search, Searcher
from recoeval.systems.top_k import block_rows, stacked, top_by_product, top_of

# Fusion reads each list this deep, so that a longer case.limit does not reorder the top.
_WINDOW = 1000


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

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        codes = [self.index.codes(words(query)) for query in queries]

        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            blocks: list[Ragged] = []
            with progress("searching", len(rows)) as advance:
                for start in range(0, len(rows), step := block_rows(self.index.size)):
                    block = rows[start : start + step]
                    scores = np.array([self.index.scores(codes[row]) for row in block])
                    scores[(scores <= 0) | ~allowed] = -np.inf
                    blocks.append(top_of(scores, depth))
                    advance(len(block))
            return Ranking(stacked(blocks))

        return search


@dataclass(frozen=True)
class DenseSearch:
    """Exact search by the similarity of the provider's embeddings."""

    provider: Provider
    vectors: Vectors

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        asked = _embedded(self.provider, "query", queries)
        if asked.any() and asked.shape[1] != self.vectors.shape[1]:
            raise IncompleteError(
                f"queries were embedded in {asked.shape[1]} dimensions, and documents in "
                f"{self.vectors.shape[1]}",
                fix="use one embedding model for both",
            )
        asked = asked if asked.any() else np.zeros((len(asked), self.vectors.shape[1]), np.float32)
        # Text without a direction is as near to everything as to anything.
        usable = allowed & self.vectors.any(axis=1)

        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            vectors = asked[list(rows)]
            top = top_by_product(vectors, self.vectors, depth, usable, label="searching")
            return Ranking(top.where(np.repeat(vectors.any(axis=1), top.lengths)))

        return search


def dense_search(context: Context, chunks: Chunks) -> DenseSearch:
    provider = context.provider
    if provider.cache_key is None:
        return DenseSearch(provider, _embedded(provider, "passage", chunks.texts))
    key = ("embeddings", chunks.key, provider.cache_key)
    vectors = context.memo(key, lambda: _embedded(provider, "passage", chunks.texts))
    return DenseSearch(provider, vectors)


def _embedded(provider: Provider, role: Role, texts: Sequence[str]) -> Vectors:
    """Embed the texts. Servers refuse an empty one, so it gets a row of zeros here."""
    rows = [row for row, text in enumerate(texts) if text.strip()]
    given = [texts[row] for row in rows]
    found = provider.embed_as(role, given) if rows else np.zeros((0, 1), np.float32)
    vectors = np.zeros((len(texts), found.shape[1]), np.float32)
    vectors[rows] = found
    return vectors


def planned_embeddings(
    provider: Provider, queries: Sequence[str] | None, passages: Sequence[str] = ()
) -> dict[str, int]:
    def calls(role: Role, texts: Sequence[str]) -> int:
        return provider.planned_embedding_calls(role, [text for text in texts if text.strip()])

    return {"embeddings": calls("passage", passages) + calls("query", queries or ())}


def planned_follow_ups(context: Context, queries: Queries) -> dict[str, int]:
    """Plan the calls for later searches, taking each to be new and as long as its query."""
    searches = [f"{row} {text}" for row, text in enumerate(queries.texts or ())]
    return planned_embeddings(context.provider, searches)


@dataclass(frozen=True)
class FusedSearch:
    """Reciprocal rank fusion (Cormack, Clarke and Büttcher 2009)."""

    searchers: Sequence[Searcher]
    k: float

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        searches = [searcher(queries, allowed) for searcher in self.searchers]

        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            parts = [each(rows, depth and max(depth, _WINDOW)).chunks for each in searches]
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
