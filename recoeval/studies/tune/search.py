"""The search on the validation side. Nothing here reads the test side."""

import logging
from dataclasses import dataclass, replace

from recoeval.config.overrides import as_argument
from recoeval.config.search_space import Point
from recoeval.core.errors import Exit
from recoeval.core.progress import stage
from recoeval.core.settings import as_plain
from recoeval.records.tuning import Candidate, Measured, Trial
from recoeval.render.blocks import number, printable
from recoeval.studies.tune.samplers import Sampler
from recoeval.studies.tune.setup import Setup
from recoeval.studies.tune.trials import TrialRunner

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tried:
    """`score` is higher where better, and None for what cannot win."""

    number: int
    point: Point
    measured: Measured
    score: float | None

    @property
    def overrides(self) -> tuple[str, ...]:
        return tuple(as_argument(override.without_secrets()) for override in self.point)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.overrides, self.measured.validation)

    @property
    def record(self) -> Trial:
        settings = {own.key: as_plain(own.without_secrets().value) for own in self.point}
        own = self.measured
        return Trial(self.number, self.overrides, settings, own.status, own.validation, own.reason)


def winner(trials: list[Tried]) -> Tried | None:
    """Of equals, the earliest."""
    eligible = (trial for trial in trials if trial.score is not None)
    return max(eligible, key=lambda trial: (trial.score, -trial.number), default=None)


def measure_untuned(setup: Setup, runner: TrialRunner) -> Tried | None:
    """None where a searched key has no value of its own, so that nothing runs without it."""
    found: list[Measured] = []
    for point in setup.untuned:
        runner.run({0: point}, lambda _number, measured, _kept: found.append(measured), here=True)
        tried = _tried(setup, 0, point, found[-1])
        logger.info("Untuned: %s", _result(setup, tried))
        if tried.measured.validation:
            return tried
    return None


@stage("searching")
def search(setup: Setup, sampler: Sampler, runner: TrialRunner) -> list[Tried]:
    done: dict[int, Tried] = {}
    points: dict[int, Point] = {}

    def finished(own: int, measured: Measured, was_kept: bool) -> None:
        tried = done[own] = _tried(setup, own, points[own], measured)
        result = _result(setup, tried) + " (kept, and not run again)" * was_kept
        logger.info("[%d/%d] %s: %s", len(done), sampler.trials, " ".join(tried.overrides), result)

    while asked := dict(enumerate(sampler.ask(), len(points) + 1)):
        points |= asked
        runner.run(asked, finished)
        sampler.tell([done[own].score for own in asked])
    return [done[own] for own in points]


def _tried(setup: Setup, own: int, point: Point, measured: Measured) -> Tried:
    measure = setup.yardstick.measure
    value = measured.validation.get(measure)
    if measured.status != "complete":
        return Tried(own, point, measured, None)
    if value is None:
        reason = f"It has no value for {measure}."
        lacking = replace(measured, status="incomparable", reason=reason, exit_code=Exit.BAD_INPUT)
        return Tried(own, point, lacking, None)
    return Tried(own, point, measured, setup.yardstick.definition.sign * value)


def _result(setup: Setup, tried: Tried) -> str:
    measured, measure = tried.measured, setup.yardstick.measure
    if tried.score is None:
        return f"{measured.status}. {printable(measured.reason, 300)}"
    return f"{measure} {number(measured.validation[measure])}"
