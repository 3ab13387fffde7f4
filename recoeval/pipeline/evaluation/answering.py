"""Runs one system on a case's queries, and times it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from pydantic import PrivateAttr

from recoeval.model.arrays import Ints
from recoeval.model.case import Case, Queries, Run
from recoeval.model.components import RetrieverSettings
from recoeval.model.context import Activity, Candidates, Context, Retriever
from recoeval.model.errors import IncompleteError
from recoeval.model.ids import Ids
from recoeval.model.job import Job, System
from recoeval.model.progress import stage
from recoeval.model.provider import Provider
from recoeval.pipeline.evaluation.fingerprints import PreparedCase
from recoeval.pipeline.evaluation.folds import Fold, folds_of, joined_run
from recoeval.pipeline.evaluation.run_ids import with_matching_ids
from recoeval.systems.saved import SavedRun
from recoeval.systems.text.ranking import without_documents

# Takes query rows, and gives the mean time for one of them in milliseconds.
Timer = Callable[[Ints], float]
# Builds a system's retriever or strategy. Under `shards`, its calls are then made by workers.
builder: ContextVar[Callable[[Any, Context, System, Case], Any]] = ContextVar(
    "builder", default=lambda part, context, _system, _case: part.build(context)
)


@dataclass(frozen=True, eq=False)
class Answer:
    """A system's run with its timing. `candidates` is None if the strategy never read them."""

    run: Run
    candidates: Run | None = None
    latency: dict[str, Any] | None = None
    activity: Activity = field(default_factory=Activity)


def answer(
    system: System,
    prepared: PreparedCase,
    seed: int,
    provider: Provider,
    activity: Activity | None = None,
) -> Answer:
    """Run the system on all queries. `activity` is the record of an earlier run, to add to."""
    activity = activity or Activity()
    if (shown := prepared.shown) is not None:
        given = answer(system, shown, seed, provider, activity)
        if shown.case.item_ids is prepared.case.item_ids:
            return given
        whole = [Fold(1, np.arange(len(shown.case.queries)), shown)]
        offered = given.candidates and joined_run(prepared.case, whole, [given.candidates])
        return replace(given, run=joined_run(prepared.case, whole, [given.run]), candidates=offered)
    if prepared.case.folds:
        return _fold_by_fold(system, prepared, seed, provider, activity)
    case, queries = prepared.case, prepared.case.queries
    request, limit = case.request, case.request.limit
    # A strategy that makes its own lists may spend a place on the query's own document.
    has_spare = case.skips_own_id and system.strategy.reads_candidates == "maybe"
    if has_spare and limit is not None:
        request = replace(request, limit=limit + 1)
    building, saved, build = 0.0, activity.seconds_saved, builder.get()

    @stage("building the retriever")
    def build_retriever() -> Retriever:
        nonlocal building
        started = time.perf_counter()
        retriever: Retriever = build(system.retriever, context, system, case)
        building += time.perf_counter() - started
        return retriever

    depth = system.retriever.depth or system.strategy.candidate_depth(limit)
    candidates = _CaseCandidates(build_retriever, case, depth)
    with ExitStack() as cleanups:
        context = replace(
            context_for(prepared, seed, provider), on_close=cleanups.callback, activity=activity
        )
        try:
            strategy = build(system.strategy, replace(context, request=request), system, case)
            started = time.perf_counter()
            run = strategy.select(queries, candidates)
        except IncompleteError as error:
            cause = _take_proxy_fault(provider) or error.one_line()
            return Answer(Run.failed(len(queries), cause), activity=activity)
        seconds = time.perf_counter() - started - building + activity.seconds_saved - saved
    if candidates.fetched is None:
        run = with_matching_ids(run, case)
    if case.skips_own_id:
        run = _without_own_ids(run, queries, case.item_ids, limit if has_spare else None)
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


def context_for(prepared: PreparedCase, seed: int, provider: Provider) -> Context:
    case = prepared.case
    known = case.corpus, case.interactions, case.request
    log = case.judgments.impressions
    shown = log and replace(log, rows=replace(log.rows, values=None))
    return Context(*known, seed, provider, prepared.memo, recorded=case.recorded, shown=shown)


