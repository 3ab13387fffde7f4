"""Intervals for a share, which keep their width where every case fell on one side."""

from statistics import NormalDist

Interval = tuple[float, float]
Z = NormalDist().inv_cdf(0.975)


def wilson(share: float, size: float) -> Interval:
    """The 95% score interval (Wilson 1927)."""
    weight = Z * Z / size
    centre = (share + weight / 2) / (1 + weight)
    half = (weight * share * (1 - share) + weight * weight / 4) ** 0.5 / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def wilson_by_variance(share: float, variance: float, size: int) -> Interval:
    """At the number of coin flips that would vary as much, or at `size` where nothing varied."""
    is_spread = variance > 1e-15 and 0 < share < 1
    return wilson(share, share * (1 - share) / variance if is_spread else size)
