"""Runs the trials on the validation side and says what they show. It never reads the test side."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from recoeval.commands.tune.samplers import Sampler, edge_of
from recoeval.commands.tune.setup import TuningSetup, checked_job, without_references
from recoeval.config.composition import JobConfig
from recoeval.config.overrides import Interval, Override, as_argument
from recoeval.config.search_space import Point, SearchSpace
from recoeval.hosting.hosts import Sources
from recoeval.io.files import write_atomic
from recoeval.model.errors import DEBUG_VARIABLE, Exit, InputError, RecoevalError
from recoeval.model.hashing import Digest, pretty_json
from recoeval.model.job import Job, Label
from recoeval.model.progress import stage
from recoeval.model.records.outcome import Failure, Outcome
from recoeval.model.records.results import Results
from recoeval.model.records.studies import (
    TRIAL_FILE,
    Measured,
    Searched,
    StoredTrial,
    Trial,
    TrialStatus,
    TunedCandidate,
)
from recoeval.model.records.verdict import BaselinePlace, Note
from recoeval.model.settings import as_plain
from recoeval.pipeline.evaluation.design import design
from recoeval.pipeline.evaluation.evaluate import identify
from recoeval.pipeline.gate.verdict import verdict_of, why_not_compared
from recoeval.pipeline.publish import failure_of
from recoeval.pipeline.workspace import Workspace, resume_key
from recoeval.report.blocks import counted, printable
from recoeval.report.blocks import number as shown_number
from recoeval.report.page import caveat_adder
from recoeval.report.sentences import problems
from recoeval.stats.importance import importances

logger = logging.getLogger(__name__)

# Takes a trial's number, its result, and whether that was kept from an earlier run.
_Finished = Callable[[int, Measured, bool], None]
_TRIALS = "trials"
_BUDGET_SPENT = Failure("The provider's budget was spent before this trial.", Exit.INCOMPLETE)

_MOST_LISTED = 8


@dataclass(frozen=True)
class Tried:
    """A finished trial. A higher `score` is better, and None cannot win."""

    number: int
    point: Point
    measured: Measured
    score: float | None

    @property
    def overrides(self) -> tuple[str, ...]:
        return tuple(as_argument(override.without_secrets()) for override in self.point)

    @property
    def candidate(self) -> TunedCandidate:
        return TunedCandidate(self.overrides, self.measured.validation)

    @property
    def record(self) -> Trial:
        settings = {own.key: as_plain(own.without_secrets().value) for own in self.point}
        own = self.measured
        return Trial(self.number, self.overrides, settings, own.status, own.validation, own.reason)


class TrialRunner:
    """Measures settings at most once each, in this process or in a launcher's workers."""

    def __init__(self, setup: TuningSetup, workspace: Workspace, folder: Path) -> None:
        self._setup, self._workspace = setup, workspace
        self._folder = folder / _TRIALS

    def run(self, points: Mapping[int, Point], finished: _Finished, *, here: bool = False) -> None:
        """Run the numbered points, and call `finished` as each ends, in any order."""
        launched: dict[int, tuple[JobConfig, Path]] = {}
        for number, point in points.items():
            try:
                job_config = self._setup.space.job_config(point, "validation")
                job = checked_job(job_config, self._workspace.cases)
                known, path = self._without_running(job)
            except RecoevalError as error:
                finished(number, _failed(failure_of(error)), False)
                continue
            if known is not None:
                finished(number, known, known.status not in ("incomparable", "failed"))
            elif here or self._workspace.launcher is None:
                finished(number, _measured(job, self._workspace, path), False)
            else:
                launched[number] = job_config, path
        if launched:
            self._launch(launched, finished)

    def _without_running(self, job: Job) -> tuple[Measured | None, Path]:
        """Return a trial's result if it is stored or incomparable, and its file's path."""
        prepared = self._workspace.prepare(job)
        designed = design(job, prepared.case)
        parts, objective = identify(job, designed, prepared), self._setup.objective
        known = [job.config, vars(parts)]
        key = Digest("trial").data(known).data(resume_key(job, designed, prepared)).hex()
        path = self._folder / f"{key[:32]}.json"
        if not objective.asks_the_same(prepared):
            reason = "Its queries or their right answers differ from those of the other trials."
            return Measured("incomparable", {}, reason, Exit.BAD_INPUT), path
        if parts.measures.get(objective.measure) != objective.measure_hash:
            reason = f"It lacks {objective.measure}, or has another judge for it than the others."
            return Measured("incomparable", {}, reason, Exit.BAD_INPUT), path
        with suppress(InputError):
            stored = _read(path) if job.output.resume else None
            if stored and stored.measured.status != "failed":
                is_current = not Sources(stored.code, stored.files_read).changed()
                return stored.measured if is_current else None, path
        return None, path

    def _launch(self, trials: Mapping[int, tuple[JobConfig, Path]], finished: _Finished) -> None:
        def ended(label: Label, failure: Failure | None) -> None:
            path = trials[label.source][1]
            finished(label.source, _failed(failure) if failure else _read(path).measured, False)

        tasks = [(job_config, Label(n, f"trial {n}")) for n, (job_config, _) in trials.items()]
        paths = {number: path.absolute() for number, (_, path) in trials.items()}
        self._workspace.on_workers(tasks, partial(_in_a_worker, paths), ended)


