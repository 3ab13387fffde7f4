"""Deterministic stand-ins for models. They match words, cost nothing and download nothing."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from recoeval.io.words import content_terms
from recoeval.model.arrays import Floats, Vectors
from recoeval.model.components import ProviderSettings
from recoeval.model.provider import Provider

_DIMENSIONS = 1024
_GRAM = 4
_STAND_INS = {
    "embeddings": "Embeddings came from a stand-in that hashes words, not from a model: "
    "they say nothing about real dense retrieval.",
    "reranking": "Reranking came from a stand-in that counts shared words, not from a "
    "cross-encoder.",
}


class OfflineProviderSettings(ProviderSettings):
    def offers(self) -> frozenset[str]:
        return frozenset({"embeddings", "reranking", "answering"})

    def open(self, shared: Path) -> Provider:
        return Offline()


class Offline(Provider):
    mode = "offline"
    cache_key = "offline"

    def __init__(self) -> None:
        self._used: set[str] = set()

    def embed(self, texts: Sequence[str]) -> Vectors:
        # A job that reuses an index still embeds its queries, so it is labelled all the same.
        self._used.add("embeddings")
        vectors = np.zeros((len(texts), _DIMENSIONS), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = _hashed(text)
        return vectors

    def rerank(self, query: str, passages: Sequence[str]) -> Floats:
        """Score passages by the query's terms and word pairs in them. Rare ones weigh more."""
        self._used.add("reranking")
        asked = content_terms(query)
        held = [{*terms, *pairwise(terms)} for terms in map(content_terms, passages)]
        scores = np.zeros(len(passages))
        weights: dict[object, float] = dict.fromkeys(asked, 1.0)
        weights.update((pair, 0.25) for pair in pairwise(asked))
        for feature, weight in weights.items():
            has = np.array([feature in features for features in held], bool)
            scores[has] += weight * math.log(1 + len(held) / (int(has.sum()) or 1))
        return scores

    def observations(self) -> list[str]:
        return [label for service, label in _STAND_INS.items() if service in self._used]


def _hashed(text: str) -> Floats:
    places: list[int] = []
    amounts: list[float] = []
    for term, count in Counter(content_terms(text)).items():
        for place, weight in _features(term):
            places.append(place)
            amounts.append(weight * math.sqrt(count))
    vector = np.bincount(np.array(places, np.int64), amounts, _DIMENSIONS).astype(np.float64)
    return vector / (math.sqrt(np.square(vector).sum()) or 1)


@lru_cache(maxsize=1 << 16)
def _features(term: str) -> list[tuple[int, float]]:
    """Hash a term and its letter n-grams, so that related forms and misspellings stay close."""
    marked = f"<{term}>"
    grams = [marked[at : at + _GRAM] for at in range(len(marked) - _GRAM + 1)]
    weighted = [(term, 1.0), *((gram, len(grams) ** -0.5) for gram in grams)]
    hashes = [(zlib.crc32(feature.encode()), weight) for feature, weight in weighted]
    return [(code % _DIMENSIONS, weight if code >> 31 else -weight) for code, weight in hashes]
