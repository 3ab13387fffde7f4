"""What a system's lists would have earned on the requests of a log of impressions.

A list fills the positions that each logged request had. docs/impressions.md has the methods.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from recoeval.measures.click_model import FOLDS, ClickLog, Placements, Prediction, ratio, sums_by
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, is_first, spans
from recoeval.model.errors import InputError
from recoeval.model.impressions import Impressions
from recoeval.model.records.report import Uncertainty
from recoeval.stats.differences import Paired, Variance

NAMES = ("expected_clicks@k", "ips", "snips", "effective_sample_size")
MEANINGS = {
    "expected_clicks": "the clicks, or the reward, that {top} would earn on a request",
    "ips": "the logged reward where the list agrees with the log, divided by its propensity",
    "snips": "the inverse propensity estimate, divided by the mean of its weights",
    "effective_sample_size": "how many rows of equal weight the propensity estimates are worth",
}
COUNTS = ("effective_sample_size",)

# With fewer clicks than this, chance alone moves an estimate by a fifth.
_FEWEST_CLICKS = 100
_UNIDENTIFIED = (
    "the log does not show the same item for the same query at the positions that these lists "
    "need, so the effect of a position cannot be told from that of an item. Swap neighbours at "
    "random on 1% of requests, log propensities, or give a known curve as case.position_bias"
)

_click_log = lru_cache(maxsize=1)(ClickLog.of)


def find(name: str, options: MeasureOptions) -> Measure | None:
    name, needs = name.lower(), frozenset({"impressions", "positions"})
    if found := re.fullmatch(r"expected_clicks(?:@([1-9]\d*))?", name):
        k = int(found[1]) if found[1] else None
        return Measure(name, partial(_expected_clicks, name, k), {"version": 1}, needs, cutoff=k)
    compute = {"ips": _ips, "snips": _snips, "effective_sample_size": _sample_size}.get(name)
    if compute is None:
        return None
    return Measure(name, compute, {"version": 1}, needs | {"propensities"}, gated=False)


@dataclass(frozen=True, eq=False)
class _Replay:
    """A system's lists, laid over the logged requests. Logged lists are those of each request."""

    log: ClickLog
    lists: Ragged
    is_logged: bool
    depth: int | None

    @classmethod
    def of(cls, scoring: Scoring, k: int | None = None) -> "_Replay":
        case, run = scoring.case, scoring.run
        rows = case.judgments.impressions
        assert rows is not None
        if rows.rewards.min() < 0:
            cause = "the log has negative rewards, and a position's effect is a factor"
            raise InputError(cause, "case.columns.reward", "name a column of 0 and above")
        log, depth = _click_log(rows, len(case.item_ids)), k or case.request.limit
        return cls(log, run.lists.head(depth), run.is_logged, depth)

    @property
    def rows(self) -> Impressions:
        return self.log.rows

    @cached_property
    def filled(self) -> Mask:
        """The logged rows at whose position the list has an item."""
        positions = self.rows.positions
        assert positions is not None
        if self.is_logged:
            return positions < (self.depth or np.inf)
        return positions < self.lists.lengths.astype(np.int32)[self.rows.queries]

    @cached_property
    def entries(self) -> Ints:
        """For each filled row, the entry of the lists that takes its place."""
        assert self.rows.positions is not None
        return self.lists.offsets[self.rows.queries[self.filled]] + self.rows.positions[self.filled]

    @cached_property
    def placements(self) -> Placements:
        if self.is_logged:
            return self.log.placements(self.log.cells(self.filled))
        lists, queries = self.lists, self.lists.owners()
        requests = np.bincount(self.entries, minlength=len(queries)).astype(np.float64)
        positions = spans(np.zeros(len(lists), np.int64), lists.lengths)
        # An item earns nothing by being listed again.
        return Placements(
            queries, lists.codes, positions, requests * is_first(queries, lists.codes)
        )

    @cached_property
    def weights(self) -> Floats:
        """For each filled row, 1 over its propensity where the list has the same item, or 0."""
        if self.is_logged:
            return np.ones(int(self.filled.sum()))
        assert self.rows.propensities is not None
        items = np.where(self.placements.requests > 0, self.lists.codes, -1)[self.entries]
        weights: Floats = items == self.rows.rows.codes[self.filled]
        return weights / self.rows.propensities[self.filled]

    @property
    def effective_sample(self) -> float:
        return float(ratio(self.weights.sum() ** 2, self.weights @ self.weights))

    def by_query(self, values: Floats) -> Floats:
        """Sum a value of each filled row."""
        return sums_by(self.rows.queries[self.filled], values, len(self.lists))

    def weighted_rewards(self) -> Floats:
        return self.by_query(self.weights * self.rows.rewards[self.filled])


