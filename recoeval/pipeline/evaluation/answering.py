"""Run one system on a case's queries."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from pydantic import PrivateAttr

from recoeval.model.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.model.case import Case, Queries, Run
from recoeval.model.components import RetrieverSettings
from recoeval.model.context import Activity, Candidates, Context, Memo, Retriever
from recoeval.model.errors import IncompleteError
from recoeval.model.ids import Ids, encode
from recoeval.model.job import Job, System
from recoeval.model.progress import stage
from recoeval.model.provider import Provider
from recoeval.pipeline.evaluation.fingerprints import LoadedData, PreparedCase
from recoeval.pipeline.evaluation.run_ids import with_ids_settled
from recoeval.systems.saved import SavedRun
from recoeval.systems.text.ranking import without_documents

# Takes query rows, and gives the mean time for one of them in milliseconds.
Timer = Callable[[Ints], float]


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


# Leaves out of a list the document that has its query's id, as BEIR does.


@dataclass(frozen=True)
class SkippingOwnIds:
    """Asks for one more, so that the document costs the list no place."""

    retriever: Retriever
    item_ids: Ids

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        found = self.retriever.retrieve(queries, depth and depth + 1)
        return without_own_ids(found, queries, self.item_ids, depth)


def without_own_ids(run: Run, queries: Queries, item_ids: Ids, length: int | None) -> Run:
    """`length` is what was wanted of a system that was asked for one more.

    A list that used the spare place gives it back. A longer one is left for the checker to find.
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


# A run that is already in memory, as a system, so that the Python API takes the jobs' path.


@dataclass(frozen=True)
class _Given:
    run: Run

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self.run


class GivenRun(RetrieverSettings):
    _run: Any = PrivateAttr()

    @classmethod
    def of(cls, run: Run) -> "GivenRun":
        settings = cls(type="given")
        settings._run = run
        return settings

    def build(self, context: Context) -> Retriever:
        return _Given(self._run)


# Timing a system on blocks of queries, once it has been built.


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


# A backtest is answered fold by fold, and its runs are joined to be scored as one.


@dataclass(frozen=True, eq=False)
class Fold:
    """`rows` says where its queries stand in the whole case."""

    number: int
    rows: Ints
    prepared: PreparedCase


def folds_of(prepared: PreparedCase) -> Iterator[Fold]:
    """Each has a memo of its own, so that no model outlives the data that it was fitted on."""
    case = prepared.case
    memos = prepared.memo("folds", lambda: [Memo() for _ in case.folds])
    for number, (fold, memo) in enumerate(zip(case.folds, memos, strict=True), 1):
        own = case.queries.ids.codes_in(fold.queries.ids)
        if len(rows := np.flatnonzero(own >= 0)):
            part = replace(fold.take(own[rows]), request=case.request)
            yield Fold(number, rows, PreparedCase(part, LoadedData(fold, memo)))


def joined(case: Case, folds: Sequence[Fold], runs: Sequence[Run]) -> Run:
    """In the codes and the order of the whole case."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]))
    names = [
        [*fold.prepared.case.item_ids, *run.extra_ids]
        for fold, run in zip(folds, runs, strict=True)
    ]
    codes, extra_ids = encode([name for own in names for name in own], case.item_ids)
    recodings = np.split(codes, offsets_from([len(own) for own in names])[1:-1])

    def per_query(read: Callable[[Run], Any], blank: Callable[[Run], Any]) -> Any:
        if all(read(run) is None for run in runs):
            return None
        parts = [[blank(run)] * len(run.lists) if read(run) is None else read(run) for run in runs]
        flat = [value for part in parts for value in part]
        return [flat[position] for position in order.tolist()]

    has_scores = [run.lists.values is not None for run in runs]
    scored = per_query(lambda run: run.scored, lambda run: run.lists.values is not None)
    if scored is None and len(set(has_scores)) > 1:
        scored = np.repeat(has_scores, [len(run.lists) for run in runs])[order].tolist()
    latency = per_query(lambda run: run.latency_ms, lambda _: np.nan)
    counts: Counter[str] = Counter()
    for run in runs:
        counts.update(run.counts)
    own = list(zip(folds, runs, strict=True))
    return Run(
        _stacked([run.lists for run in runs], recodings).take(order),
        extra_ids,
        scored,
        all(run.all_eligible for run in runs),
        any(run.ties_matter for run in runs),
        texts=per_query(lambda run: run.texts, lambda _: None),
        evidence=per_query(lambda run: run.evidence, lambda _: None),
        passed_over=_passed_over(runs, recodings, order),
        errors={int(fold.rows[row]): text for fold, run in own for row, text in run.errors.items()},
        latency_ms=None if latency is None else np.array(latency),
        counts=dict(counts),
        details=runs[-1].details,
        observations=[f"Fold {fold.number}: {t}" for fold, run in own for t in run.observations],
    )


def _passed_over(runs: Sequence[Run], recodings: Sequence[Ints], order: Ints) -> Ragged | None:
    parts = [run.passed_over for run in runs if run.passed_over is not None]
    return _stacked(parts, recodings).take(order) if len(parts) == len(runs) else None


def _stacked(parts: Sequence[Ragged], recodings: Sequence[Ints]) -> Ragged:
    values = [np.zeros(len(part.codes)) if part.values is None else part.values for part in parts]
    return Ragged(
        offsets_from(np.concatenate([part.lengths for part in parts])),
        np.concatenate([codes[part.codes] for part, codes in zip(parts, recodings, strict=True)]),
        np.concatenate(values) if any(part.values is not None for part in parts) else None,
    )


def fold_means(case: Case, values: Mapping[str, Floats]) -> list[dict[str, Any]]:
    """For each fold that was run: its number, first moment, queries, and each measure's mean."""
    return [
        {
            "fold": number,
            "cutoff": fold.details["split"]["cutoff"],
            "queries": len(rows),
            "measures": {name: _mean(own[rows]) for name, own in values.items()},
        }
        for number, fold in enumerate(case.folds, 1)
        if len(rows := np.flatnonzero(case.queries.ids.codes_in(fold.queries.ids) >= 0))
    ]


def _mean(values: Floats) -> float | None:
    measured = values[~np.isnan(values)]
    return float(measured.mean()) if len(measured) else None
