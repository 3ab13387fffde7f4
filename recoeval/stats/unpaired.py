"""The difference between the means of two samples that share no query, and its noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.canonical import DECIMALS
from recoeval.stats.paired import Paired, Variance


class Sample(NamedTuple):
    """`variance` is that among its values, with Bessel's correction."""

    size: int
    mean: float
    variance: float

    @classmethod
    def of(cls, values: Floats) -> "Sample":
        """Of the values that are not NaN."""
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
    """Welch's (1947) test. `size` is that of the later sample, and `units` that of the smaller."""

    floor: float = 0.0

    @classmethod
    def between_samples(cls, before: Sample, after: Sample, clustering: Clustering) -> Self:
        """A baseline stores no clusters, so both samples are taken to cluster as the later does."""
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


def _hides_rare_values(before: Sample, after: Sample) -> bool:
    """A side has equal values, or is much the smaller and holds hits and misses alone.

    Welch's test then takes a lucky lack of misses for a lack of noise.
    """
    small, large = sorted((before, after))
    is_binary = small.variance >= small.mean * (1 - small.mean) > 0
    return not (small.variance and large.variance) or (is_binary and large.size >= 2 * small.size)


def _pooled_variance(before: Sample, after: Sample) -> float:
    """Of the difference between the means, as in Student's test."""
    squares = sum((side.size - 1) * side.variance for side in (before, after))
    return squares / (before.size + after.size - 2) * (1 / before.size + 1 / after.size)


def p_of_a_rise(before: tuple[int, int], after: tuple[int, int]) -> float:
    """Fisher's exact test, one-sided, for two shares that are each a count and a total."""
    from scipy.stats import hypergeom

    (old, old_total), (new, new_total) = before, after
    return float(hypergeom.sf(new - 1, old_total + new_total, old + new, new_total))