@contextmanager
def timer_for(job: Job, prepared: PreparedCase, provider: Provider) -> Iterator[Timer]:
    """Yield a function that times the job's system on a block of queries.

    The first call also builds the retriever, so its time means nothing.
    """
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


def _take_proxy_fault(provider: Provider) -> str | None:
    """Return and clear a fault of the proxy that happened outside any query.

    Such a fault, as in `prepare`, may have spoilt every answer.
    """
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
    run = joined_run(case, folds, [own.run for own in answers])
    offers = [own.candidates for own in answers if own.candidates is not None]
    candidates = joined_run(case, folds, offers) if len(offers) == len(folds) else None
    milliseconds = sum(own.latency["p50"] * len(own.run.lists) for own in answers if own.latency)
    return Answer(run, candidates, _latency(run, milliseconds / 1000), activity)


def _latency(run: Run, seconds: float) -> dict[str, Any] | None:
    """Return the latency's percentiles. For a batch its mean stands in, and `method` says so."""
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


@dataclass(frozen=True)
class _MatchingIds:
    """A retriever whose runs are read with the item ids that match the case's."""

    retriever: Retriever
    case: Case

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return with_matching_ids(self.retriever.retrieve(queries, depth), self.case)


class _CaseCandidates(Candidates):
    """A retriever's lists, with matching ids and without self-matches if the case skips those."""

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
            retriever = self._skipping(_MatchingIds(super().retriever, self._case))
            self.fetched = retriever.retrieve(self._case.queries, self.depth)
        return self.fetched

    def _skipping(self, retriever: Retriever) -> Retriever:
        case = self._case
        return _SkippingOwnIds(retriever, case.item_ids) if case.skips_own_id else retriever


@dataclass(frozen=True)
class _SkippingOwnIds:
    """A retriever that leaves out the document with the query's own id, as BEIR does.

    It asks for one more item, so that the document costs the list no place.
    """

    retriever: Retriever
    item_ids: Ids

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        found = self.retriever.retrieve(queries, depth and depth + 1)
        return _without_own_ids(found, queries, self.item_ids, depth)


def _without_own_ids(run: Run, queries: Queries, item_ids: Ids, length: int | None) -> Run:
    """Remove from each list the document that has its query's id.

    `length` is the wanted length, if the system was asked for one more. A list that used the spare
    place gives it back. A longer one is left for the invariant checks to find.
    """
    lists, owners = run.lists, run.lists.owners()
    keep = lists.codes != queries.ids.codes_in(item_ids)[owners]
    if length is not None:
        is_full = np.bincount(owners, keep, len(lists)) == length + 1
        keep[lists.offsets[1:][is_full & (lists.lengths == length + 1)] - 1] = False
    if keep.all():
        return run
    evidence = None if run.evidence is None else list(run.evidence)
    for row in np.unique(owners[~keep]).tolist():
        if evidence is not None and (own := evidence[row]):
            kept, codes = keep[lists.span(row)], lists.row(row)
            dropped = np.setdiff1d(codes[~kept], codes[kept])
            own = without_documents(own, set(item_ids.take(dropped[dropped < len(item_ids)])))
            evidence[row] = _with_signals_of(own, kept.tolist())
    return replace(run, lists=lists.where(keep), evidence=evidence)


def _with_signals_of(evidence: dict[str, Any], kept: list[bool]) -> dict[str, Any]:
    if not isinstance(signals := evidence.get("signals"), Mapping):
        return evidence
    return evidence | {
        "signals": {
            name: [value for value, keep in zip(values, kept, strict=True) if keep]
            if isinstance(values, list) and len(values) == len(kept)
            else values
            for name, values in signals.items()
        }
    }


class GivenRun(RetrieverSettings):
    """A run in memory as a retriever, so that the Python API goes through the same pipeline."""

    _run: Any = PrivateAttr()

    @classmethod
    def of(cls, run: Run) -> "GivenRun":
        settings = cls(type="given")
        settings._run = run
        return settings

    def build(self, context: Context) -> Retriever:
        return _Given(self._run)


@dataclass(frozen=True)
class _Given:
    run: Run

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self.run
