"""Run one system on a case's queries."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.core.context import Candidates, Context, Retriever
from recoeval.core.errors import IncompleteError
from recoeval.core.job import System
from recoeval.core.provider import Provider
from recoeval.core.run import Run
from recoeval.evaluation.prepared import PreparedCase


@dataclass(frozen=True, eq=False)
class Answer:
    """`candidates` is None where the strategy never read them."""

    run: Run
    candidates: Run | None = None
    latency: dict[str, Any] | None = None


def context_for(prepared: PreparedCase, seed: int, provider: Provider) -> Context:
    case = prepared.case
    return Context(case.corpus, case.interactions, case.request, seed, provider, prepared.memo)


def answer(system: System, prepared: PreparedCase, seed: int, provider: Provider) -> Answer:
    queries = prepared.case.queries
    building = 0.0

    def build_retriever() -> Retriever:
        nonlocal building
        started = time.perf_counter()
        retriever = system.retriever.build(context)
        building += time.perf_counter() - started
        return retriever

    depth = system.retriever.depth or system.strategy.candidate_depth(prepared.case.request.limit)
    candidates = Candidates(build_retriever, queries, depth)
    with ExitStack() as cleanups:
        context = replace(context_for(prepared, seed, provider), on_close=cleanups.callback)
        try:
            strategy = system.strategy.build(context)
            started = time.perf_counter()
            run = strategy.select(queries, candidates)
        except IncompleteError as error:
            return Answer(Run.failed(len(queries), error.one_line()))
        seconds = time.perf_counter() - started - building
    if (fetched := candidates.fetched) is not None:
        run = replace(
            run,
            errors={**run.errors, **fetched.errors},
            counts={**fetched.counts, **run.counts},
            details={**fetched.details, **run.details},
            observations=list(dict.fromkeys([*fetched.observations, *run.observations])),
        )
    return Answer(run, fetched, _latency(run, seconds))


def _latency(run: Run, seconds: float) -> dict[str, Any]:
    """A batch has no time for each query, so its mean stands in and is named as such."""
    timed = np.empty(0) if run.latency_ms is None else run.latency_ms[~np.isnan(run.latency_ms)]
    if not len(timed):
        mean = 1000 * seconds / len(run.lists)
        method = "each query" if len(run.lists) == 1 else "mean of a batch"
        return {"p50": mean, "p95": mean, "method": method}
    # np.percentile would import numpy.ma, which is slow to load.
    p50, p95 = np.interp([0.5, 0.95], np.linspace(0, 1, len(timed)), np.sort(timed))
    return {"p50": float(p50), "p95": float(p95), "method": "each query"}