@stage("searching")
def search(setup: TuningSetup, sampler: Sampler, runner: TrialRunner) -> list[Tried]:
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


def measure_untuned(setup: TuningSetup, runner: TrialRunner) -> Tried | None:
    """Measure the untuned settings. Return None if the job needs a searched key to run."""
    found: list[Measured] = []
    for point in setup.untuned:
        runner.run({0: point}, lambda _number, measured, _kept: found.append(measured), here=True)
        tried = _tried(setup, 0, point, found[-1])
        logger.info("Untuned: %s", _result(setup, tried))
        if tried.measured.validation:
            return tried
    return None


def winner(trials: list[Tried]) -> Tried | None:
    """Return the best trial, and of equals the earliest."""
    eligible = (trial for trial in trials if trial.score is not None)
    return max(eligible, key=lambda trial: (trial.score, -trial.number), default=None)


def _tried(setup: TuningSetup, own: int, point: Point, measured: Measured) -> Tried:
    measure = setup.objective.measure
    value = measured.validation.get(measure)
    if measured.status != "complete":
        return Tried(own, point, measured, None)
    if value is None:
        reason = f"It has no value for {measure}."
        lacking = replace(measured, status="incomparable", reason=reason, exit_code=Exit.BAD_INPUT)
        return Tried(own, point, lacking, None)
    return Tried(own, point, measured, setup.objective.definition.sign * value)


def _result(setup: TuningSetup, tried: Tried) -> str:
    measured, measure = tried.measured, setup.objective.measure
    if tried.score is None:
        return f"{measured.status}. {printable(measured.reason, 300)}"
    label = caveat_adder([setup.objective.definitions])(measure)
    return f"{label} {shown_number(measured.validation[measure])}"


def _in_a_worker(paths: Mapping[int, Path], job: Job, _: JobConfig, workspace: Workspace) -> None:
    _measured(without_references(job), workspace, paths[job.label.source])


def _read(path: Path) -> StoredTrial:
    return StoredTrial.from_json(TRIAL_FILE.read(path), TRIAL_FILE, str(path))


def _measured(job: Job, workspace: Workspace, path: Path) -> Measured:
    """Measure a trial and store it. An error fails this trial alone."""
    try:
        if workspace.is_budget_spent:
            stored = StoredTrial(_failed(_BUDGET_SPENT))
        else:
            results = workspace.measure(job)
            made = results.provenance
            stored = StoredTrial(_judged(job, results), made.code, made.files_read)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE) and not isinstance(error, RecoevalError | MemoryError):
            raise
        stored = StoredTrial(_failed(failure_of(error)))
    write_atomic(path, pretty_json(stored.to_json()))
    return stored.measured


