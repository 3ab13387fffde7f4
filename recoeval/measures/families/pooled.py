"""Measures of a system's scores on the rows of a log of impressions, as scikit-learn defines them.

A measure that pools all rows is no mean over queries. Each query gets a pseudo-value: the measure
plus the query's first-order influence on it, times the number of queries. Their mean is the
measure, and they vary as it does when queries are resampled, so the usual tests apply.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats, Ints, Mask
from recoeval.model.case import Run
from recoeval.model.context import ScoredRows
from recoeval.model.impressions import Impressions
from recoeval.model.records.report import POOLED

NAMES = ("auc", "group_auc", "log_loss", "rmse", "mae")
MEANINGS = {
    "auc": "the chance that a clicked row has a higher score than an unclicked one",
    "group_auc": "the chance that a clicked item outscores an unclicked one of the same request",
    "log_loss": "the mean of minus the logarithm of the probability given to what happened",
    "rmse": "the root of the mean squared difference between a row's score and its reward",
    "mae": "the mean absolute difference between a row's score and its reward",
}
_SPELLINGS = {"roc_auc": "auc", "gauc": "group_auc", "logloss": "log_loss"}


class _NotMeasurableError(Exception):
    """The scores or the rewards do not suit a measure."""


def find(name: str, options: MeasureOptions) -> Measure | None:
    if (name := _SPELLINGS.get(name.lower(), name.lower())) not in NAMES:
        return None
    formulas = dict(zip(NAMES, (_auc, _group_auc, _log_loss, _rmse, _mae), strict=True))
    return Measure(
        name,
        partial(_measured, name, formulas[name]),
        {"version": 1},
        frozenset({"impressions"}),
        direction="higher" if name.endswith("auc") else "lower",
        label=None if name == "group_auc" else POOLED,
    )


def _measured(
    name: str, formula: Callable[[Impressions, Floats], Floats], scoring: Scoring
) -> Values:
    log, notes = scoring.case.judgments.impressions, []
    assert log is not None
    weights = _mixed_requests(log) if name == "group_auc" else None
    try:
        scores = scoring.once(_row_scores)
        if unscored := int(np.isnan(scores).sum()):
            lacking = f"{unscored:,} of the {len(scores):,} shown items have no score"
            if not name.endswith("auc"):
                raise _NotMeasurableError(lacking)
            notes.append(f"{lacking}, and count as the lowest in auc and group_auc.")
        values = formula(log, np.nan_to_num(scores, nan=-np.inf))
    except _NotMeasurableError as error:
        note = f"{name} is not measured: {error}."
        return Values(np.full(len(log.rows), np.nan), weights=weights, observations=[note])
    if weights is None and scoring.case.slices:
        notes.append("Pooled measures have no value for a slice; group_auc has.")
    return Values(values, weights=weights, observations=notes)


def _row_scores(scoring: Scoring) -> Floats:
    """Return the system's score for each logged row, or NaN."""
    log, run, limit = scoring.case.judgments.impressions, scoring.run, scoring.case.request.limit
    assert log is not None
    if scoring.candidates is not None and _only_cuts(run, scoring.candidates, limit):
        run = scoring.candidates
    if isinstance(run, ScoredRows) and run.row_scores is not None:
        return run.row_scores
    if run.lists.values is None or not len(run.lists.codes):
        raise _NotMeasurableError("the system returned no scores")
    at = run.lists.locate(log.queries, log.rows.codes)
    has_score = at >= 0
    if run.scored is not None:
        has_score &= np.asarray(run.scored)[log.queries]
    if not has_score.any():
        raise _NotMeasurableError("the system scored none of the shown items")
    if (run.lists.lengths == limit)[log.queries[~has_score]].any():
        raise _NotMeasurableError(
            f"lists end after {limit} items, and more were shown; set case.limit=null"
        )
    return np.where(has_score, run.lists.values[at], np.nan)


