"""Timing a system on blocks of queries, once it has been built."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.context import Candidates
from recoeval.core.errors import IncompleteError
from recoeval.core.job import Job
from recoeval.core.provider import Provider
from recoeval.evaluation.answering import context_for
from recoeval.evaluation.prepared import PreparedCase

# Takes query rows, and gives the mean time for one of them in milliseconds.
Timer = Callable[[Ints], float]


@contextmanager
def timer_for(job: Job, prepared: PreparedCase, provider: Provider) -> Iterator[Timer]:
    """The first call also builds the retriever, so its time means nothing."""
    system, case = job.system, prepared.case
    depth = system.retriever.depth or system.strategy.candidate_depth(case.request.limit)
    with ExitStack() as cleanups:
        context = replace(context_for(prepared, job.seed, provider), on_close=cleanups.callback)
        strategy = system.strategy.build(context)
        retriever = cache(lambda: system.retriever.build(context))

        def timed(rows: Ints) -> float:
            queries = case.queries.take(rows)
            candidates = Candidates(retriever, queries, depth)
            started = time.perf_counter()
            run = strategy.select(queries, candidates)
            elapsed_ms = 1000 * (time.perf_counter() - started)
            for part in filter(None, (candidates.fetched, run)):
                if part.errors:
                    raise IncompleteError(next(iter(part.errors.values())))
            if run.latency_ms is None or np.isnan(run.latency_ms).any():
                return elapsed_ms / len(rows)
            return float(run.latency_ms.mean())

        yield timed
