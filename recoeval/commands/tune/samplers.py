"""Proposes the settings to try next, from the seed and the scores alone."""

import importlib.util
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Protocol

import numpy as np

from recoeval.config.overrides import COMMAND_LINE, MAX_JOBS, Interval, Override
from recoeval.config.search_space import Branch, Point, SearchSpace
from recoeval.config.trees import select
from recoeval.model.context import random_stream
from recoeval.model.errors import InputError, missing_extra
from recoeval.model.settings import as_plain

_DEFAULT_TRIALS = 30
_RANDOM_TRIALS = 10
# So many repeats in a row mean that a small space of whole numbers has been tried in full.
_MOST_REPEATS = 200

_DIGITS = 4
_EDGE = 0.03


class Sampler(Protocol):
    kind: Literal["grid", "sampled-grid", "tpe"]
    trials: int

    def ask(self) -> list[Point]:
        """Return the next points, which may run at once, or none when the search is over."""
        ...

    def tell(self, scores: Sequence[float | None]) -> None:
        """Take the scores of the last points. Higher is better, and None cannot win."""
        ...


def sampler_for(space: SearchSpace, seed: int) -> Sampler:
    return _Grid(space, seed) if space.is_grid else _Tpe(space, seed)


class _Grid:
    """Every combination, or as many as `tune.trials` allows, drawn at random."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        size = sum(branch.size for branch in space.branches)
        self.trials = min(size, space.settings.trials or size)
        if self.trials > MAX_JOBS or size >= 2**62:
            cause = f"the lists make a grid of {size:,} trials"
            raise InputError(cause, COMMAND_LINE, "search intervals instead, or set tune.trials")
        self.kind: Literal["grid", "sampled-grid", "tpe"] = "grid"
        places: Sequence[int] = range(size)
        if self.trials < size:
            random, drawn = random_stream(seed, "tune grid"), set[int]()
            while len(drawn) < self.trials:
                drawn.add(int(random.integers(size)))
            self.kind, places = "sampled-grid", sorted(drawn)
        self._waiting = [_grid_point(space.branches, place) for place in places]

    def ask(self) -> list[Point]:
        points, self._waiting = self._waiting, []
        return points

    def tell(self, scores: Sequence[float | None]) -> None:
        """A grid does not learn."""


def _grid_point(branches: Sequence[Branch], place: int) -> Point:
    for branch in branches:
        if place < branch.size:
            break
        place -= branch.size
    sizes = [len(axis.values) for axis in branch.axes]
    indexes = np.unravel_index(place, sizes) if sizes else ()
    return branch.at([axis.values[i] for axis, i in zip(branch.axes, indexes, strict=True)])


class _Tpe:
    """Optuna's TPE in rounds of a fixed size, so that the number of workers changes no trial."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        if importlib.util.find_spec("optuna") is None:
            raise missing_extra("searching an interval", "tune")
        import optuna

        self.kind: Literal["grid", "sampled-grid", "tpe"] = "tpe"
        self.trials = space.settings.trials or _DEFAULT_TRIALS
        self._branches, self._batch = space.branches, space.settings.batch
        self._tried: set[str] = set()
        self._open: list[optuna.Trial] = []
        seeds = random_stream(seed, "tune").integers(2**32, size=2).tolist()
        with _quietly():
            self._random = optuna.samplers.RandomSampler(seeds[0])
            self._tpe = optuna.samplers.TPESampler(
                seed=seeds[1],
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                group=True,
                constant_liar=True,
            )
            self._study = optuna.create_study(direction="maximize", sampler=self._tpe)

    def ask(self) -> list[Point]:
        size = self._batch if self._tried else max(self._batch, _RANDOM_TRIALS)
        points: list[Point] = []
        with _quietly():
            while len(points) < size and len(self._tried) < self.trials:
                if (point := self._untried()) is None:
                    self.trials = len(self._tried)
                else:
                    points.append(point)
        return points

    def tell(self, scores: Sequence[float | None]) -> None:
        with _quietly():
            for trial, score in zip(self._open, scores, strict=True):
                # As the worst of all, a failure steers the search away from its neighbours.
                self._study.tell(trial, -math.inf if score is None else score)
        self._open = []

    def _untried(self) -> Point | None:
        from optuna.trial import TrialState

        for repeats in range(_MOST_REPEATS):
            self._study.sampler = self._tpe if repeats < 3 else self._random
            trial = self._study.ask()
            branch = self._branches[
                trial.suggest_categorical("options", list(range(len(self._branches))))
            ]
            point = branch.at([_suggested(trial, axis, branch) for axis in branch.axes])
            if str(point) not in self._tried:
                self._tried.add(str(point))
                self._open.append(trial)
                return point
            self._study.tell(trial, state=TrialState.FAIL)
        return None


def _suggested(trial: Any, axis: Override, branch: Branch) -> Any:
    # Two options may have a key of one name and two meanings.
    name = f"{axis} of {select(branch.job_config.tree, (axis.key.partition('.')[0], 'type'))}"
    if isinstance(interval := axis.value, Interval):
        suggest = trial.suggest_int if interval.is_integer else trial.suggest_float
        return _rounded(interval, suggest(name, interval.low, interval.high, log=interval.is_log))
    if (values := _in_order(axis)) is not None:
        return values[trial.suggest_int(name, 0, len(values) - 1)]
    return axis.values[trial.suggest_categorical(name, list(range(len(axis.values))))]


@contextmanager
def _quietly() -> Iterator[None]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def value_at(axis: Override, share: float) -> Any:
    """Return the value at a share of a key's range, from 0 at its low end to 1 at its high end."""
    if not isinstance(interval := axis.value, Interval):
        return axis.values[round(share * (len(axis.values) - 1))]
    low, high = interval.low, interval.high
    exact = low * (high / low) ** share if interval.is_log else low + share * (high - low)
    return _rounded(interval, float(exact))


def edge_of(axis: Override, value: Any) -> str | None:
    """Return "lower" or "upper" for a value at an end of its range. A list of two has no edge."""
    if not isinstance(interval := axis.value, Interval):
        values = _in_order(axis) or []
        ends = {"lower": values[0], "upper": values[-1]} if len(values) > 2 else {}
        return next((end for end, own in ends.items() if own == value), None)
    scale = math.log if interval.is_log else float
    low, high = scale(interval.low), scale(interval.high)
    share = (scale(value) - low) / (high - low) if high > low else 0.5
    return "lower" if share <= _EDGE else "upper" if share >= 1 - _EDGE else None


def _in_order(axis: Override) -> list[Any] | None:
    """A list's values from low to high, if all are numbers."""
    return sorted(axis.values, key=as_plain) if all(map(_is_number, axis.values)) else None


def _is_number(value: Any) -> bool:
    return type(as_plain(value)) in (int, float)


def _rounded(interval: Interval, value: float) -> float:
    """Round a value to few enough digits to type, so the value shown is the one that is run."""
    if interval.is_integer:
        return round(value)
    span = interval.high - interval.low
    size = min(value, span) if interval.is_log else span
    value = round(value, _DIGITS - 1 - math.floor(math.log10(size))) + 0.0
    return min(max(value, interval.low), interval.high)
