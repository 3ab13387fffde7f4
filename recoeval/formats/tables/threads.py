"""Work on blocks side by side. NumPy and polars release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4


def in_threads(work: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """Results in order. Unlike `Executor.map`, it holds only a few blocks at a time."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
