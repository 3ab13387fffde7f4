"""The mean difference between two systems on the same queries, and its noise.

The noise has two sources. Queries vary, and related ones vary together in clusters. A system that
draws random numbers also varies from run to run, on all queries at once.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.canonical import DECIMALS
from recoeval.stats.means import mean_over_runs

POWER = 0.8


class Variance(NamedTuple):
    """Of the mean difference, with the degrees of freedom of its estimate."""

    value: float = 0.0
    freedom: float = 1.0

    @property
    def error(self) -> float:
        return math.sqrt(self.value)

    def plus(self, other: "Variance") -> "Variance":
        """Satterthwaite's (1946) approximation."""
        if not other.value or not self.value:
            return other if other.value else self
        total = self.value + other.value
        shares = sum((part.value / total) ** 2 / part.freedom for part in (self, other))
        return Variance(total, 1 / shares)

    def margin(self, probability: float) -> float:
        """The distance from the mean within which that share of a one-sided interval lies."""
        if not self.value:
            return 0.0
        return _t_quantile(self.freedom, probability) * self.error


@lru_cache(maxsize=1024)
def _t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


@dataclass(frozen=True)
class Paired:
    """`units` are the clusters, or the queries where there are none.

    `variance` gives the interval, and `cautious` the test. They differ only where clusters differ
    in size, which makes the usual estimate too small. `among_runs` is the part of both that more
    queries would not reduce.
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
        """From a row of values for each run of a side. Both sides measured every query."""
        if weights is not None and weights.sum() > 0:
            before, after = (side * weights / weights.mean() for side in (before, after))
        differences = mean_over_runs(after) - mean_over_runs(before)
        if len(before) == len(after) == 1:
            return cls.of(differences, clusters)
        differences = differences.round(DECIMALS)
        return cls._with(differences, clusters, _among_runs(before, after, clusters))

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

    @property
    def is_testable(self) -> bool:
        return self.units >= 2

    @property
    def least_p(self) -> float:
        return math.ldexp(1, -self.changed_units)

    def p_value(self, sign: int) -> float:
        """One-sided, for a mean of this sign: a paired t-test with a floor.

        n changed units all move one way by chance once in 2**n times, so no p is below that.
        Without the floor, three equal drops would have no variance and p = 0.
        """
        floor = self.least_p
        if not self.is_testable or not self.changed_units:
            return 1.0
        if not self.cautious.value:
            return floor if sign * self.mean > 0 else 1.0
        from scipy.special import stdtr

        t = -sign * self.mean / self.cautious.error
        return max(float(stdtr(self.cautious.freedom, t)), floor)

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
        return self.cautious.margin(1 - alpha) + self.cautious.margin(POWER)

    def size_to_show(self, gap: float, alpha: float) -> int | None:
        """About how many such queries would show a gap of this size four times in five.

        None where the variation among runs alone hides it.
        """
        from scipy.special import ndtri

        allowed = (gap / float(ndtri(1 - alpha) + ndtri(POWER))) ** 2 - self.among_runs
        if allowed <= 0:
            return None
        needed = self.size * (self.cautious.value - self.among_runs) / allowed
        return max(self.size + 1, math.ceil(needed))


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
    """A side that ran once is taken to vary as the other does."""
    if min(len(before), len(after)) == 1:
        runs = max(before, after, key=len)
        return Variance(_run_effect(runs, clusters) * (1 + 1 / len(runs)), len(runs) - 1)
    old, new = (Variance(_run_effect(s, clusters) / len(s), len(s) - 1) for s in (before, after))
    return old.plus(new)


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
