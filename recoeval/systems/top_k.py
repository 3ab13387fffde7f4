"""Finds the exact best items for each query, in blocks that bound memory and use every core.

Scores that are equal at 12 decimals tie, and the lower code comes first. No result depends on the
number of BLAS threads.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from recoeval.model.arrays import Floats, Ints, Mask, Ragged, offsets_from
from recoeval.model.hashing import DECIMALS, rounded
from recoeval.model.progress import Advance, progress

if TYPE_CHECKING:
    from concurrent.futures import Executor


Matrix = NDArray[np.floating]

_TIE_WIDTH = 2 * 10.0**-DECIMALS
_FLOAT32_STEP = float(np.finfo(np.float32).eps)
_EXACT_VALUES = 1 << 17
_LARGEST_GROUP = 32
_GROUPS_FOR_EACH_PLACE = 3
_FEWEST_TO_PACK = 1000

T = TypeVar("T")
_BLOCK_SCORES = 1 << 22
_FEWEST_BLOCK_ROWS = 16
_FEWEST_BLOCKS_FOR_THREADS = 4
_MOST_THREADS = 8


def top_by_product(
    queries: Matrix,
    items: Matrix,
    depth: int | None,
    allowed: Mask | None = None,
    excluded: Ragged | None = None,
    label: str = "ranking",
) -> Ragged:
    """For each query vector, the `depth` items with the largest dot product, and those products.

    Vectors must be finite. `allowed` masks the items, and `excluded` has item codes for each query.
    """
    index = ProductIndex(items, allowed)

    def top(rows: slice) -> Ragged:
        barred = None if excluded is None else excluded.block(rows.start, rows.stop)
        return index.top(queries[rows], depth, barred)

    with progress(label, len(queries)) as advance:
        return in_blocks(top, even_parts(len(queries), block_rows(len(items))), advance)


class ProductIndex:
    """Exact search by dot product. Float32 makes a safe shortlist; float64 without BLAS decides."""

    def __init__(self, items: Matrix, allowed: Mask | None = None) -> None:
        self._items = items
        self._barred = np.empty(0, np.int64) if allowed is None else np.flatnonzero(~allowed)
        self._scale = float(_norms(items).max(initial=0)) or 1.0
        self._scaled = np.empty(items.shape, np.float32)
        np.divide(items, np.float64(self._scale), out=self._scaled, casting="same_kind")

    def top(self, queries: Matrix, depth: int | None, excluded: Ragged | None = None) -> Ragged:
        """Return the best items for one block of queries."""
        norms = _norms(queries)
        is_zero = norms == 0
        norms[is_zero] = 1.0
        estimates = (queries / norms[:, None]).astype(np.float32) @ self._scaled.T
        if is_zero.any():
            # Every item ties, so the first codes win and the rest need no second look.
            estimates[is_zero] = -np.arange(len(self._items))
        estimates[:, self._barred] = -np.inf
        if excluded is not None:
            estimates[excluded.owners(), excluded.codes] = -np.inf
        # Between unit vectors an estimate is off by under half of this, and two are compared.
        margin = (queries.shape[1] + 4) * _FLOAT32_STEP + _TIE_WIDTH / (norms * self._scale)
        return top_of(
            estimates, depth, margin, lambda rows, codes: self._products(queries, rows, codes)
        )

    def _products(self, queries: Matrix, rows: Ints, codes: Ints) -> Floats:
        products = np.empty(len(rows))
        step = max(1, _EXACT_VALUES // max(1, queries.shape[1]))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            products[part] = np.einsum(
                "ij,ij->i",
                queries[rows[part]].astype(np.float64, copy=False),
                self._items[codes[part]].astype(np.float64, copy=False),
            )
        return products


def top_of(
    scores: Matrix,
    depth: int | None,
    margin: Floats | float = _TIE_WIDTH,
    exact: Callable[[Ints, Ints], Floats] | None = None,
) -> Ragged:
    """The best columns of each row of `scores`, where minus infinity bars a column.

    If the scores are estimates, `exact(rows, columns)` gives the true ones, and `margin` is how far
    a column's estimate can lie below that of a column which it beats.
    """
    rows, codes = _shortlist(scores, depth, margin)
    values = scores[rows, codes].astype(np.float64) if exact is None else exact(rows, codes)
    return _ordered(len(scores), rows, codes, rounded(values)).head(depth)


def top_in_rows(scored: Ragged, depth: int | None) -> Ragged:
    """As `top_of`, for sparse rows with their codes in any order. Values keep all their digits."""
    assert scored.values is not None
    kept = _sparse_shortlist(scored.offsets, scored.values, depth)
    # The best of a row often stand side by side in few groups, so a second look drops many more.
    kept = kept[
        _sparse_shortlist(np.searchsorted(kept, scored.offsets), scored.values[kept], depth)
    ]
    rows = np.repeat(np.arange(len(scored)), np.diff(np.searchsorted(kept, scored.offsets)))
    return _ordered(len(scored), rows, scored.codes[kept], scored.values[kept]).head(depth)


def _ordered(size: int, rows: Ints, codes: Ints, values: Floats) -> Ragged:
    order = _best_first(size, rows, codes, rounded(values))
    offsets = offsets_from(np.bincount(rows, minlength=size))
    return Ragged(offsets, codes[order].astype(np.int32), values[order])


def _best_first(size: int, rows: Ints, codes: Ints, values: Floats) -> Ints:
    """Order by row, falling value and code. One packed key sorts much faster than three."""
    width = int(codes.max(initial=0)) + 1
    if len(values) < _FEWEST_TO_PACK or size * len(values) * width >= 2**63:
        return np.lexsort((codes, -values, rows))
    falling = np.argsort(values)[::-1]
    in_order = values[falling]
    ranks = np.zeros(len(values), np.int64)
    ranks[falling[1:]] = np.cumsum(in_order[1:] != in_order[:-1])
    return np.argsort((rows.astype(np.int64) * len(values) + ranks) * width + codes)


def _sparse_shortlist(offsets: Ints, values: Floats, depth: int | None) -> Ints:
    """The positions that reach their row's floor, which is found as in `_shortlist`."""
    lengths = np.diff(offsets)
    floors = np.full(len(lengths), np.finfo(values.dtype).min)
    groups = _GROUPS_FOR_EACH_PLACE * (depth or len(values))
    if depth and len(long := np.flatnonzero(lengths >= groups)):
        # The last bound of a row starts a stretch up to the next long row, which is passed over.
        bounds = offsets[long, None] + lengths[long, None] * np.arange(groups + 1) // groups
        end = int(bounds[-1, -1])
        maxima = np.empty(bounds.shape, values.dtype)
        np.maximum.reduceat(values[:end], bounds.ravel()[:-1], out=maxima.ravel()[:-1])
        reached = np.partition(maxima[:, :-1], -depth, axis=1)[:, -depth]
        floors[long] = np.maximum(floors[long], reached - _TIE_WIDTH)
    return np.flatnonzero(values >= np.repeat(floors, lengths))


