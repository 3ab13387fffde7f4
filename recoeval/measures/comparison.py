"""Compares two systems overall and on each slice: paired on the same queries, or unpaired."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Protocol, Self

import numpy as np

from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.hashing import DECIMALS, canonical
from recoeval.model.records.report import Change, Churn, Comparison, QueryChange, Uncertainty
from recoeval.model.records.results import IdRows, Questions, Results
from recoeval.stats.differences import (
    ENOUGH_RUNS,
    Clustering,
    Paired,
    Sample,
    Unpaired,
    differ,
    exact_p,
    halves,
    holm,
    mean_over_runs,
)

# From this size on, a slice has the t-test. The gate gives a smaller one an exact test.
MIN_SLICE = 20
WORST_QUERIES = 10
_LARGEST_LOG = 20

# A measure, and a slice or None for all queries.
_Key = tuple[str, str | None]
_SliceSamples = Mapping[str, Mapping[str, tuple[int, float, float]]]


@dataclass(frozen=True, eq=False)
class Side:
    """One system's means and per-query values. `items` is None where lists cannot be compared."""

    means: Mapping[str, float | None]
    values: Mapping[str, Floats]
    items: IdRows | None = None
    replicates: Mapping[str, Floats] = field(default_factory=dict)
    uncertainty: Mapping[str, Uncertainty] = field(default_factory=dict)

    @classmethod
    def of(cls, results: Results) -> Self:
        own, system = results.responses, results.report.system
        return cls(system.measures, own.values, own.items, own.replicates, system.uncertainty)

    def runs(self, name: str) -> Floats:
        """A row of values for each run."""
        return self.replicates[name] if name in self.replicates else self.values[name][None]

    def mean(self, name: str, weights: Floats | None) -> float | None:
        if name not in self.replicates:
            return self.means.get(name)
        mean: float | None = canonical(mean_of(mean_over_runs(self.replicates[name]), weights))
        return mean


@dataclass(frozen=True, eq=False)
class Pair:
    """One measure's values on the `rows` that both sides measured, with a row for each run."""

    rows: Ints
    before: Floats
    after: Floats
    weights: Floats | None
    clusters: Ints | None
    # What a fitted curve adds to the mean difference. A slice is given that of the whole.
    curve_variance: float = 0.0

    @classmethod
    def of(cls, before: Side, after: Side, name: str, questions: Questions) -> "Pair":
        rows, weights = np.arange(len(questions.ids)), questions.weights.get(name)
        estimates = (side.uncertainty.get(name) for side in (before, after))
        errors = zip_longest(*(own.curve_error if own else () for own in estimates), fillvalue=0)
        shared = sum((new - old) ** 2 for old, new in errors)
        pair = cls(rows, before.runs(name), after.runs(name), weights, questions.clusters, shared)
        return pair._at(np.flatnonzero(~np.isnan(pair.differences)))

    def on(self, rows: Ints) -> "Pair":
        """Restrict the pair to `rows`, which are in ascending order."""
        at = np.searchsorted(self.rows, rows)
        at = at[at < len(self.rows)]
        return self._at(at[self.rows[at] == rows[: len(at)]])

    def _at(self, positions: Ints) -> "Pair":
        if len(positions) == len(self.rows):
            return self
        weights = None if self.weights is None else self.weights[positions]
        clusters = None if self.clusters is None else self.clusters[positions]
        sides = self.before[:, positions], self.after[:, positions]
        return Pair(self.rows[positions], *sides, weights, clusters, self.curve_variance)

    @cached_property
    def differences(self) -> Floats:
        return mean_over_runs(self.after) - mean_over_runs(self.before)

    @cached_property
    def paired(self) -> Paired:
        paired = Paired.between(self.before, self.after, self.weights, self.clusters)
        return paired.widened(self.curve_variance)

    def means(self) -> tuple[float | None, float | None]:
        old, new = (mean_of(mean_over_runs(s), self.weights) for s in (self.before, self.after))
        return old, new

    def identity(self, sign: int) -> Hashable:
        """Return a key that equivalent tests share, such as recall and precision with one item."""
        paired, gains = self.paired, sign * self.differences
        t = sign * paired.mean / paired.cautious.error if paired.cautious.value > 1e-24 else 0
        moved = (hash(self.rows[side].tobytes()) for side in (gains > 0, gains < 0))
        return paired.size, *moved, round(t, 6)


class _Testable(Protocol):
    @property
    def paired(self) -> Paired: ...

    def identity(self, sign: int) -> Hashable: ...


