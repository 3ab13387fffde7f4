"""Computes (RR' + l2 I)^-1 for sparse rows R, in the memory of one such matrix.

No digit depends on the number of threads: each call of BLAS runs on one.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recoeval.model.arrays import Floats
from recoeval.model.errors import InputError
from recoeval.model.progress import Advance
from recoeval.systems.top_k import Matrix, block_rows, each_part, even_parts, worker_threads

PRECISIONS = (np.float32, np.float64)
_TILE = 1024
_PROBES = 4
_LARGEST_RELATIVE_ERROR = 1e-4

# A matrix is read in Fortran's order, so one in C's order stands for its transpose.
_Argument = str | int | NDArray[Any]


def inverse_in_tiles(
    rows: Any,
    l2: float,
    attempt: Callable[[DTypeLike], AbstractContextManager[Advance]],
    precisions: Sequence[DTypeLike] = PRECISIONS,
) -> Matrix:
    """Return the inverse in the first of `precisions` that is accurate enough.

    Each try runs within `attempt(precision)`, which gives the function that counts finished rows.
    """
    for precision in precisions:
        with attempt(precision) as advance, suppress(InputError):
            inverse = _swept(gram_of(rows.astype(precision, copy=False), l2), l2, advance)
            if _relative_error(inverse, rows, l2) <= _LARGEST_RELATIVE_ERROR:
                return inverse
            del inverse  # The next try needs its memory.
    raise _too_weak(l2)


def inverse_at_once(gram: Matrix, l2: float) -> Matrix:
    """Invert `gram` in place by its Cholesky factor. The caller holds BLAS to one thread."""
    gram, size = np.ascontiguousarray(gram, np.float64), len(gram)
    if lapack("dpotrf", "U", size, gram, max(1, size)):
        raise _too_weak(l2)
    lapack("dpotri", "U", size, gram, max(1, size))
    for part in even_parts(size, block_rows(size)):
        gram[part] = np.tril(gram[part], part.start)
        gram[part] += np.triu(gram[:, part].T, part.start + 1)
    return gram


def gram_of(rows: Any, l2: float) -> Matrix:
    """RR' + l2 I, in the precision of `rows`."""
    size, columns = rows.shape[0], rows.T.tocsr()
    gram: Matrix = np.zeros((size, size), rows.dtype)
    parts = even_parts(size, block_rows(size))
    each_part(lambda part: (rows[part] @ columns).toarray(out=gram[part]), parts)
    gram[np.diag_indices(size)] += l2
    return gram


def _swept(gram: Matrix, l2: float, advance: Advance) -> Matrix:
    """Invert in place on every core, by the sweep operator (Goodnight, 1979) on the lower tiles.

    Sweeping every tile of the diagonal leaves minus the inverse.
    """
    tiles = even_parts(len(gram), _TILE)
    pairs = [(a, b) for a, b in product(tiles, tiles) if a.start >= b.start]
    column, scaled = (np.empty((len(gram), min(_TILE, len(gram))), gram.dtype) for _ in range(2))

    def sweep_column(pivot: slice, inverse: Matrix, rows: slice) -> None:
        own = gram[rows, pivot] if rows.start > pivot.start else gram[pivot, rows].T
        column[rows, : len(inverse)] = own
        own[:] = scaled[rows, : len(inverse)] = own @ inverse

    def sweep_tile(width: int, pair: tuple[slice, slice]) -> None:
        gram[pair] -= scaled[pair[0], :width] @ column[pair[1], :width].T

    def mirror(pair: tuple[slice, slice]) -> None:
        gram[pair] *= -1
        if pair[0] != pair[1]:
            gram[pair[::-1]] = gram[pair].T

    with worker_threads() as pool, one_blas_thread():
        for pivot in tiles:
            inverse = inverse_at_once(gram[pivot, pivot].astype(np.float64), l2).astype(gram.dtype)
            gram[pivot, pivot] = -inverse
            others = [rows for rows in tiles if rows != pivot]
            list(pool.map(partial(sweep_column, pivot, inverse), others))
            rest = [pair for pair in pairs if pivot not in pair]
            list(pool.map(partial(sweep_tile, len(inverse)), rest))
            advance(len(inverse))
        list(pool.map(mirror, pairs))
    return gram


def _relative_error(inverse: Matrix, rows: Any, l2: float) -> float:
    """Estimate the error of the entries off the diagonal, along a few fixed directions."""
    probes: Floats = np.random.default_rng(0).choice([-1.0, 1.0], (len(inverse), _PROBES))

    def times_inverse(vectors: Floats) -> Floats:
        parts = even_parts(len(inverse), block_rows(len(inverse)))
        return np.concatenate([inverse[part].astype(np.float64) @ vectors for part in parts])

    with one_blas_thread():
        solved = times_inverse(probes)
        error = times_inverse(rows @ (rows.T @ solved) + l2 * solved - probes)
    signal = solved - inverse.diagonal()[:, None] * probes
    return float(np.linalg.norm(error) / max(np.linalg.norm(signal), np.finfo(np.float64).tiny))


def as_weights(inverse: Matrix, l2: float) -> Matrix:
    """Turn the inverse P into weights in place: -P[i, j] / P[j, j], and 0 on the diagonal."""
    if not (inverse.diagonal() > 0).all():
        raise _too_weak(l2)
    inverse /= -inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    return inverse


def one_blas_thread() -> AbstractContextManager[object]:
    # SciPy brings a BLAS of its own, which a limit reaches only once it is loaded.
    import_module("scipy.linalg")
    from threadpoolctl import threadpool_limits

    limits: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limits


def _too_weak(l2: float) -> InputError:
    return InputError(f"EASE cannot be solved with l2={l2:g}", "retriever.l2", "raise it")


def lapack(routine: str, *arguments: _Argument) -> int:
    """Call a LAPACK routine with its arguments up to INFO, and return INFO. It works in place.

    `scipy.linalg.lapack` holds the interpreter's lock, which stalls progress and Ctrl-C, so this
    calls the same routines as SciPy offers them to Cython. `numpy.linalg` releases the lock, but
    has no inverse from a Cholesky factor and none in place.
    """
    info = np.zeros(1, np.intc)
    held = [*map(_as_array, arguments), info]
    _function(routine)(*(ctypes.c_void_p(array.ctypes.data) for array in held))
    return int(info[0])


def _as_array(argument: _Argument) -> NDArray[Any]:
    if isinstance(argument, str):
        return np.array(argument, "S")
    return np.array(argument, np.intc) if isinstance(argument, int) else argument


@cache
def _function(routine: str) -> Any:
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[routine]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None)(pointer)
