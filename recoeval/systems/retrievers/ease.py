"""EASE (Steck, 2019). With P = (X'X + l2 I)^-1, item i gives j the weight -P[i, j] / P[j, j]."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import PositiveFloat

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.progress import progress
from recoeval.systems.collaborative.gram import (
    as_weights,
    gram_of,
    inverse_at_once,
    inverse_in_tiles,
    one_blas_thread,
    too_weak,
)
from recoeval.systems.collaborative.memory import check_memory, free_bytes
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.training import as_matrix, training_of
from recoeval.systems.top_k import Matrix, top_of

_WORKING_BYTES = 200_000_000
# Of earlier fits. A search over l2 never comes back to one.
_KEPT_BYTES = 1_000_000_000
_ITEMS_FOR_EACH_USER = 4
# Above this many items, single precision and all cores make the fit about four times as fast.
_LARGEST_SMALL = 10_000


def item_weights(matrix: Any, l2: float) -> Matrix:
    if not _has_few_users(matrix):
        return as_weights(_inverse(matrix, matrix.T.tocsr(), l2, (np.float32, np.float64)), l2)
    # By Woodbury's identity, l2 P = I - X' (XX' + l2 I)^-1 X, which has a far smaller inverse.
    smaller = _inverse(matrix, matrix, l2, (np.float64,))
    inverse: Matrix = matrix.T @ np.ascontiguousarray(-(smaller @ matrix))
    inverse[np.diag_indices_from(inverse)] += 1
    return as_weights(inverse, l2)


def _has_few_users(matrix: Any) -> bool:
    return bool(matrix.shape[0] * _ITEMS_FOR_EACH_USER < matrix.shape[1])


def _inverse(matrix: Any, rows: Any, l2: float, precisions: Sequence[DTypeLike]) -> Matrix:
    """A large one is taken in the first of `precisions` that is accurate enough."""
    if (size := rows.shape[0]) <= _LARGEST_SMALL:
        _check_memory(matrix, np.float64)
        gram = gram_of(rows, l2)
        with one_blas_thread(), progress("fitting EASE", size) as advance:
            gram = inverse_at_once(gram, l2)
            advance(size)
        return gram
    for precision in precisions:
        _check_memory(matrix, precision)
        with progress("fitting EASE", size) as advance:
            if (inverse := inverse_in_tiles(rows, l2, precision, advance)) is not None:
                return inverse
    raise too_weak(l2)


def _bytes_needed(matrix: Any, precision: DTypeLike) -> int:
    users, items = matrix.shape
    cells = items * (items + 2 * users * _has_few_users(matrix))
    return int(np.dtype(precision).itemsize * cells + _WORKING_BYTES)


def _check_memory(matrix: Any, precision: DTypeLike) -> None:
    fix = "use retriever=sparse_ease, which comes close to it in far less memory"
    check_memory(_bytes_needed(matrix, precision), matrix.shape[1], "retriever=ease", fix)


def _ranker(weights: Matrix, task: Task) -> Ranker:
    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        scores = as_matrix(task.seen(rows), len(weights), weights.dtype.type(1)) @ weights
        scores[:, ~task.allowed] = -np.inf
        scores[excluded.owners(), excluded.codes] = -np.inf
        return top_of(scores, depth)

    return Ranker(top)


class Settings(ModelSettings):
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
