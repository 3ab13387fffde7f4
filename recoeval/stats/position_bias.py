"""Fits how much each position of a list is seen, from items that stood at several positions.

In the position-based model, an item's expected reward is its position's effect times its own
attraction for the query. The fit conditions on each query-item pair's total reward, so the
attractions drop out, and a ranker that puts good items first does not bend the curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints

# Deeper positions share the last one's effect.
MOST_POSITIONS = 200
_MOST_STEPS = 100


class Cells(NamedTuple):
    """For each query-item pair at each position: how often it was shown, and what it earned."""

    pairs: Ints
    positions: Ints
    shown: Floats
    rewards: Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """Each position's effect, with the first as 1.

    `noise` is the symmetric root of the covariance of the effects' logarithms. The log can compare
    two positions only if they have the same number in `groups`.
    """

    effects: Floats
    noise: Floats
    groups: Ints

    @classmethod
    def known(cls, effects: Sequence[float]) -> "Curve":
        size = len(effects)
        return cls(np.array(effects) / effects[0], np.zeros((size, size)), np.zeros(size, np.int64))

    @property
    def is_identified(self) -> bool:
        """Whether any two positions can be compared, or there is only one."""
        return len(self.groups) == 1 or len(set(self.groups.tolist())) < len(self.groups)


def fit_curve(cells: Cells, size: int, unit: float = 1.0) -> Curve:
    """Fit `size` positions by Newton's method. `unit` is the reward that counts as one click.

    A weak prior keeps the fit finite where clicks are few: the logarithm of the ratio of two
    neighbours has a standard deviation of 1 around that of the curve 1/position.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    tells = (np.bincount(cells.pairs) > 1) & (np.bincount(cells.pairs, cells.rewards) > 0)
    keep = tells[cells.pairs]
    pairs, positions = (np.cumsum(tells) - 1)[cells.pairs[keep]], cells.positions[keep]
    shown, rewards = cells.shown[keep], cells.rewards[keep]
    totals = np.bincount(pairs, rewards)[pairs] / unit
    earned = np.bincount(positions, rewards, size) / unit

    def products(values: Floats) -> Any:
        table = csr_array((values, (pairs, positions)), shape=(int(tells.sum()), size))
        return (table.T @ table).toarray()

    steps = np.diff(np.eye(size), axis=0)
    prior, usual = steps.T @ steps, -np.log1p(np.arange(size))
    logs = usual.copy()
    for _ in range(_MOST_STEPS):
        exposures = shown * np.exp(logs)[positions]
        shares = exposures / np.bincount(pairs, exposures)[pairs]
        expected = np.bincount(positions, totals * shares, size)
        information = (np.diag(expected) - products(np.sqrt(totals) * shares) + prior)[1:, 1:]
        step = np.linalg.solve(information, (earned - expected - prior @ (logs - usual))[1:])
        longest = np.abs(step).max(initial=0)
        logs[1:] += step / max(1.0, longest)
        if longest < 1e-10:
            break
    values, vectors = np.linalg.eigh(information)
    noise = np.zeros((size, size))
    noise[1:, 1:] = vectors / np.sqrt(values) @ vectors.T
    groups = connected_components(products(np.ones(len(pairs))), directed=False)[1]
    return Curve(np.exp(logs), noise, groups)
