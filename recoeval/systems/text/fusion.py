"""Reciprocal rank fusion (Cormack, Clarke and Büttcher 2009)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged
from recoeval.core.canonical import rounded
from recoeval.systems.text.ranking import Ranking, Search, Searcher

# Each list is read this deep, so that a longer case.limit does not reorder the top.
_WINDOW = 1000


def fused(lists: Sequence[Ints], k: float) -> tuple[Ints, Floats]:
    """Each code scores the sum of 1 / (k + rank) over the lists. Ties go to the lower code."""
    codes, owners = np.unique(np.concatenate(lists), return_inverse=True)
    shares = np.concatenate([1 / (k + np.arange(1, len(ranked) + 1)) for ranked in lists])
    scores = rounded(np.bincount(owners, shares, len(codes)).astype(np.float64))
    order = np.argsort(-scores, kind="stable")
    return codes[order], scores[order]


@dataclass(frozen=True)
class FusedSearch:
    searchers: Sequence[Searcher]
    k: float

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        searches = [searcher(queries, allowed) for searcher in self.searchers]

        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            parts = [each(rows, depth and max(depth, _WINDOW)).chunks for each in searches]
            merged = [fused([part.row(at) for part in parts], self.k) for at in range(len(rows))]
            codes, scores = zip(*merged, strict=True)
            return Ranking(Ragged.from_rows(codes, scores).head(depth))

        return search