def _expected_clicks(name: str, k: int | None, scoring: Scoring) -> Values:
    replay = _Replay.of(scoring, k)
    log, placed = replay.log, replay.placements
    predicted = log.model.predict(placed)
    if replay.is_logged:
        method, sums = "observed", replay.weighted_rewards()
        predicted = _without_the_model(predicted, replay)
        # Propensities below 1 show that the lists vary, whatever the curve can tell.
        chances = replay.rows.propensities
        is_varied = chances is not None and bool(chances.min() < 1)
        predicted = predicted._replace(is_identified=log.model.curve.is_identified or is_varied)
    elif replay.rows.propensities is None:
        method = "position-based model"
        sums = sums_by(placed.queries, predicted.rewards, len(replay.lists))
    else:
        method, sums = "doubly robust", _doubly_robust(replay)
        if _excess_weight(replay) > -2:
            predicted = _without_the_model(predicted, replay)
        else:
            # Some items never had a chance at their new position, and the model speaks for those.
            sample = min(predicted.effective_sample, replay.effective_sample or np.inf)
            predicted = predicted._replace(effective_sample=sample)
    values = _estimate(name, method, replay, sums, predicted)
    notes = [*values.observations, *_about_the_model(replay, name)]
    return replace(values, details={"click_model": log.description}, observations=notes)


def _doubly_robust(replay: _Replay) -> Floats:
    """Correct the model's rewards by its weighted errors. No request is predicted from itself."""
    log, placed = replay.log, replay.placements
    guesses, folds = np.zeros(len(replay.entries)), log.folds[replay.filled]
    effects = log.model.effects_at(placed.positions) * (placed.requests > 0)
    for fold in range(FOLDS):
        model = log.fitted(log.cells(log.folds != fold), log.model.curve)
        rewards = effects * model.smoothed(placed.queries, placed.items)
        guesses[folds == fold] = rewards[replay.entries[folds == fold]]
    return replay.weighted_rewards() + replay.by_query((1 - replay.weights) * guesses)


def _excess_weight(replay: _Replay) -> float:
    """By how many standard errors the weights' mean is above 1, which true propensities give."""
    excess = replay.weights - 1
    return float(ratio(excess.sum(), np.sqrt(excess @ excess)))


def _without_the_model(predicted: Prediction, replay: _Replay) -> Prediction:
    """Describe an estimate that holds whether or not the click model does."""
    flat = np.zeros_like(predicted.gradient)
    return Prediction(predicted.rewards, 0.0, 0.0, 1.0, flat, replay.effective_sample, True)


def _ips(scoring: Scoring) -> Values:
    replay = scoring.once(_Replay.of)
    return _by_propensities("ips", replay, replay.weighted_rewards())


def _snips(scoring: Scoring) -> Values:
    replay = scoring.once(_Replay.of)
    if not (total := replay.weights.sum()):
        return Values(np.full(len(replay.lists), np.nan), weights=replay.rows.request_counts)
    rewards, ones = replay.weighted_rewards(), np.ones(len(replay.weights))
    rate = rewards.sum() / total
    # Each query gets its first-order share of the ratio, so that the usual tests apply.
    errors = (rewards - rate * replay.by_query(replay.weights)) * len(ones) / total
    return _by_propensities("snips", replay, rate * replay.by_query(ones) + errors)


def _sample_size(scoring: Scoring) -> Values:
    return Values(overall=scoring.once(_Replay.of).effective_sample)


