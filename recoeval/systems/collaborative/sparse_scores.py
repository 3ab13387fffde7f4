"""Ranking by a sparse item-to-item matrix: a score is the sum of the history's rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged
from recoeval.core.canonical import rounded
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.recommender import Ranker, Task
from recoeval.systems.collaborative.training import as_matrix, as_rows
from recoeval.systems.top_k import top_in_rows

# A block of sparse scores is held several times over, and is quickest where it fits in the cache.
COPIES = 8


class SparseScores:
    def __init__(self, weights: Any) -> None:
        from scipy.sparse import diags_array, vstack

        self._width = weights.shape[1]
        # SciPy would copy the weights in each product to match a history of more digits.
        self.one = weights.dtype.type(1)
        self._longest = int(np.diff(weights.indptr).max(initial=0))
        # The lower half bars the excluded items within the one product, which saves a sparse sum.
        barring = diags_array(np.full(self._width, -np.inf, weights.dtype), format="csr")
        self._weights = vstack([weights, barring], "csr")

    def widths(self, used: Ints, excluded: Ints) -> Ints:
        """How many scores are held for users with this many items, of which `used` count."""
        held: Ints = np.minimum(self._width, used * self._longest) + excluded
        return COPIES * held

    def top(self, history: Any, depth: int, excluded: Ragged, allowed: Mask) -> Ragged:
        """The best of the columns that the history reaches. A list may stay short."""
        from scipy.sparse import hstack

        barred = as_matrix(excluded, self._width, self.one)
        scores = as_rows(hstack([history, barred], "csr") @ self._weights)
        assert scores.values is not None
        values = scores.values.astype(np.float64, copy=False)
        if not allowed.all():
            values = np.where(allowed[scores.codes], values, -np.inf)
        return top_in_rows(replace(scores, values=values), depth)


def filled(found: Ragged, rest: FixedOrder, depth: int, excluded: Ragged) -> Ragged:
    """Short lists go on with `rest`, whose scores must lie below those that were found."""
    if not len(short := np.flatnonzero(found.lengths < depth)):
        return found
    more = rest.top(depth, excluded.take(short))
    rows = short[more.owners()]
    is_new = found.locate(rows, more.codes) < 0
    assert found.values is not None
    assert more.values is not None
    owners = np.concatenate([found.owners(), rows[is_new]])
    places = Ragged.from_pairs(len(found), owners, np.arange(len(owners))).head(depth)
    codes = np.concatenate([found.codes, more.codes[is_new]])
    values = np.concatenate([found.values, more.values[is_new]])
    return Ragged(places.offsets, codes[places.codes], values[places.codes])


def ranker_by_sums(scores: SparseScores, task: Task) -> Ranker:
    """Every item of the history counts alike."""
    width = len(task.allowed)
    # Items without a positive score tie at zero.
    by_id = FixedOrder(np.zeros(width), task.allowed)

    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        found = scores.top(
            as_matrix(task.seen(rows), width, scores.one), depth, excluded, task.allowed
        )
        assert found.values is not None
        return filled(found.where(rounded(found.values) > 0), by_id, depth, excluded)

    return Ranker(top, widths=scores.widths(task.histories.lengths, task.histories.lengths))