def _only_cuts(run: Run, candidates: Run, limit: int | None) -> bool:
    own, offered = run.lists, candidates.lists.head(limit)
    if own.values is None or offered.values is None:
        return False
    pairs = (own.offsets, offered.offsets), (own.codes, offered.codes), (own.values, offered.values)
    return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)


def _pseudo_values(log: Impressions, value: float, influences: Floats) -> Floats:
    """`influences` has each row's first-order part in the error of `value`, and adds up to 0."""
    size = len(log.rows)
    return value + size * np.bincount(log.queries, influences, size).astype(np.float64)


def _mean(log: Impressions, losses: Floats) -> Floats:
    return _pseudo_values(log, float(losses.mean()), (losses - losses.mean()) / len(losses))


def _mae(log: Impressions, scores: Floats) -> Floats:
    return _mean(log, np.abs(scores - log.rewards))


def _rmse(log: Impressions, scores: Floats) -> Floats:
    squares = _mean(log, (scores - log.rewards) ** 2)
    root = float(np.sqrt(squares.mean()))
    return (root + squares / root) / 2 if root else squares


def _log_loss(log: Impressions, scores: Floats) -> Floats:
    if not np.isin(log.rewards, (0, 1)).all():
        raise _NotMeasurableError("it needs rewards of 0 and 1")
    if scores.min() < 0 or scores.max() > 1:
        raise _NotMeasurableError("it needs probabilities, and some scores are outside 0 to 1")
    least = np.finfo(np.float64).eps
    chances = np.where(log.rewards > 0, scores, 1 - scores)
    return _mean(log, -np.log(chances.clip(least, 1 - least)))


def _auc(log: Impressions, scores: Floats) -> Floats:
    """The influences are those of DeLong's (1988) test, which Obuchowski (1997) sums by cluster."""
    clicked = log.rewards > 0
    if clicked.all() or not clicked.any():
        raise _NotMeasurableError("it needs rows with a reward and rows without")
    levels = np.unique(scores, return_inverse=True)[1]
    hits, misses = (np.bincount(levels, own) / own.sum() for own in (clicked, ~clicked))
    wins, defeats = misses.cumsum() - misses / 2, 1 - hits.cumsum() + hits / 2
    auc = float(hits @ wins)
    influences = ((defeats - auc) / (~clicked).sum())[levels]
    influences[clicked] = (wins[levels[clicked]] - auc) / clicked.sum()
    return _pseudo_values(log, auc, influences)


def _group_auc(log: Impressions, scores: Floats) -> Floats:
    import polars as pl

    requests, hits, misses, is_mixed = _outcomes(log)
    if not is_mixed.any():
        raise _NotMeasurableError("no request has both an item with a reward and one without")
    rows = pl.DataFrame({"request": requests, "score": scores})
    ranks = rows.select(pl.col("score").rank("average").over("request")).to_series().to_numpy()
    wins = np.bincount(requests, ranks * (log.rewards > 0)) - hits * (hits + 1) / 2
    areas = wins[is_mixed] / (hits * misses)[is_mixed]
    sums = np.bincount(log.queries[log.starts_request][is_mixed], areas, len(log.rows))
    counts = _mixed_requests(log)
    return sums / np.where(counts > 0, counts, np.nan)


def _outcomes(log: Impressions) -> tuple[Ints, Floats, Floats, Mask]:
    """Return each row's request, and each request's rows with and without a reward, and if both."""
    requests = np.cumsum(log.starts_request) - 1
    hits = np.bincount(requests, log.rewards > 0).astype(np.float64)
    misses = np.bincount(requests) - hits
    return requests, hits, misses, hits * misses > 0


def _mixed_requests(log: Impressions) -> Floats:
    """Count each query's requests that have an AUC."""
    counts = np.bincount(log.queries[log.starts_request], _outcomes(log)[3], len(log.rows))
    return counts.astype(np.float64)
