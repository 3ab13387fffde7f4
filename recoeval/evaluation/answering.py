"""Run one system on a case's queries."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recoeval.core.case import Case, Queries
from recoeval.core.context import Activity, Candidates, Context, Retriever
from recoeval.core.errors import IncompleteError
from recoeval.core.job import System
from recoeval.core.progress import stage
from recoeval.core.provider import Provider
from recoeval.core.run import Run
from recoeval.evaluation.backtests import folds_of, joined
from recoeval.evaluation.own_ids import SkippingOwnIds, without_own_ids
from recoeval.evaluation.prepared import PreparedCase
from recoeval.evaluation.run_ids import with_ids_settled
from recoeval.systems.retrievers.file import SavedRun


@dataclass(frozen=True, eq=False)
class Answer:
    """`candidates` is None where the strategy never read them."""

    run: Run
    candidates: Run | None = None
    latency: dict[str, Any] | None = None
    activity: Activity = field(default_factory=Activity)


@dataclass(frozen=True)
class _Settled:
    retriever: Retriever
    case: Case

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return with_ids_settled(self.retriever.retrieve(queries, depth), self.case)


class _CaseCandidates(Candidates):
    """A retriever's lists as the case wants them, whichever strategy reads them."""

    def __init__(self, build: Callable[[], Retriever], case: Case, depth: int | None) -> None:
        super().__init__(build, case.queries, depth)
        self._case = case

    @property
    def retriever(self) -> Retriever:
        own = super().retriever
        # A strategy must be able to see that a saved run cannot answer a further query.
        return own if isinstance(own, SavedRun) else self._skipping(own)

    def fetch(self) -> Run:
        if self.fetched is None:
            retriever = self._skipping(_Settled(super().retriever, self._case))
            self.fetched = retriever.retrieve(self._case.queries, self.depth)
        return self.fetched

    def _skipping(self, retriever: Retriever) -> Retriever:
        case = self._case
        return SkippingOwnIds(retriever, case.item_ids) if case.skips_own_id else retriever


def context_for(prepared: PreparedCase, seed: int, provider: Provider) -> Context:
    case = prepared.case
    known = case.corpus, case.interactions, case.request
    return Context(*known, seed, provider, prepared.memo, recorded=case.recorded)


def answer(
    system: System,
    prepared: PreparedCase,
    seed: int,
    provider: Provider,
    activity: Activity | None = None,
) -> Answer:
    """`activity` is that of an earlier run of this system, to add to."""
    activity = activity or Activity()
    if prepared.case.folds:
        return _fold_by_fold(system, prepared, seed, provider, activity)
    case, queries = prepared.case, prepared.case.queries
    request, limit = case.request, case.request.limit
    # A strategy that makes its own lists may spend a place on the query's own document.
    has_spare = case.skips_own_id and system.strategy.reads_candidates == "maybe"
    if has_spare and limit is not None:
        request = replace(request, limit=limit + 1)
    building = 0.0

    @stage("building the retriever")
    def build_retriever() -> Retriever:
        nonlocal building
        started = time.perf_counter()
        retriever = system.retriever.build(context)
        building += time.perf_counter() - started
        return retriever

    depth = system.retriever.depth or system.strategy.candidate_depth(limit)
    candidates = _CaseCandidates(build_retriever, case, depth)
    with ExitStack() as cleanups:
        context = replace(
            context_for(prepared, seed, provider), on_close=cleanups.callback, activity=activity
        )
        try:
            strategy = system.strategy.build(replace(context, request=request))
            started = time.perf_counter()
            run = strategy.select(queries, candidates)
        except IncompleteError as error:
            cause = _take_proxy_fault(provider) or error.one_line()
            return Answer(Run.failed(len(queries), cause), activity=activity)
        seconds = time.perf_counter() - started - building
    if candidates.fetched is None:
        run = with_ids_settled(run, case)
    if case.skips_own_id:
        run = without_own_ids(run, queries, case.item_ids, limit if has_spare else None)
    if (fetched := candidates.fetched) is not None:
        run = replace(
            run,
            errors={**run.errors, **fetched.errors},
            counts={**fetched.counts, **run.counts},
            details={**fetched.details, **run.details},
            observations=list(dict.fromkeys([*fetched.observations, *run.observations])),
        )
    if (fault := _take_proxy_fault(provider)) and not run.errors:
        run = Run.failed(len(queries), fault)
    return Answer(run, fetched, _latency(run, seconds), activity)


def _take_proxy_fault(provider: Provider) -> str | None:
    """One outside any query, such as in `prepare`, may have spoilt every answer."""
    if not (faults := provider.proxy_faults):
        return None
    message = faults[0].message
    faults.clear()
    return message


def _fold_by_fold(
    system: System, prepared: PreparedCase, seed: int, provider: Provider, activity: Activity
) -> Answer:
    case, folds = prepared.case, list(folds_of(prepared))
    answers = [answer(system, fold.prepared, seed, provider, activity) for fold in folds]
    run = joined(case, folds, [own.run for own in answers])
    offers = [own.candidates for own in answers if own.candidates is not None]
    candidates = joined(case, folds, offers) if len(offers) == len(folds) else None
    milliseconds = sum(own.latency["p50"] * len(own.run.lists) for own in answers if own.latency)
    return Answer(run, candidates, _latency(run, milliseconds / 1000), activity)


def _latency(run: Run, seconds: float) -> dict[str, Any] | None:
    """A batch has no time for each query, so its mean stands in and is named as such."""
    timed = np.empty(0) if run.latency_ms is None else run.latency_ms[~np.isnan(run.latency_ms)]
    if not len(timed) and run.is_recorded:
        return None
    if not len(timed):
        mean = 1000 * seconds / len(run.lists)
        method = "each query" if len(run.lists) == 1 else "mean of a batch"
        return {"p50": mean, "p95": mean, "method": method}
    # np.percentile would import numpy.ma, which is slow to load.
    p50, p95 = np.interp([0.5, 0.95], np.linspace(0, 1, len(timed)), np.sort(timed))
    return {"p50": float(p50), "p95": float(p95), "method": "each query"}
