"""Tests and intervals for the difference between two systems' means, and Holm's correction.

The noise has two sources. Queries vary, and related ones vary together in clusters. A system that
draws random numbers also varies from run to run, on all queries at once. NaN stands for a value
that was not measured.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from recoeval.model.arrays import Floats, Ints
from recoeval.model.hashing import DECIMALS

_POWER = 0.8
# A side with this many runs shows how much it varies.
ENOUGH_RUNS = 5
# Beyond this ratio of variances, the later system is the more erratic one.
_MORE_ERRATIC = 10


class Variance(NamedTuple):
    """The variance of a mean difference, with the degrees of freedom of its estimate."""

    value: float = 0.0
    freedom: float = 1.0

    @property
    def error(self) -> float:
        return math.sqrt(self.value)

    def plus(self, other: "Variance") -> "Variance":
        """Add an independent variance, with Satterthwaite's (1946) degrees of freedom."""
        if not other.value or not self.value:
            return other if other.value else self
        total = self.value + other.value
        shares = sum((part.value / total) ** 2 / part.freedom for part in (self, other))
        return Variance(total, 1 / shares)

    def margin(self, probability: float) -> float:
        """The distance from the mean to a one-sided confidence bound at this probability."""
        if not self.value:
            return 0.0
        return _t_quantile(self.freedom, probability) * self.error

    def p_value(self, distance: float) -> float:
        """The chance that noise moves a mean this far or further, in one direction."""
        if not self.value:
            return 0.0 if distance > 0 else 1.0
        from scipy.special import stdtr

        return float(stdtr(self.freedom, -distance / self.error))


@dataclass(frozen=True)
class Paired:
    """The mean difference between two systems on the same queries, and its noise.

    `units` counts the clusters, or the queries where there are none. `variance` gives the interval,
    and `cautious` the test. They differ only where clusters differ in size, which makes the usual
    estimate too small. `among_runs` is the part of both that more queries would not reduce.
    `rerun` is the variance of the mean if both sides were run again on these very queries, and None
    unless the runs of a side differ.
    """

    size: int
    mean: float
    rises: int
    falls: int
    units: int
    changed_units: int
    variance: Variance
    cautious: Variance
    among_runs: float = 0.0
    rerun: Variance | None = None

    @classmethod
    def of(cls, differences: Floats, clusters: Ints | None = None) -> Self:
        return cls._with(differences, clusters, Variance())

    @classmethod
    def between(
        cls,
        before: Floats,
        after: Floats,
        weights: Floats | None = None,
        clusters: Ints | None = None,
    ) -> Self:
        """Compare two sides that have a row of values for each run, and measured every query."""
        if weights is not None and weights.sum() > 0:
            before, after = (side * weights / weights.mean() for side in (before, after))
        differences = mean_over_runs(after) - mean_over_runs(before)
        if len(before) == len(after) == 1:
            return cls.of(differences, clusters)
        differences = differences.round(DECIMALS)
        paired = cls._with(differences, clusters, _among_runs(before, after, clusters))
        by_query, rerun = _when_run_again(before, after)
        # Hits and misses that came out lucky look less noisy than the repeats show them to be.
        cautious = paired.cautious._replace(value=max(paired.cautious.value, by_query))
        return replace(paired, cautious=cautious, rerun=rerun)

    @classmethod
    def _with(cls, differences: Floats, clusters: Ints | None, runs: Variance) -> Self:
        size = len(differences)
        rises, falls = (int(np.count_nonzero(side)) for side in (differences > 0, differences < 0))
        sums, counts = _by_cluster(differences, clusters)
        if not rises and not falls:
            return cls(size, 0.0, 0, 0, len(sums), 0, Variance(), Variance())
        changed = int(np.count_nonzero(sums.round(DECIMALS)))
        usual, cautious = (part.plus(runs) for part in _among_queries(sums, counts))
        mean = float(differences.mean())
        return cls(size, mean, rises, falls, len(sums), changed, usual, cautious, runs.value)

    def widened(self, variance: float) -> Self:
        """Add an error that all queries share, such as that of a fitted model."""
        shared = Variance(variance, math.inf)
        return replace(
            self,
            variance=self.variance.plus(shared),
            cautious=self.cautious.plus(shared),
            among_runs=self.among_runs + variance,
        )

    @property
    def is_testable(self) -> bool:
        return self.units >= 2

    @property
    def least_p(self) -> float:
        return math.ldexp(1, -self.changed_units)

    def p_value(self, sign: int) -> float:
        """The one-sided p for a mean of this sign, from a paired t-test with a floor.

        n changed units all move one way by chance once in 2**n times, so no p is below that.
        Without the floor, three equal drops would have no variance and p = 0.
        """
        if not self.is_testable or not self.changed_units:
            return 1.0
        return max(self.cautious.p_value(sign * self.mean), self.least_p)

    def interval(self, alpha: float) -> tuple[float, float] | None:
        if not self.is_testable:
            return None
        margin = self.variance.margin(1 - alpha / 2)
        return self.mean - margin, self.mean + margin

    def possible_drop(self, sign: int, alpha: float) -> float | None:
        """The largest drop that a one-sided interval leaves open. `sign` is that of a gain."""
        return self.cautious.margin(1 - alpha) - sign * self.mean if self.is_testable else None

    def detectable(self, alpha: float) -> float | None:
        """The smallest change found four times in five at this noise; None if it cannot be told."""
        if not self.cautious.value or math.ldexp(1, -self.units) > alpha:
            return None
        return self.cautious.margin(1 - alpha) + self.cautious.margin(_POWER)

    def size_to_show(self, gap: float, alpha: float) -> int | None:
        """About how many such queries would show a gap of this size four times in five.

        None where the variation among runs alone hides it.
        """
        from scipy.special import ndtri

        allowed = (gap / float(ndtri(1 - alpha) + ndtri(_POWER))) ** 2 - self.among_runs
        if allowed <= 0:
            return None
        needed = self.size * (self.cautious.value - self.among_runs) / allowed
        return max(self.size + 1, math.ceil(needed))


