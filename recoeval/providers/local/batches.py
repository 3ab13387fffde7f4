"""Batches that leave no trace in their results: none is padded, and each runs on one thread."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from recoeval.providers.local.onnx_network import Network

T = TypeVar("T")
# Enough to repay fetching the weights from memory. A longer text runs alone.
BATCH_TOKENS = 256
_WAITING_FOR_EACH_THREAD = 4
_TRIED_SHAPES = ((3, 3), (2, 9))


def of_equal_length(members: Iterable[T], length: Callable[[T], int]) -> Iterator[list[T]]:
    """A batch is given as soon as it is full, so few members are held at a time."""
    waiting: dict[int, list[T]] = defaultdict(list)
    for member in members:
        waiting[tokens := length(member)].append(member)
        if (len(waiting[tokens]) + 1) * tokens > BATCH_TOKENS:
            yield waiting.pop(tokens)
    yield from waiting.values()


def keeps_rows_apart(network: Network, vocabulary: int) -> bool:
    """Whether trial batches give each row the very bits that it gets alone."""
    if network.scales_by_batch:
        return False
    random = np.random.default_rng(0)
    for shape in _TRIED_SHAPES:
        tokens, segments = random.integers(0, vocabulary, shape), np.zeros(shape, np.int64)
        try:
            together = network(tokens, segments)
            alone = [network(row[None], segments[:1])[0] for row in tokens]
        except Exception:  # The runtime raises plain exceptions, as for an export of one row.
            return False
        if not np.array_equal(together, alone):
            return False
    return True


def side_by_side(
    tasks: Iterable[Callable[[], T]],
    threads: int,
    take: Callable[[T], None],
    stopping: Callable[[], AbstractContextManager[None]],
) -> None:
    """Hands each result to `take`. Within `stopping`, the tasks that have begun end early."""
    pool, running = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > threads * _WAITING_FOR_EACH_THREAD:
                take(running.popleft().result())
        while running:
            take(running.popleft().result())
    except KeyboardInterrupt:
        with stopping():
            pool.shutdown(cancel_futures=True)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