def _shortlist(scores: Matrix, depth: int | None, margin: Floats | float) -> tuple[Ints, Ints]:
    """Return the rows and columns that may be among the best `depth`.

    Columns are split into groups. At least `depth` columns reach the `depth`-th largest of the
    groups' maxima, so that value less the margin is a safe floor.
    """
    height, width = scores.shape
    if depth is None or depth >= width:
        rows, codes = np.nonzero(scores > -np.inf)
        return rows, codes
    size = max(1, min(_LARGEST_GROUP, int((width / (4 * depth)) ** 0.5)))
    groups = width // size
    # A group takes every `groups`-th column, so that its maximum is taken along whole vectors.
    maxima = scores[:, : size * groups].reshape(height, size, groups).max(axis=1)
    maxima = np.concatenate([maxima, scores[:, size * groups :]], axis=1)
    floor = np.partition(maxima, -depth, axis=1)[:, -depth] - np.asarray(margin, np.float64)
    floor = np.maximum(floor, np.finfo(scores.dtype).min)
    rows, group = np.divmod(np.flatnonzero(maxima >= floor[:, None]), maxima.shape[1])
    is_whole = group < groups
    members = (group[is_whole, None] + groups * np.arange(size)).ravel()
    codes = np.concatenate([members, group[~is_whole] + (size - 1) * groups])
    rows = np.concatenate([np.repeat(rows[is_whole], size), rows[~is_whole]])
    reaches = scores.ravel()[rows * width + codes] >= floor[rows]
    return rows[reaches], codes[reaches]


def _norms(vectors: Matrix) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    return norms


def block_rows(width: int) -> int:
    """How many queries to score at once against `width` items."""
    return max(_FEWEST_BLOCK_ROWS, _BLOCK_SCORES // max(1, width))


def even_parts(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def parts_by_width(widths: Ints) -> list[slice]:
    """Blocks that hold about equally many scores, for rows that hold `widths` scores each."""
    total, bounds = offsets_from(widths), [0]
    while (start := bounds[-1]) < len(widths):
        stop = int(np.searchsorted(total, total[start] + _BLOCK_SCORES, "right")) - 1
        bounds.append(max(start + 1, stop))
    return [slice(start, stop) for start, stop in pairwise(bounds)]


@contextmanager
def worker_threads() -> Iterator["Executor"]:
    """Open a pool of as many threads as BLAS would use, and hold BLAS to one in each."""
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1):
        pool = ThreadPoolExecutor(min(threads, _MOST_THREADS))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def each_part(
    work: Callable[[slice], T], parts: Sequence[slice], advance: Callable[[T], None] | None = None
) -> list[T]:
    """Run `work` on each part, in threads if there are enough parts, and keep their order."""
    done = []
    with ExitStack() as stack:
        results: Iterable[T] = map(work, parts)
        if len(parts) >= _FEWEST_BLOCKS_FOR_THREADS:
            results = stack.enter_context(worker_threads()).map(work, parts)
        for result in results:
            done.append(result)
            if advance is not None:
                advance(result)
    return done


def in_blocks(work: Callable[[slice], Ragged], parts: Sequence[slice], advance: Advance) -> Ragged:
    return stacked(each_part(work, parts, lambda block: advance(len(block))))


def stacked(blocks: Sequence[Ragged]) -> Ragged:
    """The rows of scored blocks, one after another."""
    return Ragged(
        offsets_from(np.concatenate([np.empty(0, np.int64), *(b.lengths for b in blocks)])),
        np.concatenate([np.empty(0, np.int32), *(b.codes for b in blocks)]),
        np.concatenate([np.empty(0), *(b.values for b in blocks if b.values is not None)]),
    )
