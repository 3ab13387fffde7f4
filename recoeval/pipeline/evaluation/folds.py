"""A backtest's folds: each is answered by itself, and the runs are joined to be scored as one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.model.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.model.case import Case, Run
from recoeval.model.context import Memo
from recoeval.model.ids import encode
from recoeval.pipeline.evaluation.fingerprints import LoadedData, PreparedCase


@dataclass(frozen=True, eq=False)
class Fold:
    """One fold of a backtest. `rows` are the positions of its queries in the whole case."""

    number: int
    rows: Ints
    prepared: PreparedCase


def folds_of(prepared: PreparedCase) -> Iterator[Fold]:
    """Yield the folds that have queries.

    Each has a memo of its own, so that no model outlives the data that it was fitted on.
    """
    case = prepared.case
    memos = prepared.memo("folds", lambda: [Memo() for _ in case.folds])
    for number, (fold, memo) in enumerate(zip(case.folds, memos, strict=True), 1):
        own = case.queries.ids.codes_in(fold.queries.ids)
        if len(rows := np.flatnonzero(own >= 0)):
            part = replace(fold.take(own[rows]), request=case.request)
            yield Fold(number, rows, PreparedCase(part, LoadedData(fold, memo)))


def joined_run(case: Case, folds: Sequence[Fold], runs: Sequence[Run]) -> Run:
    """Join the folds' runs into one, with the item codes and the query order of the whole case."""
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
    """Return the number, cutoff time, query count and means of each fold that was run."""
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