class Sample(NamedTuple):
    """The size, mean and variance (with Bessel's correction) of one side's values."""

    size: int
    mean: float
    variance: float

    @classmethod
    def of(cls, values: Floats) -> "Sample":
        """Summarise the values that are not NaN."""
        measured = values[~np.isnan(values)]
        if not len(measured):
            return cls(0, 0.0, 0.0)
        variance = float(measured.var(ddof=1)) if np.ptp(measured) else 0.0
        return cls(
            len(measured), round(float(measured.mean()), DECIMALS), float(f"{variance:.12g}")
        )


class Clustering(NamedTuple):
    """By how much clusters widen the variance of a mean, and how many there are for each query."""

    inflation: float = 1.0
    share: float = 1.0

    @classmethod
    def of(cls, values: Floats, clusters: Ints | None) -> "Clustering":
        measured = ~np.isnan(values)
        if clusters is None or not Sample.of(values).variance:
            return cls()
        grouped, apart = (
            Paired.of(values[measured], clusters[measured]),
            Paired.of(values[measured]),
        )
        units = grouped.cautious.freedom + 1 if grouped.is_testable else 1
        return cls(max(1.0, grouped.cautious.value / apart.cautious.value), units / apart.size)


@dataclass(frozen=True)
class Unpaired(Paired):
    """The difference between two samples that share no query, by Welch's (1947) test.

    `size` is that of the later sample, and `units` that of the smaller.
    """

    floor: float = 0.0

    @classmethod
    def between_samples(cls, before: Sample, after: Sample, clustering: Clustering) -> Self:
        """Compare two samples.

        A baseline stores no clusters, so both samples are taken to cluster as the later one does.
        """
        old, new = (round(side.size * clustering.share) for side in (before, after))
        mean, variance = round(after.mean - before.mean, DECIMALS), Variance()
        if min(old, new) >= 2:
            parts = [
                Variance(clustering.inflation * side.variance / side.size, units - 1)
                for side, units in ((before, old), (after, new))
            ]
            variance = parts[0].plus(parts[1])
            if _hides_rare_values(before, after):
                pooled = clustering.inflation * _pooled_variance(before, after)
                variance = variance._replace(value=max(variance.value, pooled))
        # One of all the ways to deal the values to two sides is the most extreme.
        ways = math.lgamma(old + new + 1) - math.lgamma(old + 1) - math.lgamma(new + 1)
        changed = min(old, new) if mean or variance.value else 0
        spreads = variance, variance
        return cls(after.size, mean, 0, 0, min(old, new), changed, *spreads, floor=math.exp(-ways))

    @property
    def least_p(self) -> float:
        return self.floor