@dataclass(frozen=True, eq=False)
class _Test:
    """One hypothesis test. Those that `leads` marks share the first half of alpha."""

    change: Change
    pair: _Testable
    sign: int
    leads: bool
    is_exact: bool = False

    def in_its_unit(self, drop: float | None) -> float | None:
        """Convert a drop back, where the test is of logarithms."""
        if drop is None or self.change.ratio is None:
            return drop
        return math.expm1(min(drop, _LARGEST_LOG)) * (self.change.before or 0)

    def p_value(self, way: int) -> float:
        paired = self.pair.paired
        p = paired.p_value(way * self.sign)
        if not self.is_exact:
            return p
        assert isinstance(self.pair, Pair)
        exact = exact_p(self.pair.differences, self.pair.clusters, way * self.sign)
        # Flipping signs does not see what moves all queries of a run at once.
        return exact if paired.rerun is None else max(exact, p)


@dataclass(frozen=True)
class _Samples:
    """One measure's values on two different sets of queries."""

    before: Sample
    after: Sample
    paired: Unpaired

    @classmethod
    def of(cls, before: Sample, values: Floats, clusters: Ints | None) -> "_Samples":
        after, clustering = Sample.of(values), Clustering.of(values, clusters)
        return cls(before, after, Unpaired.between_samples(before, after, clustering))

    def identity(self, sign: int) -> Hashable:
        return self.before, self.after, sign

    def described(self, change: Change, alpha: float) -> Change:
        old, new, interval = self.before.size, self.after.size, self.paired.interval(alpha)
        return replace(change, queries=new, queries_before=old, interval=interval)


def compare_sides(
    before: Side,
    after: Side,
    questions: Questions,
    signs: Mapping[str, int],
    tested: Sequence[str],
    alpha: float,
    primary: str | None = None,
    *,
    smallest: int = MIN_SLICE,
    unclustered: Collection[str] = (),
    unsliced: Collection[str] = (),
    recorded: Collection[str] = (),
) -> Comparison:
    """Compare the measures in `signs` (+1 where higher is better), and test those in `tested`.

    A slice from `smallest` queries up is tested, one under MIN_SLICE only if enough of it moved.
    In the `unclustered` slices, each query counts on its own. The `recorded` measures are those
    that traces bring: latency, cost and feedback. The `unsliced` ones have no slices.
    """
    measures: dict[str, Change] = {}
    tests: dict[_Key, _Test] = {}
    large = {label: rows for label, rows in questions.slices.items() if len(rows) >= smallest}
    for name, sign in signs.items():
        old, new = (side.mean(name, questions.weights.get(name)) for side in (before, after))
        measures[name] = change_of(old, new)
        if old is None or new is None or name not in before.values or name not in after.values:
            continue
        pair = Pair.of(before, after, name, questions)
        measures[name] = _with_spread(measures[name], pair, sign, alpha)
        if name not in tested:
            continue
        tests[name, None] = _Test(measures[name], pair, sign, primary in (None, name))
        if name in recorded and differ(
            both := np.array([_values(s, name) for s in (before, after)])
        ):
            whole = tests[name, None]
            tests[name, None] = _as_recorded(whole, both[0], both[1], questions.clusters, alpha)
        if name in unsliced:
            continue
        moved = np.zeros(len(questions.ids), bool)
        moved[pair.rows] = pair.differences != 0
        for label, rows in sorted(large.items()):
            if len(rows) < MIN_SLICE and 0.5 ** int(moved[rows].sum()) > alpha:
                continue
            part = replace(pair.on(rows), clusters=None) if label in unclustered else pair.on(rows)
            if len(part.rows) >= smallest:
                change = replace(change_of(*part.means()), slice=label, measure=name)
                change = _with_spread(change, part, sign, alpha)
                tests[name, label] = _Test(change, part, sign, False, len(part.rows) < MIN_SLICE)
    tests = _without_hopeless(tests, alpha / 2)
    changes, count = _corrected(list(tests.values()), alpha)
    by_key = dict(zip(tests, changes, strict=True))
    overall = {name: test for (name, label), test in tests.items() if label is None}
    fallen = {
        name for (name, _), change in by_key.items() if change.p is not None and change.p < alpha
    }
    ranked = sorted(overall, key=lambda name: (name not in fallen, not overall[name].leads))
    return Comparison(
        measures | {name: by_key[name, None] for name in overall},
        tuple(change for change in changes if change.slice),
        count,
        alpha,
        _churn(before.items, after.items),
        worst_queries(
            before, after, questions.ids, {n: signs[n] for n in ranked if n not in recorded}
        ),
    )


