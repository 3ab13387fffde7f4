"""An approximation of EASE for catalogues whose full matrix does not fit in memory.

EASE is solved exactly within blocks of related items, and each item keeps its largest weights.
Steck (2019, "Markov random fields for collaborative filtering") showed that this loses little.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from recoeval.core.arrays import Floats, Ints
from recoeval.core.context import Context
from recoeval.core.progress import Advance, progress
from recoeval.systems.blocks import block_rows, each_part, even_parts
from recoeval.systems.collaborative.gram import as_weights, inverse_in_tiles, too_weak
from recoeval.systems.collaborative.item_clusters import clusters_with_context
from recoeval.systems.collaborative.memory import check_memory
from recoeval.systems.collaborative.neighbours import nearest_items
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.sparse_scores import COPIES, SparseScores, ranker_by_sums
from recoeval.systems.collaborative.training import Training, training_of
from recoeval.systems.top_k import Matrix

_NEIGHBORS = 100
# A weight and its column, held twice while the model is put together.
_BYTES_FOR_EACH_WEIGHT = 16


def sparse_weights(training: Training, l2: float, block: int, max_weights: int) -> Any:
    from scipy.sparse import csr_array

    size, by_item = len(training.items), training.matrix.T.tocsr()
    kept = max(1, min(max_weights // size, block, size))
    needed = 8 * min(block, size) ** 2 + _BYTES_FOR_EACH_WEIGHT * size * kept
    fix = "lower retriever.block or retriever.max_weights"
    check_memory(needed, size, "retriever=sparse_ease", fix)
    columns, values = np.empty((size, kept), np.int32), np.empty((size, kept), np.float32)
    # EASE, too, discounts by about l2 what few users share.
    nearest = nearest_items(training, _NEIGHBORS, shrink=l2)
    blocks = list(clusters_with_context(nearest, training.counts, block))

    def keep_largest(weights: Matrix, members: Ints, rows: slice) -> None:
        items, inside = members[rows], weights[rows]
        others, outside = _beyond_the_block(inside, items, members, nearest, training.counts, l2)
        found = np.hstack([inside, outside])
        targets = np.hstack([np.broadcast_to(members.astype(np.int32), inside.shape), others])
        largest = np.argpartition(-abs(found), kept - 1, axis=1)[:, :kept]
        columns[items] = np.take_along_axis(targets, largest, axis=1)
        values[items] = np.take_along_axis(found, largest, axis=1)

    with progress("fitting sparse EASE", len(blocks) * min(block, size)) as advance:
        for cluster, context in blocks:
            members = np.concatenate([cluster, context])
            weights = _exact_weights(by_item[members], l2, advance)
            parts = even_parts(len(cluster), block_rows(COPIES * len(members)))
            each_part(partial(keep_largest, weights, members), parts)
            del weights
    offsets = np.arange(size + 1, dtype=np.int32 if size * kept < 2**31 else np.int64) * kept
    model = csr_array((values.ravel(), columns.ravel(), offsets), shape=(size, size))
    model.eliminate_zeros()
    return model


def _exact_weights(by_item: Any, l2: float, advance: Advance) -> Matrix:
    inverse = inverse_in_tiles(by_item, l2, np.float32, advance)
    if inverse is None:
        inverse = inverse_in_tiles(by_item, l2, np.float64, lambda _rows: None)
    if inverse is None:
        raise too_weak(l2)
    return as_weights(inverse, l2)


def _beyond_the_block(
    inside: Matrix, items: Ints, members: Ints, nearest: Any, counts: Floats, l2: float
) -> tuple[Ints, Matrix]:
    """The neighbours of `items`, with estimated weights for those that their block lacks.

    Each shared user earns such a neighbour what it earns the item's neighbours within the block.
    """
    near = nearest[items]
    is_filled = np.arange(_NEIGHBORS) < np.diff(near.indptr)[:, None]
    others, shared = np.zeros(is_filled.shape, np.int32), np.zeros(is_filled.shape)
    others[is_filled], shared[is_filled] = near.indices, near.data
    shared *= np.sqrt(counts[items, None] * counts[others]) + l2
    place = np.full(len(counts), -1)
    place[members] = np.arange(len(members))
    is_inside = is_filled & (place[others] >= 0)
    earned = np.take_along_axis(inside, place[others], axis=1).sum(axis=1, where=is_inside)
    # One more user is counted at the rate of a regression on the item alone.
    rate = (earned + 1 / (counts[items] + l2)) / (shared.sum(axis=1, where=is_inside) + 1)
    return others, np.where(is_inside, 0, shared * np.maximum(rate, 0)[:, None]).astype(np.float32)


class Settings(ModelSettings):
    l2: PositiveFloat
    block: Annotated[int, Field(ge=2)]
    max_weights: PositiveInt

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        # One fit is kept, because each is large.
        fitted: dict[object, SparseScores] = context.memo("sparse_ease", dict)
        if (key := (self.l2, self.block, self.max_weights)) not in fitted:
            fitted.clear()
            fitted[key] = SparseScores(sparse_weights(training_of(context), *key))
        return partial(ranker_by_sums, fitted[key])
