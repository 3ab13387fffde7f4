"""Paired tests. They use no random numbers, so the same input always gives the same p."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Floats

POWER = 0.8


def _t_quantile(freedom: int, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


@dataclass(frozen=True)
class Paired:
    """The mean of per-query differences, with how many rose and how many fell."""

    size: int
    mean: float
    standard_error: float
    rises: int
    falls: int

    @classmethod
    def of(cls, differences: Floats) -> "Paired":
        size = len(differences)
        rises, falls = np.count_nonzero(differences > 0), np.count_nonzero(differences < 0)
        if not rises and not falls:
            return cls(size, 0.0, 0.0, 0, 0)
        error = float(differences.std(ddof=1)) / math.sqrt(size) if size > 1 else 0.0
        return cls(size, float(differences.mean()), error, int(rises), int(falls))

    def p_value(self, sign: int) -> float:
        """One-sided, for a mean of this sign: a paired t-test with a floor.

        n changed queries all move one way by chance once in 2**n times, so no p is below that.
        Without the floor, three equal drops would have no variance and p = 0.
        """
        changed = self.rises + self.falls
        if self.size < 2 or not changed:
            return 1.0
        if self.standard_error == 0:
            return math.ldexp(1, -changed) if sign * self.mean > 0 else 1.0
        from scipy.special import stdtr

        p = float(stdtr(self.size - 1, -sign * self.mean / self.standard_error))
        return max(p, math.ldexp(1, -changed))

    def interval(self, alpha: float) -> tuple[float, float] | None:
        if self.size < 2:
            return None
        if self.standard_error == 0:
            return self.mean, self.mean
        margin = _t_quantile(self.size - 1, 1 - alpha / 2) * self.standard_error
        return self.mean - margin, self.mean + margin

    def detectable(self, alpha: float) -> float | None:
        """The smallest change found four times in five at this noise; None if it cannot be told."""
        if self.standard_error == 0 or math.ldexp(1, -self.size) > alpha:
            return None
        quantiles = _t_quantile(self.size - 1, 1 - alpha) + _t_quantile(self.size - 1, POWER)
        return quantiles * self.standard_error


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down correction."""
    corrected = [1.0] * len(p_values)
    highest = 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - place) * p_values[index]))
        corrected[index] = highest
    return corrected