def exact_p(differences: Floats, clusters: Ints | None, sign: int) -> float:
    """The one-sided p of Fisher's permutation test, over all ways to flip the signs of a few units.

    Each half's sums are listed on their own, so n units take 2**(n/2) steps.
    """
    sums = sign * _by_cluster(differences, clusters)[0]
    first, second = (
        np.sort(((np.arange(1 << len(half))[:, None] >> np.arange(len(half))) & 1) @ half)
        for half in np.array_split(sums, 2)
    )
    # A flip is at least as extreme where the flipped units add up to nothing or less.
    extreme = np.searchsorted(second, 1e-9 - first, side="right").sum()
    return math.ldexp(float(extreme), -len(sums))


def p_of_a_rise(before: tuple[int, int], after: tuple[int, int]) -> float:
    """Fisher's exact test, one-sided, for two shares that are each a count and a total."""
    from scipy.stats import hypergeom

    (old, old_total), (new, new_total) = before, after
    return float(hypergeom.sf(new - 1, old_total + new_total, old + new, new_total))


def share_of(
    part: Floats, whole: Floats, clusters: Ints | None, alpha: float
) -> tuple[float, tuple[float, float] | None]:
    """The share of one mean difference that another makes up, from their values for each query.

    The interval is the delta method's for a ratio of means.
    """
    share = float(part.mean() / whole.mean())
    residuals: Floats = np.round((part - share * whole) / whole.mean(), DECIMALS)
    bounds = Paired.of(residuals, clusters).interval(alpha)
    return share, None if bounds is None else (share + bounds[0], share + bounds[1])


def holm(p_values: Sequence[float], weights: Sequence[float] | None = None) -> list[float]:
    """Holm's (1979) step-down correction. A test's weight is its share of alpha."""
    weights = [1.0] * len(p_values) if weights is None else weights
    order = sorted(range(len(p_values)), key=lambda index: p_values[index] / weights[index])
    corrected = [1.0] * len(p_values)
    highest, remaining = 0.0, sum(weights)
    for index in order:
        factor = max(1.0, remaining / weights[index])
        highest = max(highest, min(1.0, factor * p_values[index]))
        corrected[index] = highest
        remaining -= weights[index]
    return corrected


def halves(is_first: Sequence[bool]) -> list[float]:
    """Weights that give each of two groups of tests half of alpha, or all of it to a lone group."""
    sizes = {group: sum(flag == group for flag in is_first) for group in set(is_first)}
    return [1 / len(sizes) / sizes[flag] for flag in is_first]


def differ(runs: Floats) -> bool:
    """Whether any row of values differs from the first."""
    return any(not np.array_equal(runs[0], own, equal_nan=True) for own in runs[1:])


def mean_over_runs(values: Floats) -> Floats:
    """Each query's mean, from a row of values for each run."""
    if len(values) == 1:
        first: Floats = values[0]
        return first
    if not np.isnan(plain := values.sum(axis=0)).any():
        complete: Floats = plain / len(values)
        return complete
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    means: Floats = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    return means


@lru_cache(maxsize=1024)
def _t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def _by_cluster(values: Floats, clusters: Ints | None) -> tuple[Floats, Floats]:
    """Each cluster's sum and size."""
    if clusters is None:
        return values, np.ones(len(values))
    counts = np.bincount(clusters).astype(np.float64)
    sums = np.bincount(clusters, values).astype(np.float64)
    return sums[counts > 0], counts[counts > 0]


