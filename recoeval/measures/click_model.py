"""A position-based click model of a log of impressions, and the checks of how well it fits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask
from recoeval.model.impressions import Impressions
from recoeval.stats.position_bias import MOST_POSITIONS, Cells, Curve, fit_curve

FOLDS = 5
_MOST_ARMS = 10
_LISTED_POSITIONS = 50
# Up to this share of the lists may rest on positions that the log cannot compare.
_MOST_UNLINKED = 0.02


class Placements(NamedTuple):
    """Lists to evaluate: a query, an item and its position, and the requests that fill it."""

    queries: Ints
    items: Ints
    positions: Ints
    requests: Floats


class Prediction(NamedTuple):
    """What placements would earn, as sums over all their requests.

    rewards   For each placement. An item that was never shown has the mean attraction.
    unshown   The part of `rewards` that is such a guess, and `most` the most it could be.
    evidence  The share of the lists' exposure that falls on items that were shown.
    gradient  Of the total reward, by the logarithm of each position's effect.
    """

    rewards: Floats
    unshown: float
    most: float
    evidence: float
    gradient: Floats
    effective_sample: float
    is_identified: bool


@dataclass(frozen=True, eq=False)
class ClickLog:
    """A log with its rows grouped into cells, each a query-item pair at one position."""

    rows: Impressions
    keys: Ints
    item_count: int
    size: int
    cell_of_row: Ints
    cell_pairs: Ints
    cell_positions: Ints

    @classmethod
    def of(cls, rows: Impressions, item_count: int) -> "ClickLog":
        assert rows.positions is not None
        size = min(int(rows.positions.max()) + 1, MOST_POSITIONS)
        pairs = rows.queries.astype(np.int64) * item_count + rows.rows.codes
        cells, cell_of_row = _numbered(pairs * size + np.minimum(rows.positions, size - 1))
        keys, cell_pairs = _numbered(cells // size)
        return cls(rows, keys, item_count, size, cell_of_row, cell_pairs, cells % size)

    @cached_property
    def unit(self) -> float:
        """The reward that is as noisy as one click."""
        rewards = self.rows.rewards
        return float(rewards @ rewards / rewards.sum()) if rewards.any() else 1.0

    @cached_property
    def folds(self) -> Ints:
        """Each row's fold. A hash deals the requests, as their order may follow a pattern."""
        numbers = np.cumsum(self.rows.starts_request, dtype=np.uint32) * np.uint32(2654435761)
        return ((numbers >> 16) % FOLDS).astype(np.int8)

    @cached_property
    def model(self) -> "ClickModel":
        return self.fitted(self.cells())

    def find(self, queries: Ints, items: Ints) -> Ints:
        """Number each query-item pair, with -1 for one that the log lacks."""
        wanted = queries.astype(np.int64) * self.item_count + items
        at = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
        return np.where((self.keys[at] == wanted) & (items < self.item_count), at, -1)

    def cells(self, keep: Mask | slice = slice(None)) -> Cells:
        """Count these rows by cell."""
        cells = self.cell_of_row[keep]
        shown, rewards = np.bincount(cells).astype(float), sums_by(cells, self.rows.rewards[keep])
        at = np.flatnonzero(shown)
        return Cells(self.cell_pairs[at], self.cell_positions[at], shown[at], rewards[at])

    def fitted(self, cells: Cells, curve: Curve | None = None) -> "ClickModel":
        if curve is None and (known := self.rows.position_bias):
            curve = Curve.known(known[: self.size])
        curve = curve or fit_curve(cells, self.size, self.unit)
        sums = cells.shown * curve.effects[cells.positions], cells.rewards
        # The extra last entry is that of pair -1, which has no exposure.
        exposures, rewards = (sums_by(cells.pairs, own, len(self.keys) + 1) for own in sums)
        return ClickModel(self, cells, curve, exposures, rewards)

    def placements(self, cells: Cells) -> Placements:
        queries, items = np.divmod(self.keys[cells.pairs], self.item_count)
        return Placements(queries, items, cells.positions, cells.shown)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The curve and its checks, for the report."""
        curve, shown = self.model.curve, slice(_LISTED_POSITIONS)
        margins = np.exp(1.96 * np.linalg.norm(curve.noise, axis=1))
        is_linked = curve.groups == curve.groups[0]

        def listed(values: Floats) -> list[float | None]:
            return [v if ok else None for v, ok in zip(values.tolist(), is_linked, strict=True)]

        return {
            "is_fitted": self.rows.position_bias is None,
            "position_bias": listed(curve.effects)[shown],
            "low": listed(curve.effects / margins)[shown],
            "high": listed(curve.effects * margins)[shown],
            "held_out": self._held_out(),
            **({"arms": self._arms()} if self.rows.arms is not None else {}),
        }

    def _held_out(self) -> dict[str, Any] | None:
        """Predict a fifth of the requests from the rest: the reward of a row at each position."""
        is_held = self.folds == 0
        if is_held.all() or not is_held.any():
            return None
        model, held = self.fitted(self.cells(~is_held)), self.cells(is_held)
        predicted = model.predict(self.placements(held)).rewards
        shown = np.maximum(np.bincount(held.positions, held.shown), 1)
        return {
            "requests": int((is_held & self.rows.starts_request).sum()),
            **{
                name: (np.bincount(held.positions, own) / shown)[:_LISTED_POSITIONS].tolist()
                for name, own in (("observed", held.rewards), ("predicted", predicted))
            },
        }

    def _arms(self) -> dict[str, dict[str, Any]]:
        """Estimate what each of the largest arms showed from the rows of the others."""
        arms, found = self.rows.arms, {}
        assert arms is not None
        sizes = np.bincount(arms.codes[self.rows.starts_request] + 1)[1:]
        for arm in np.argsort(-sizes, kind="stable")[:_MOST_ARMS].tolist():
            is_own, requests = arms.codes == arm, int(sizes[arm])
            if is_own.all() or not requests:
                continue
            own = self.cells(is_own)
            guess = self.fitted(self.cells(~is_own)).predict(self.placements(own))
            found[arms.names[arm]] = {
                "requests": requests,
                "earned": own.rewards.sum() / requests,
                "estimated": guess.rewards.sum() / requests if guess.is_identified else None,
                "evidence": guess.evidence,
            }
        return found


@dataclass(frozen=True, eq=False)
class ClickModel:
    """A curve, and for each pair its exposure (impressions times their effects) and reward."""

    log: ClickLog
    cells: Cells
    curve: Curve
    exposures: Floats
    rewards: Floats

    @property
    def mean_attraction(self) -> float:
        return float(ratio(self.rewards.sum(), self.exposures.sum()))

    def effects_at(self, positions: Ints) -> Floats:
        return self.curve.effects[np.minimum(positions, self.log.size - 1)]

    def predict(self, placed: Placements) -> Prediction:
        cells, curve, size = self.cells, self.curve, self.log.size
        pairs, positions = self.log.find(*placed[:2]), np.minimum(placed.positions, size - 1)
        wanted, is_shown = placed.requests * curve.effects[positions], self.exposures[pairs] > 0
        attractions = ratio(self.rewards, self.exposures)
        rewards = wanted * np.where(is_shown, attractions[pairs], self.mean_attraction)

        # A logged reward counts by the exposure that its pair would get, over that which it got.
        given = np.bincount(pairs[is_shown], wanted[is_shown], len(self.exposures))
        weights = ratio(given, self.exposures)[cells.pairs]
        explained = cells.shown * curve.effects[cells.positions] * attractions[cells.pairs]
        gradient = sums_by(positions, rewards * is_shown, size)
        gradient -= np.bincount(cells.positions, weights * explained, size)

        groups = np.zeros(len(self.exposures), np.int64)
        groups[cells.pairs] = curve.groups[cells.positions]
        # A pair without a reward is worth nothing under any curve.
        is_unlinked = (self.rewards[pairs] > 0) & (groups[pairs] != curve.groups[positions])
        is_linked = rewards[is_unlinked].sum() <= _MOST_UNLINKED * rewards.sum()
        unshown = float(wanted[~is_shown].sum())
        return Prediction(
            rewards,
            unshown * self.mean_attraction,
            unshown * max(self.log.rows.rewards.max() / curve.effects.max(), self.mean_attraction),
            float(ratio(given.sum(), wanted.sum())),
            gradient,
            float(ratio((weights @ cells.shown) ** 2, weights**2 @ cells.shown)),
            curve.is_identified and bool(is_linked),
        )

    def smoothed(self, queries: Ints, items: Ints) -> Floats:
        """Attractions that lean on the item's over all queries where a pair was hardly seen."""
        log, pairs = self.log, self.log.find(queries, items)
        rewards, exposures = (
            np.bincount(log.keys % log.item_count, own[:-1], log.item_count + 1)
            for own in (self.rewards, self.exposures)
        )
        by_item = (rewards + self.mean_attraction) / (exposures + 1)
        prior = by_item[np.minimum(items, log.item_count)]
        smoothed: Floats = (self.rewards[pairs] + prior / 2) / (self.exposures[pairs] + 1 / 2)
        return smoothed


def sums_by(groups: Ints, values: Floats, size: int = 0) -> Floats:
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def ratio(part: Any, whole: Any) -> Floats:
    """Divide, with 0 where `whole` is 0."""
    quotient: Floats = part / np.where(whole > 0, whole, np.inf)
    return quotient


def _numbered(keys: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, in less than half the memory."""
    ordered = np.sort(keys)
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    return distinct, distinct.searchsorted(keys).astype(np.int32)
