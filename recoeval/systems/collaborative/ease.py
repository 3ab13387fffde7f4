"""EASE (Steck, 2019), and a sparse approximation for catalogues whose matrix is too large.

With P = (X'X + l2 I)^-1, item i gives j the weight -P[i, j] / P[j, j].
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PositiveFloat, PositiveInt

from recoeval.model.arrays import Floats, Ints, Ragged
from recoeval.model.context import Context
from recoeval.model.memory import free_bytes
from recoeval.model.progress import Advance, progress
from recoeval.systems.collaborative.gram import (
    PRECISIONS,
    as_weights,
    gram_of,
    inverse_at_once,
    inverse_in_tiles,
    one_blas_thread,
)
from recoeval.systems.collaborative.recommender import (
    ModelSettings,
    Ranker,
    Task,
    Training,
    as_matrix,
    check_memory,
    training_of,
)
from recoeval.systems.collaborative.sparse import (
    COPIES,
    SparseScores,
    nearest_items,
    ranker_by_sums,
)
from recoeval.systems.top_k import Matrix, block_rows, each_part, even_parts, top_of

_WORKING_BYTES = 200_000_000
# The most memory that earlier fits may hold. A search over l2 never comes back to one.
_KEPT_BYTES = 1_000_000_000
_ITEMS_FOR_EACH_USER = 4
# Above this many items, single precision and all cores make the fit about four times as fast.
_LARGEST_SMALL = 10_000

_NEIGHBORS = 100
# A weight and its column, held twice while the model is put together.
_BYTES_FOR_EACH_WEIGHT = 16

# A cluster grows by this share of its size at a time.
_GROWTH = 0.25
# The share of a block that goes to the most popular items, which every history has.
_POPULAR_SHARE = 0.125


class EaseRetrieverSettings(ModelSettings):
    l2: PositiveFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        fitted: dict[float, Matrix] = context.memo("ease", dict)
        if self.l2 not in fitted:
            matrix = training_of(context).matrix
            is_tight = free_bytes() < 4 * _bytes_needed(matrix, np.float64)
            if is_tight or sum(weights.nbytes for weights in fitted.values()) > _KEPT_BYTES:
                fitted.clear()
            fitted[self.l2] = item_weights(matrix, self.l2)
        return partial(_ranker, fitted[self.l2])


class SparseEaseRetrieverSettings(ModelSettings):
    l2: PositiveFloat
    block: Annotated[int, Field(ge=2)]
    max_weights: PositiveInt

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        # One fit is kept, because each is large.
        fitted: dict[object, SparseScores] = context.memo("sparse_ease", dict)
        if (key := (self.l2, self.block, self.max_weights)) not in fitted:
            fitted.clear()
            fitted[key] = SparseScores(_sparse_weights(training_of(context), *key))
        return partial(ranker_by_sums, fitted[key])


def item_weights(matrix: Any, l2: float) -> Matrix:
    """Return EASE's dense item-to-item weights for a matrix of users by items."""
    if not _has_few_users(matrix):
        return as_weights(_inverse(matrix, matrix.T.tocsr(), l2, PRECISIONS), l2)
    # By Woodbury's identity, l2 P = I - X' (XX' + l2 I)^-1 X, which has a far smaller inverse.
    smaller = _inverse(matrix, matrix, l2, (np.float64,))
    inverse: Matrix = matrix.T @ np.ascontiguousarray(-(smaller @ matrix))
    inverse[np.diag_indices_from(inverse)] += 1
    return as_weights(inverse, l2)


def _has_few_users(matrix: Any) -> bool:
    return bool(matrix.shape[0] * _ITEMS_FOR_EACH_USER < matrix.shape[1])