def _among_queries(sums: Floats, counts: Floats) -> tuple[Variance, Variance]:
    """The usual cluster-robust estimate (CR1), and a cautious one.

    The cautious one corrects each cluster for its pull on the mean (CR2; Bell and McCaffrey, 2002)
    and counts clusters by their effective number (Kish, 1965). With clusters of one size the two
    agree, and with clusters of one query they give the paired t-test.
    """
    units, size = len(sums), counts.sum()
    if units < 2:
        return Variance(), Variance()
    shares = counts / size
    squares = ((sums - shares * sums.sum()) / size) ** 2
    usual = Variance(float(squares.sum()) * units / (units - 1), units - 1)
    if counts.min() == counts.max():
        return usual, usual
    effective = 1 / float((shares**2).sum())
    return usual, Variance(float((squares / (1 - shares)).sum()), max(1.0, effective - 1))


def _among_runs(before: Floats, after: Floats, clusters: Ints | None) -> Variance:
    """The variance that runs add. A side that ran once is taken to vary as the other does."""
    if min(len(before), len(after)) == 1:
        runs = max(before, after, key=len)
        return Variance(_run_effect(runs, clusters) * (1 + 1 / len(runs)), len(runs) - 1)
    old, new = (Variance(_run_effect(s, clusters) / len(s), len(s) - 1) for s in (before, after))
    return old.plus(new)


def _when_run_again(before: Floats, after: Floats) -> tuple[float, Variance | None]:
    """The mean difference's variance on fixed queries: from each query's own noise, and in all.

    An unchanged system varies alike on both sides, so they are pooled. One that has become erratic
    is held to the earlier side's variation, or its own failures would excuse it.
    """
    sides = []
    for runs in (before, after):
        deviations = np.nan_to_num(runs - mean_over_runs(runs)).round(DECIMALS)
        by_query = float((deviations**2).sum()) / max(1, runs.shape[1]) ** 2
        of_means = float((deviations.mean(axis=1) ** 2).sum()) if by_query else 0.0
        sides.append(np.array([by_query, max(by_query, of_means), len(runs) - 1]))
    old, new = sides
    if not (old[0] or new[0]):
        return 0.0, None
    is_erratic = len(before) >= ENOUGH_RUNS and new[1] * old[2] > _MORE_ERRATIC * old[1] * new[2]
    by_query, total, freedom = (old if is_erratic else old + new).tolist()
    scale = (1 / len(before) + 1 / len(after)) / freedom
    return by_query * scale, Variance(total * scale, freedom)


def _run_effect(runs: Floats, clusters: Ints | None) -> float:
    """The variance of a run's mean, less the part that the queries' own noise already counts."""
    if not runs.shape[1]:
        return 0.0
    deviations = np.nan_to_num(runs - mean_over_runs(runs)).round(DECIMALS)
    if clusters is None and runs.shape[1] > 1:
        own_noise = float(deviations.var(axis=1, ddof=1).sum()) / runs.shape[1]
    else:
        own_noise = sum(_among_queries(*_by_cluster(own, clusters))[0].value for own in deviations)
    return max(0.0, (float((deviations.mean(axis=1) ** 2).sum()) - own_noise) / (len(runs) - 1))


def _hides_rare_values(before: Sample, after: Sample) -> bool:
    """Whether a side is constant, or is much the smaller and holds only hits and misses.

    Welch's test then takes a lucky lack of misses for a lack of noise.
    """
    small, large = sorted((before, after))
    is_binary = small.variance >= small.mean * (1 - small.mean) > 0
    return not (small.variance and large.variance) or (is_binary and large.size >= 2 * small.size)


def _pooled_variance(before: Sample, after: Sample) -> float:
    """The variance of the difference between the means, as in Student's test."""
    squares = sum((side.size - 1) * side.variance for side in (before, after))
    return squares / (before.size + after.size - 2) * (1 / before.size + 1 / after.size)
