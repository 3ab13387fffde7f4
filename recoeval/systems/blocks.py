"""Scoring in blocks of queries, which bounds memory and lets every core work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recoeval.core.arrays import Ints, Ragged, offsets_from
from recoeval.core.progress import Advance

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
_BLOCK_SCORES = 1 << 22
_FEWEST_BLOCK_ROWS = 16
_FEWEST_BLOCKS_FOR_THREADS = 4
_MOST_THREADS = 8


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
    """The threads that BLAS would use. Each calls BLAS alone, so no digit depends on them."""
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
    """Each thread takes a part at a time, so all of the work shares them."""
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