def compare_samples(
    before: Side,
    after: Side,
    questions: Questions,
    signs: Mapping[str, int],
    tested: Sequence[str],
    alpha: float,
    primary: str | None,
    old_slices: _SliceSamples,
    recorded: Collection[str] = (),
    unsliced: Collection[str] = (),
) -> Comparison:
    """Compare two systems, or two days, on different queries. `questions` are those of `after`.

    A ratio of sums cannot be tested without the old weights, so its means are compared alone.
    """
    measures: dict[str, Change] = {}
    tests: dict[_Key, _Test] = {}
    clusters = questions.clusters
    for name, sign in signs.items():
        is_plain = name in before.values and name in after.values and name not in questions.weights
        old, new = (s.mean(name, None) if is_plain else s.means[name] for s in (before, after))
        measures[name] = change_of(old, new)
        if old is None or new is None or not is_plain:
            continue
        values = _values(after, name)
        whole = _Samples.of(Sample.of(_values(before, name)), values, clusters)
        measures[name] = whole.described(measures[name], alpha)
        if name not in tested:
            continue
        tests[name, None] = _Test(measures[name], whole, sign, primary in (None, name))
        if name in recorded:
            earlier = _values(before, name)
            tests[name, None] = _as_recorded(tests[name, None], earlier, values, clusters, alpha)
        for label, rows in sorted(questions.slices.items()) if name not in unsliced else ():
            stored = old_slices.get(label, {}).get(name)
            if stored is not None and np.count_nonzero(~np.isnan(values[rows])) >= MIN_SLICE:
                own = None if clusters is None else clusters[rows]
                part = _Samples.of(Sample(*stored), values[rows], own)
                change = change_of(part.before.mean, part.after.mean)
                change = part.described(replace(change, slice=label, measure=name), alpha)
                tests[name, label] = _Test(change, part, sign, False)
    changes, count = _corrected(list(tests.values()), alpha)
    overall = {name: c for (name, label), c in zip(tests, changes, strict=True) if label is None}
    slices = tuple(change for change in changes if change.slice)
    return Comparison(measures | overall, slices, count, alpha, None, ())


def _as_recorded(
    test: _Test, old: Floats, new: Floats, clusters: Ints | None, alpha: float
) -> _Test:
    """Return the overall test that suits a measure which traces record.

    Feedback is sparse, so few questions are rated on both days and it is never paired. Latencies
    and costs have long tails, which hide even a tenfold rise from a t-test, so their logarithms
    are tested.
    """
    if test.sign > 0:
        samples = _Samples.of(Sample.of(old), new, clusters)
        change = change_of(test.change.before, test.change.after)
        return replace(test, change=samples.described(change, alpha), pair=samples)
    if not (old > 0).any():
        return test
    # The offset keeps a cached reply, which cost nothing, near the others.
    offset = float(np.median(old[old > 0])) / 4
    old, new = np.log1p(old / offset), np.log1p(new / offset)
    logs: _Testable = _Samples.of(Sample.of(old), new, clusters)
    if isinstance(test.pair, Pair) and len(test.pair.rows) == min(len(old), len(new)):
        logs = replace(test.pair, before=old[None], after=new[None])
    ratio = round(math.expm1(np.nanmean(new)) / math.expm1(np.nanmean(old)), DECIMALS)
    return replace(test, change=replace(test.change, ratio=ratio), pair=logs)


def slice_samples(
    side: Side, questions: Questions
) -> dict[str, dict[str, tuple[int, float, float]]]:
    """Summarise each slice that is large enough to be tested, for a later unpaired comparison."""
    values = {name: _values(side, name) for name in side.values if name not in questions.weights}
    return {
        label: {
            name: (sample.size, sample.mean, sample.variance)
            for name in sorted(values)
            if (sample := Sample.of(values[name][rows])).size >= MIN_SLICE
        }
        for label, rows in sorted(questions.slices.items())
        if len(rows) >= MIN_SLICE
    }


def change_of(before: float | None, after: float | None) -> Change:
    difference = None if before is None or after is None else round(after - before, DECIMALS)
    return Change(before=before, after=after, difference=difference)


def _with_spread(change: Change, pair: Pair, sign: int, alpha: float) -> Change:
    paired = pair.paired
    wins, losses = (paired.rises, paired.falls)[::sign]
    return replace(
        change,
        queries=paired.size,
        clusters=None if pair.clusters is None else paired.units,
        interval=paired.interval(alpha),
        wins=wins,
        ties=paired.size - wins - losses,
        losses=losses,
    )


