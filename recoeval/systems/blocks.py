"""Scoring in blocks of queries, which bounds memory and lets every core work."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

import numpy as np

from recoeval.core.arrays import Ragged, offsets_from
from recoeval.core.progress import Advance

_BLOCK_SCORES = 1 << 22
_FEWEST_BLOCK_ROWS = 16
_FEWEST_BLOCKS_FOR_THREADS = 4
_MOST_THREADS = 8


def block_rows(width: int) -> int:
    """How many queries to score at once against `width` items."""
    return max(_FEWEST_BLOCK_ROWS, _BLOCK_SCORES // max(1, width))


def in_blocks(work: Callable[[slice], Ragged], size: int, step: int, advance: Advance) -> Ragged:
    """The threads that BLAS would use take a block each, so all of the work shares them."""
    parts = [slice(start, start + step) for start in range(0, size, step)]
    blocks = []
    with ExitStack() as stack:
        results: Iterable[Ragged] = map(work, parts)
        if len(parts) >= _FEWEST_BLOCKS_FOR_THREADS:
            from concurrent.futures import ThreadPoolExecutor

            from threadpoolctl import ThreadpoolController

            blas = ThreadpoolController().select(user_api="blas")
            threads = min((library["num_threads"] for library in blas.info()), default=1)
            workers = min(threads, _MOST_THREADS)
            stack.enter_context(blas.limit(limits=threads // workers))
            pool = ThreadPoolExecutor(workers)
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(work, parts)
        for block in results:
            blocks.append(block)
            advance(len(block))
    return stacked(blocks)


def stacked(blocks: Sequence[Ragged]) -> Ragged:
    """The rows of scored blocks, one after another."""
    return Ragged(
        offsets_from(np.concatenate([np.empty(0, np.int64), *(b.lengths for b in blocks)])),
        np.concatenate([np.empty(0, np.int32), *(b.codes for b in blocks)]),
        np.concatenate([np.empty(0), *(b.values for b in blocks if b.values is not None)]),
    )
