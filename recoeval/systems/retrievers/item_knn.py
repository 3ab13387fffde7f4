"""Item-based neighbours (Deshpande and Karypis, 2004).

An item's score is the sum of its similarities to those items of the history that count it among
their nearest. Similarity is shared users / (sqrt(users of one x users of the other) + shrink).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.progress import progress
from recoeval.systems.blocks import block_rows, in_blocks
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.training import Training, as_matrix, training_of
from recoeval.systems.top_k import top_in_rows

# A sparse sum drops zeros. This keeps an entry, and is zero once rounded.
_ALMOST_ZERO = 1e-300
# A block of sparse scores is held several times over.
_COPIES = 4


def nearest_items(training: Training, neighbors: int, shrink: float) -> Any:
    """A sparse matrix in which each item's row holds its neighbours."""
    size, by_item = len(training.items), training.matrix.T.tocsr()

    def top(rows: slice) -> Ragged:
        shared = by_item[rows] @ training.matrix
        pairs = Ragged(shared.indptr, shared.indices)
        items = rows.start + pairs.owners()
        norms = np.sqrt(training.counts[items] * training.counts[pairs.codes])
        similarity = np.where(items == pairs.codes, -np.inf, shared.data / (norms + shrink))
        return top_in_rows(Ragged(pairs.offsets, pairs.codes, similarity), neighbors)

    with progress("finding neighbours", size) as advance:
        nearest = in_blocks(top, size, block_rows(_COPIES * size), advance)
    assert nearest.values is not None
    return as_matrix(nearest, size, nearest.values)


def _ranker(similarities: Any, task: Task) -> Ranker:
    width = len(task.allowed)
    by_id = FixedOrder(np.zeros(width), task.allowed)

    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        # Items that no neighbour reaches tie at zero, so only the first few by id can be listed.
        unreached = as_matrix(by_id.top(depth, excluded), width, _ALMOST_ZERO)
        scores = as_matrix(task.seen(rows), width) @ similarities
        scores = scores + (unreached + as_matrix(excluded, width, -np.inf))
        values = np.where(task.allowed[scores.indices], scores.data, -np.inf)
        return top_in_rows(Ragged(scores.indptr, scores.indices, values), depth)

    return Ranker(top, width=_COPIES * width)


class Settings(ModelSettings):
    neighbors: PositiveInt
    shrink: NonNegativeFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        key = ("item_knn", self.neighbors, self.shrink)
        return partial(
            _ranker, context.memo(key, lambda: nearest_items(training_of(context), *key[1:]))
        )