def _inverse(matrix: Any, rows: Any, l2: float, precisions: Sequence[DTypeLike]) -> Matrix:
    """Return (RR' + l2 I)^-1 for `rows`. A small one is always taken in double precision."""
    size = rows.shape[0]

    def attempt(precision: DTypeLike) -> AbstractContextManager[Advance]:
        fix = "use retriever=sparse_ease, which comes close to it in far less memory"
        check_memory(_bytes_needed(matrix, precision), matrix.shape[1], "retriever=ease", fix)
        return progress("fitting EASE", size)

    if size > _LARGEST_SMALL:
        return inverse_in_tiles(rows, l2, attempt, precisions)
    with attempt(np.float64) as advance:
        gram = gram_of(rows, l2)
        with one_blas_thread():
            inverse = inverse_at_once(gram, l2)
        advance(size)
    return inverse


def _bytes_needed(matrix: Any, precision: DTypeLike) -> int:
    users, items = matrix.shape
    cells = items * (items + 2 * users * _has_few_users(matrix))
    return int(np.dtype(precision).itemsize * cells + _WORKING_BYTES)


def _ranker(weights: Matrix, task: Task) -> Ranker:
    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        scores = as_matrix(task.seen(rows), len(weights), weights.dtype.type(1)) @ weights
        scores[:, ~task.allowed] = -np.inf
        scores[excluded.owners(), excluded.codes] = -np.inf
        return top_of(scores, depth)

    return Ranker(top)


def _sparse_weights(training: Training, l2: float, block: int, max_weights: int) -> Any:
    """Approximate EASE: solve it within blocks of related items, and keep the largest weights.

    Steck (2019, "Markov random fields for collaborative filtering") showed that this loses little.
    """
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

    def attempt(precision: DTypeLike) -> AbstractContextManager[Advance]:
        # A block that is solved again has been counted already.
        return nullcontext(advance if precision is PRECISIONS[0] else lambda _rows: None)

    with progress("fitting sparse EASE", len(blocks) * min(block, size)) as advance:
        for cluster, context in blocks:
            members = np.concatenate([cluster, context])
            weights = as_weights(inverse_in_tiles(by_item[members], l2, attempt), l2)
            parts = even_parts(len(cluster), block_rows(COPIES * len(members)))
            each_part(partial(keep_largest, weights, members), parts)
            del weights
    offsets = np.arange(size + 1, dtype=np.int32 if size * kept < 2**31 else np.int64) * kept
    model = csr_array((values.ravel(), columns.ravel(), offsets), shape=(size, size))
    model.eliminate_zeros()
    return model


def _beyond_the_block(
    inside: Matrix, items: Ints, members: Ints, nearest: Any, counts: Floats, l2: float
) -> tuple[Ints, Matrix]:
    """Return the neighbours of `items`, with estimated weights for those outside the block.

    The estimate gives each shared user the mean weight that one has within the block.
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


def clusters_with_context(nearest: Any, counts: Floats, block: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield clusters of related items, each with the other items that explain most about it.

    Every item is in one cluster, which grows from the most popular item left. A cluster and its
    context fill a block, in about equal parts. `nearest` has each item's neighbours.
    """
    if len(counts) <= block:
        yield np.arange(len(counts)), np.arange(0)
        return
    by_popularity = np.argsort(-counts, kind="stable")
    related, is_left = (nearest + nearest.T).tocsr(), np.ones(len(counts), bool)
    clusters = -(-len(counts) // (block // 2))
    size = -(-len(counts) // clusters)

    def strongest(pull: Floats, among: Ints, most: int) -> Ints:
        return among[np.argsort(-pull[among], kind="stable")[:most]]

    while is_left.any():
        added: Ints = by_popularity[is_left[by_popularity]][:1]
        cluster, pull = added, np.zeros(len(counts))
        while len(added):
            is_left[added] = False
            pull += related[added].sum(axis=0)
            most = min(size - len(cluster), 1 + int(_GROWTH * len(cluster)))
            added = strongest(pull, by_popularity[is_left[by_popularity]], most)
            cluster = np.concatenate([cluster, added])
        pull = nearest[cluster].sum(axis=0)
        pull[by_popularity[: int(_POPULAR_SHARE * block)]] = np.inf
        others = by_popularity[~np.isin(by_popularity, cluster)]
        yield cluster, strongest(pull, others, block - len(cluster))
