"""Finds the changes that explain a loss, in few runs. It knows nothing of what a change is.

A mix is the set of changes that are applied, with all others undone. Each halving keeps the half
in which more is lost, so it needs no threshold, and noise must be as large as half the loss to
mislead it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints
from recoeval.stats.differences import Paired

Mix = frozenset[str]
Stop = Literal["noise", "max-runs", "budget", "cannot-run"]
NOTHING: Mix = frozenset()
# Shares of the loss. Changes below the first are harmless. Changes above the second are never
# called harmless, even if their loss could be noise.
_NEGLIGIBLE, _TOO_MUCH_TO_CLEAR = 0.05, 0.25
_FEW_QUERIES = 20
_FURTHER_RUNS, _SURE = 3, 0.95
# Each false lead costs several runs, and a search asks many questions.
_STRICTER = 1 / 50


class StoppedError(Exception):
    """No further mix may be run."""

    def __init__(self, why: Stop) -> None:
        self.why = why


class _BrokenError(Exception):
    def __init__(self, mix: Mix) -> None:
        self.mix = mix


class Found(NamedTuple):
    causes: list[Mix]
    harmless: Mix
    undecided: Mix
    why_undecided: Stop | None


@dataclass
class CauseSearch:
    """A search for the changes that cause a loss.

    `run` gives a mix's value for each query, higher being better, or None if it cannot run.
    `values` holds the runs so far, and must hold that of all the `changes`. `loss` is the whole
    loss, which may be more than the changes explain.
    """

    changes: Sequence[str]
    run: Callable[[Mix], Floats | None]
    values: dict[Mix, Floats | None]
    loss: float
    clusters: Ints | None = None
    alpha: float = 0.05
    _units: list[Mix] = field(init=False, default_factory=list)

    def find(self) -> Found:
        self._units = [frozenset([change]) for change in self.changes]
        causes: list[Mix] = []
        try:
            return self._explain(causes)
        except StoppedError as stop:
            return Found(causes, NOTHING, self._all - _joined(causes), stop.why)

    def _explain(self, causes: list[Mix]) -> Found:
        while True:
            try:
                return self._add_causes(causes)
            except _BrokenError as broken:
                causes.clear()
                self._keep_together(broken.mix)

    def _add_causes(self, causes: list[Mix]) -> Found:
        while rest := self._all - _joined(causes):
            share = self._lost(NOTHING, rest) / self.loss
            # The gate has already found the whole loss real.
            is_real = (not causes and share > 1 / 2) or self._is_real(self._drops(NOTHING, rest))
            if share < _NEGLIGIBLE or (not is_real and share < _TOO_MUCH_TO_CLEAR):
                break
            cause = self._one_cause(rest) if is_real else None
            if cause is None:
                return Found(causes, NOTHING, rest, "noise")
            causes.append(cause)
        return Found(causes, self._all - _joined(causes), NOTHING, None)

    def _one_cause(self, among: Mix) -> Mix | None:
        units = [unit for unit in self._units if unit <= among]
        if self._is_confirmed(cause := self._smallest_cause(units), among):
            return cause
        # Noise led a halving astray. All runs together still say where to look.
        for _ in range(_FURTHER_RUNS):
            if max((odds := self._odds(units, among)).values()) > _SURE:
                break
            sides: tuple[list[Mix], list[Mix]] = [], []
            for unit in sorted(units, key=lambda unit: -odds[unit]):
                min(sides, key=lambda side: sum(map(odds.__getitem__, side))).append(unit)
            self._tried(_joined(next((s for s in sides if _joined(s) not in self.values), [])))
        odds = self._odds(units, among)
        likeliest = max(units, key=odds.__getitem__)
        return likeliest if odds[likeliest] > 1 / 2 else None

    def _odds(self, units: list[Mix], among: Mix) -> dict[Mix, float]:
        """Estimate for each unit the probability that it is the one cause, from all runs so far."""
        runs = {mix: own for mix, own in self.values.items() if mix <= among and own is not None}
        means = np.array([own.mean() for own in runs.values()])
        noise = Paired.of(self._drops(NOTHING, among), self.clusters).variance.value / 2
        fits = []
        for unit in units:
            has_it = np.array([unit <= mix for mix in runs])
            effect = max(0.0, means[~has_it].mean() - means[has_it].mean())
            fits.append(effect**2 * has_it.sum() * (~has_it).mean() / (2 * noise or 1e-12))
        weights = np.exp(np.array(fits) - max(fits))
        return dict(zip(units, (weights / weights.sum()).tolist(), strict=True))

    def _is_confirmed(self, cause: Mix, among: Mix) -> bool:
        """Test a cause by what undoing it recovers, and by what it loses alone."""
        both = self._drops(among - cause, among) + self._drops(NOTHING, cause)
        return both.mean() > self._lost(NOTHING, among) * 3 / 4 or self._is_real(both)

    def _smallest_cause(self, units: list[Mix]) -> Mix:
        at = self._steepest(units, partial(self._lost, NOTHING))
        cause, context = units[at], units[:at]
        while context:
            everything = _joined(context) | cause
            among_them, alone = (
                self._drops(everything - cause, everything),
                self._drops(NOTHING, cause),
            )
            if alone.mean() >= among_them.mean() / 2 or not self._is_real(among_them - alone):
                break
            # It harms only beside one of those before it.
            at = self._steepest(context, partial(self._lost_by, cause))
            if self._lost(everything - context[at], everything) < among_them.mean() / 3:
                break
            cause, context = cause | context[at], context[:at]
        return cause

    def _steepest(self, units: Sequence[Mix], loss_with: Callable[[Mix], float]) -> int:
        """The unit at which the loss rises most, as they are applied one after another."""
        low, high = 0, len(units)
        while high - low > 1:
            middle = (low + high) // 2
            before, between, after = (loss_with(_joined(units[:n])) for n in (low, middle, high))
            low, high = (low, middle) if between - before >= after - between else (middle, high)
        return low

    def _keep_together(self, broken: Mix) -> None:
        """Joins the change that breaks this mix with the one that makes it run again."""
        units = sorted(self._units, key=lambda unit: not unit <= broken)
        count = sum(unit <= broken for unit in units)
        if not 0 < count < len(units):
            raise StoppedError("cannot-run")

        def boundary(runs: int, fails: int) -> Mix:
            while abs(runs - fails) > 1:
                middle = (runs + fails) // 2
                is_broken = self._tried(_joined(units[:middle])) is None
                runs, fails = (runs, middle) if is_broken else (middle, fails)
            return units[min(runs, fails)]

        first, second = boundary(0, count), boundary(len(units), count)
        self._units = [u | second if u == first else u for u in self._units if u != second]

    @property
    def _all(self) -> Mix:
        return frozenset(self.changes)

    def _tried(self, mix: Mix) -> Floats | None:
        if mix not in self.values:
            self.values[mix] = self.run(mix)
        return self.values[mix]

    def _drops(self, before: Mix, after: Mix) -> Floats:
        old, new = self._tried(before), self._tried(after)
        if old is None or new is None:
            raise _BrokenError(before if old is None else after)
        return old - new

    def _lost(self, before: Mix, after: Mix) -> float:
        return float(self._drops(before, after).mean())

    def _lost_by(self, changes: Mix, beside: Mix) -> float:
        return self._lost(beside, beside | changes)

    def _is_real(self, drops: Floats) -> bool:
        return is_real_drop(drops, self.clusters, self.alpha * _STRICTER)


def is_real_drop(drops: Floats, clusters: Ints | None, alpha: float) -> bool:
    """Whether a drop is more than noise.

    It needs no test if all queries move one way, as noise moves them both ways, or if they are too
    few to allow one.
    """
    paired = Paired.of(drops, clusters)
    is_plain = not paired.falls or paired.size < _FEW_QUERIES
    return paired.mean > 0 and (is_plain or paired.p_value(1) <= alpha)


def _joined(units: Sequence[Mix]) -> Mix:
    return frozenset(chain.from_iterable(units))
