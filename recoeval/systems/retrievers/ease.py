"""EASE (Steck, 2019). With P = (X'X + l2 I)^-1, item i gives j the weight -P[i, j] / P[j, j]."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.errors import InputError
from recoeval.core.progress import progress
from recoeval.systems.blocks import block_rows
from recoeval.systems.collaborative.memory import free_bytes
from recoeval.systems.collaborative.recommender import ModelSettings, Ranker, Task
from recoeval.systems.collaborative.training import as_matrix, training_of
from recoeval.systems.top_k import top_of

_WORKING_BYTES = 200_000_000
# Of earlier fits. A search over l2 never comes back to one.
_KEPT_BYTES = 1_000_000_000
_ITEMS_FOR_EACH_USER = 4


def item_weights(matrix: Any, l2: float) -> Floats:
    if _has_few_users(matrix):
        # By Woodbury's identity, l2 P = I - X' (XX' + l2 I)^-1 X, which has a far smaller inverse.
        inverse: Floats = matrix.T @ np.ascontiguousarray(-(_inverse_gram(matrix, l2) @ matrix))
        inverse[np.diag_indices_from(inverse)] += 1
    else:
        inverse = _inverse_gram(matrix.T.tocsr(), l2)
    if not (inverse.diagonal() > 0).all():
        raise _too_weak(l2)
    inverse /= -inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    return inverse


def _has_few_users(matrix: Any) -> bool:
    return bool(matrix.shape[0] * _ITEMS_FOR_EACH_USER < matrix.shape[1])


def _inverse_gram(rows: Any, l2: float) -> Floats:
    """(RR' + l2 I)^-1, in the memory of one such matrix."""
    from scipy.linalg import lapack
    from threadpoolctl import threadpool_limits

    size, columns = rows.shape[0], rows.T.tocsr()
    gram: Floats = np.zeros((size, size))
    step = block_rows(size)
    for start in range(0, size, step):
        (rows[start : start + step] @ columns).toarray(out=gram[start : start + step])
    gram[np.diag_indices(size)] += l2
    # LAPACK's last digits depend on its number of threads.
    with threadpool_limits(1, "blas"), progress("fitting EASE", 2) as advance:
        factor, failed = lapack.dpotrf(gram.T, overwrite_a=True)
        if failed:
            raise _too_weak(l2)
        advance(1)
        gram = lapack.dpotri(factor, overwrite_c=True)[0].T
        advance(1)
    for start in range(0, size, step):
        gram[start : start + step] += np.triu(gram[:, start : start + step].T, start + 1)
    return gram


def _too_weak(l2: float) -> InputError:
    return InputError(f"EASE cannot be solved with l2={l2:g}", "retriever.l2", "raise it")


def _bytes_needed(matrix: Any) -> int:
    users, items = matrix.shape
    return int(8 * items * (items + 2 * users * _has_few_users(matrix)) + _WORKING_BYTES)


def _ranker(weights: Floats, task: Task) -> Ranker:
    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        scores = as_matrix(task.seen(rows), len(weights)) @ weights
        scores[:, ~task.allowed] = -np.inf
        scores[excluded.owners(), excluded.codes] = -np.inf
        return top_of(scores, depth)

    return Ranker(top)


class Settings(ModelSettings):
    l2: PositiveFloat

    def fit(self, context: Context) -> Callable[[Task], Ranker]:
        fitted: dict[float, Floats] = context.memo("ease", dict)
        if self.l2 not in fitted:
            matrix = training_of(context).matrix
            needed = _bytes_needed(matrix)
            if free_bytes() < 4 * needed or sum(w.nbytes for w in fitted.values()) > _KEPT_BYTES:
                fitted.clear()
            if (free := free_bytes()) < needed:
                raise InputError(
                    f"EASE needs {needed / 1e9:,.1f} GB of memory for {matrix.shape[1]:,} items, "
                    f"and {free / 1e9:,.1f} GB is free",
                    "retriever=ease",
                    "use retriever=item_knn or retriever=als, or a log with fewer items",
                )
            fitted[self.l2] = item_weights(matrix, self.l2)
        return partial(_ranker, fitted[self.l2])