def _without_hopeless(tests: dict[_Key, _Test], alpha: float) -> dict[_Key, _Test]:
    """Drop the exact tests that could not be significant, so that they take no share of alpha.

    This is Tarone's (1990) correction for discrete tests.
    """
    if not any(test.is_exact for test in tests.values()):
        return tests
    least = {
        test.pair.identity(test.sign): test.pair.paired.least_p * test.is_exact
        for test in tests.values()
        if not test.leads and test.pair.paired.changed_units
    }
    ranked = [*sorted(least.values()), 1.0]
    count = next(n for n in range(1, len(ranked) + 1) if n == len(ranked) or ranked[n] > alpha / n)
    return {
        key: test
        for key, test in tests.items()
        if not test.is_exact or test.pair.paired.least_p <= alpha / count
    }


def _p_rerun(test: _Test, tests: int) -> float | None:
    """The p that the runs' own variation gives an overall change, where there are enough runs."""
    paired = test.pair.paired
    if test.change.slice or paired.rerun is None or paired.rerun.freedom < ENOUGH_RUNS - 1:
        return None
    return min(1.0, max(1, tests) * paired.rerun.p_value(abs(paired.mean)))


def _corrected(tests: Sequence[_Test], alpha: float) -> tuple[list[Change], int]:
    """Return each change with its Holm-corrected p values, and the number of distinct tests.

    A test in which nothing moved cannot raise an alarm, so it takes no share of alpha.
    """
    keys = [
        test.pair.identity(test.sign) if test.pair.paired.is_testable else None for test in tests
    ]
    distinct: dict[Hashable, _Test] = {}
    for key, test in zip(keys, tests, strict=True):
        if key is not None and (key not in distinct or test.leads):
            distinct[key] = test
    moved = {key: test for key, test in distinct.items() if test.pair.paired.changed_units}
    weights = halves([test.leads for test in moved.values()])
    worse, better = (
        holm([test.p_value(way) for test in moved.values()], weights) for way in (-1, 1)
    )
    found = dict(zip(moved, zip(worse, better, weights, strict=True), strict=True))
    changes, overall = [], sum(not test.change.slice for test in moved.values())
    for key, test in zip(keys, tests, strict=True):
        p, p_better, weight = found.get(key, (1.0, 1.0, 1.0))
        paired = test.pair.paired
        tested = replace(
            test.change,
            p=p,
            p_better=p_better,
            p_rerun=_p_rerun(test, overall),
            detectable_drop=test.in_its_unit(paired.detectable(alpha * weight)),
            possible_drop=test.in_its_unit(paired.possible_drop(test.sign, alpha)),
        )
        changes.append(test.change if key is None else tested)
    return changes, len(distinct)


def _churn(before: IdRows | None, after: IdRows | None) -> Churn | None:
    if before is None or after is None or not (before.flat or after.flat):
        return None
    changed = new_items = 0
    bounds = zip(pairwise(before.offsets.tolist()), pairwise(after.offsets.tolist()), strict=True)
    for (old_start, old_stop), (start, stop) in bounds:
        old, new = before.flat[old_start:old_stop], after.flat[start:stop]
        if old != new:
            changed += 1
            new_items += len(set(new).difference(old))
    return Churn(changed / (len(after.offsets) - 1), new_items / max(1, len(after.flat)))


def worst_first(
    before: Floats | None, after: Floats, sign: int, most: int | None = None
) -> tuple[Ints, int]:
    """Return the `most` worst rows by one measure, and how many of all rows got worse.

    A query that lost its value comes first, then the largest loss. Ties go by the worse value and
    then by row. Every view takes its order from here.
    """
    own = np.nan_to_num(sign * after, nan=np.inf).round(DECIMALS)
    gains = np.zeros(len(after))
    if before is not None:
        # Stored values are rounded, so equal losses may differ in their last digit.
        gains = np.nan_to_num(sign * (after - before)).round(DECIMALS - 2)
        gains[np.isnan(after) & ~np.isnan(before)] = -np.inf
    rows, key = np.arange(len(after)), gains if gains.any() else own
    if most is not None and most < len(rows):
        rows = np.flatnonzero(key <= np.partition(key, most)[most])
    return rows[np.lexsort((own[rows], gains[rows]))][:most], int((gains < 0).sum())


def worst_queries(
    before: Side, after: Side, query_ids: Sequence[str], signs: Mapping[str, int]
) -> tuple[QueryChange, ...]:
    """Return the queries that lost most, on the first measure of `signs` on which any did."""
    for name in (name for name in signs if name in before.values and name in after.values):
        old, new = _values(before, name), _values(after, name)
        rows, lost = worst_first(old, new, signs[name], WORST_QUERIES)
        if lost:
            found = np.column_stack([old, new, new - old])[rows[:lost]].tolist()
            pairs = zip(rows.tolist(), canonical(found), strict=False)
            return tuple(QueryChange(query_ids[row], name, *values) for row, values in pairs)
    return ()


def _values(side: Side, name: str) -> Floats:
    return mean_over_runs(side.runs(name))
