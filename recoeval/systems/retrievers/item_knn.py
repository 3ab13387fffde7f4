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
from recoeval.core.canonical import rounded
from recoeval.core.context import Context
from recoeval.core.progress import progress
from recoeval.systems.blocks import in_blocks, parts_by_width
from recoeval.systems.collaborative.fixed_order import FixedOrder
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.sparse_scores import COPIES, SparseScores, filled
from recoeval.systems.collaborative.training import Training, as_matrix, training_of
from recoeval.systems.top_k import top_in_rows


def nearest_items(training: Training, neighbors: int, shrink: float) -> Any:
    """A sparse matrix in which each item's row holds its neighbours."""
    size, counts = len(training.items), training.counts
    by_user = as_matrix(training.histories, size, np.int32(1))
    by_item = by_user.T.tocsr()
    users = Ragged(by_item.indptr, by_item.indices)

    def top(rows: slice) -> Ragged:
        own = as_matrix(users.block(rows.start, rows.stop), by_user.shape[0], np.int32(1))
        shared = own @ by_user
        similarity = counts.take(shared.indices)
        similarity *= np.repeat(counts[rows], np.diff(shared.indptr))
        np.sqrt(similarity, out=similarity)
        similarity += shrink
        np.divide(shared.data, similarity, out=similarity)
        found = top_in_rows(Ragged(shared.indptr, shared.indices, similarity), neighbors + 1)
        return found.where(found.codes != rows.start + found.owners()).head(neighbors)

    widths = COPIES * np.minimum(size, by_item @ training.histories.lengths)
    with progress("finding neighbours", size) as advance:
        nearest = in_blocks(top, parts_by_width(widths), advance)
    assert nearest.values is not None
    return as_matrix(nearest, size, nearest.values)


def _ranker(scores: SparseScores, task: Task) -> Ranker:
    width = len(task.allowed)
    # Items that no neighbour reaches tie at zero.
    by_id = FixedOrder(np.zeros(width), task.allowed)

    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        found = scores.top(as_matrix(task.seen(rows), width), depth, excluded, task.allowed)
        assert found.values is not None
        return filled(found.where(rounded(found.values) > 0), by_id, depth, excluded)

    return Ranker(top, widths=scores.widths(task.histories.lengths, task.histories.lengths))


class Settings(ModelSettings):
    neighbors: PositiveInt
    shrink: NonNegativeFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        def build() -> SparseScores:
            return SparseScores(nearest_items(training_of(context), self.neighbors, self.shrink))

        return partial(_ranker, context.memo(("item_knn", self.neighbors, self.shrink), build))