def _by_propensities(name: str, replay: _Replay, sums: Floats) -> Values:
    predicted = _without_the_model(replay.log.model.predict(replay.placements), replay)
    if _excess_weight(replay) <= -2:
        share = float(replay.weights.mean())
        most = (1 - share) * len(replay.weights) * float(replay.rows.rewards.max())
        guessed = (1 - share) * sums.sum() if name == "snips" else 0.0
        predicted = predicted._replace(evidence=share, unshown=guessed, most=most)
    values = _estimate(name, name, replay, sums, predicted)
    # The notes on the sample and the evidence would repeat those of expected_clicks.
    return replace(values, observations=values.observations[:1] if predicted.evidence < 0.9 else ())


def _estimate(name: str, method: str, replay: _Replay, sums: Floats, basis: Prediction) -> Values:
    """Turn each query's total reward into a mean over requests, with what is uncertain in it."""
    counts = replay.rows.request_counts
    requests, per_query = counts.sum(), sums / counts
    value = sums.sum() / requests
    shared = replay.log.model.curve.noise @ basis.gradient / requests
    among_queries = Paired.of((per_query - value) * counts / counts.mean()).cautious
    margin = among_queries.plus(Variance(float(shared @ shared), np.inf)).margin(0.975)
    low = value - basis.unshown / requests
    high = low + basis.most / requests
    doubt = ". Also, ".join(_doubts(replay, basis, method)) or None
    uncertainty = Uncertainty(
        method,
        None if len(counts) < 2 else (_short(value - margin), _short(value + margin)),
        _short(basis.evidence),
        (_short(low), _short(high)) if basis.most else None,
        _short(basis.effective_sample),
        tuple(map(_short, shared)) if shared.any() else (),
        doubt,
    )
    notes = [f"{name} cannot be relied on: {doubt}."] if doubt else []
    if basis.most:
        notes.append(
            f"The log has evidence for {basis.evidence:.1%} of the lists, weighted by position. "
            f"Items that it never showed for their query leave {name} between {low:.4f} and "
            f"{high:.4f}; the value takes them to be average."
        )
    return Values(per_query, weights=counts, observations=notes, uncertainty=uncertainty)


def _doubts(replay: _Replay, basis: Prediction, method: str) -> Iterator[str]:
    rows = replay.rows
    if not basis.is_identified:
        yield _UNIDENTIFIED
    clicks = basis.effective_sample * rows.rewards.mean() / replay.log.unit
    if clicks < _FEWEST_CLICKS:
        yield (
            f"the effective sample is {basis.effective_sample:,.1f} rows, worth about "
            f"{clicks:.1f} clicks, and {_FEWEST_CLICKS} are needed. Log more requests, or show "
            "lists like these on a share of them"
        )
    if rows.propensities is not None and _excess_weight(replay) > 4 and replay.weights.mean() > 1.1:
        yield (
            f"the inverse propensities average {replay.weights.mean():.2f} and not 1. Log the "
            "chance that each item stood at its position, or set case.columns.propensity=none"
        )
    if method in ("ips", "snips") and basis.evidence < 0.9:
        yield (
            f"only about {basis.evidence:.0%} of the lists' items had a chance at their position. "
            "Shuffle whole lists on a share of requests, or use expected_clicks"
        )
    if len(rows.rows) < 2:
        yield "all requests have one query, so nothing can be tested. Log a user or a context"


def _about_the_model(replay: _Replay, name: str) -> Iterator[str]:
    if not replay.is_logged and replay.lists.lengths.max() > (size := replay.log.size):
        assert replay.rows.positions is not None
        if replay.rows.positions.max() < size:
            yield f"The log has {size} positions, so {name} counts nothing below them."
    for arm, own in replay.log.description.get("arms", {}).items():
        estimate = "cannot estimate it, as they do not identify the effect of a position"
        if own["estimated"] is not None:
            estimate = f"estimate {own['estimated']:.4f}, with evidence for {own['evidence']:.0%}"
        yield f"Arm {arm} earned {own['earned']:.4f} on a request; the other arms' rows {estimate}."


def _short(value: float) -> float:
    return round(float(value), 8) + 0.0