def _failed(failure: Failure) -> Measured:
    return Measured("failed", {}, " ".join(failure.text.split()), failure.exit_code)


def ungated(job: Job, results: Results, folder: Path) -> Outcome:
    """Judge results by the hard rules and `require` alone. No baseline is read or made."""
    finding = why_not_compared(results.report, job.drift.model_copy(update={"type": "none"}))
    assert finding is not None
    place = BaselinePlace(job.label.baseline, None, False)
    verdict = verdict_of(finding, results, job.require, "none", place)
    return Outcome(job.label, folder, results, verdict)


def _judged(job: Job, results: Results) -> Measured:
    outcome, report = ungated(job, results, Path()), results.report
    status: TrialStatus = "complete"
    if not report.is_measured:
        status = "failed"
    elif not report.is_sound:
        status = "broke-a-rule"
    elif outcome.exit_code:
        status = "limit-broken"
    reason = "" if status == "complete" else " ".join(problems(outcome))
    values = {} if status == "failed" else report.system.measures
    return Measured(status, values, reason, outcome.exit_code)


def searched_keys(
    space: SearchSpace, trials: Sequence[Tried], measure: str
) -> tuple[Searched, ...]:
    """Return each searched key with its range and importance, most important first."""
    ranges: dict[str, dict[str, None]] = {}
    for branch in space.branches:
        for axis in (*branch.choices, *branch.axes):
            each = [axis] if isinstance(axis.value, Interval) else axis.each()
            spelt = (str(own.without_secrets()).partition("=")[2] for own in each)
            ranges.setdefault(axis.key, {}).update(dict.fromkeys(spelt))
    # A trial that broke a rule still shows what its settings do to the measure.
    measured = [trial for trial in trials if trial.measured.validation.get(measure) is not None]
    settings = [{own.key: as_plain(own.value) for own in trial.point} for trial in measured]
    shares = importances(
        {key: [own.get(key, ...) for own in settings] for key in ranges},
        np.array([trial.measured.validation[measure] for trial in measured], np.float64),
    )
    keys = sorted(ranges, key=lambda key: -shares.get(key, 0))
    return tuple(Searched(key, _listed(list(ranges[key])), shares.get(key)) for key in keys)


def _listed(values: list[str]) -> str:
    return ",".join(values if len(values) <= _MOST_LISTED else [*values[:3], "...", values[-1]])


def notes_on_the_search(
    space: SearchSpace, trials: Sequence[Tried], best: Tried, untuned: Tried
) -> Iterator[Note]:
    """Yield warnings about trials that were left out and a winner that may mislead."""
    states = Counter(trial.measured.status for trial in trials if trial.score is None)
    if states:
        kinds = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        text = f"{states.total()} of {counted(len(trials), 'trial')} could not win: {kinds}."
        yield Note("trials-left-out", text)
    scores = [trial.score for trial in trials if trial.score is not None]
    if len(scores) > 1 and len(set(scores)) == 1:
        text = "The trials that could win all have the same value, so the first of them was taken."
        yield Note("no-effect", text)
    else:
        yield from _edges(space, best)
    assert best.score is not None
    if untuned.score is not None and untuned.score > best.score:
        text = "The untuned settings did better on the validation side than every trial."
        yield Note("untuned-leads", text)
    if untuned.measured.status in ("broke-a-rule", "limit-broken"):
        text = f"The untuned settings fail on the validation side: {untuned.measured.reason}"
        yield Note("untuned-fails", text)


def _edges(space: SearchSpace, best: Tried) -> Iterator[Note]:
    branch = next(b for b in space.branches if best.point[: len(b.choices)] == b.choices)
    values: dict[str, Override] = {own.key: own for own in best.point}
    for axis in branch.axes:
        if axis.key in values and (end := edge_of(axis, values[axis.key].value)):
            text = (
                f"{values[axis.key]} lies at the {end} edge of its range, so a better value may "
                "lie beyond it. Widen the range if the key allows it."
            )
            yield Note("edge", text)
