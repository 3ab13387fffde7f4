"""Exact search by the similarity of the provider's embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Mask, Vectors
from recoeval.core.case import Queries
from recoeval.core.context import Context
from recoeval.core.errors import IncompleteError
from recoeval.core.provider import Provider, Role
from recoeval.systems.text.chunks import Chunks
from recoeval.systems.text.ranking import Ranking, Search
from recoeval.systems.top_k import top_by_product


@dataclass(frozen=True)
class DenseSearch:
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
    """Servers refuse an empty text, so it gets a row of zeros here."""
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


def planned_follow_ups(context: Context | None, queries: Queries) -> dict[str, int]:
    """The searches are not written yet. Each is taken to differ, and to be as long as its query."""
    searches = [f"{row} {text}" for row, text in enumerate(queries.texts or ())]
    return planned_embeddings(context.provider if context else Provider(), searches)
