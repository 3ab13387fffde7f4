"""Measuring settings on the validation side, here or in a launcher's workers, each at most once."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from recoeval.config.composition import Recipe
from recoeval.config.search_space import Point
from recoeval.core.canonical import pretty_json
from recoeval.core.errors import DEBUG_VARIABLE, Exit, InputError, RecoevalError
from recoeval.core.files import write_atomic
from recoeval.core.hashing import Digest
from recoeval.core.job import Job, Label
from recoeval.drift.verdict import verdict_of, why_not_compared
from recoeval.evaluation.design import design
from recoeval.evaluation.evaluate import identify
from recoeval.plugins.sources import Sources
from recoeval.records.outcome import Failure, Outcome
from recoeval.records.results import Results
from recoeval.records.tuning import TRIAL_FILE, Measured, StoredTrial, TrialStatus
from recoeval.records.verdict import BaselinePlace
from recoeval.render.sentences import problems
from recoeval.runner.failures import failure_of
from recoeval.runner.resuming import resume_key
from recoeval.runner.workspace import Workspace
from recoeval.studies.tune.setup import Setup, checked_job, without_references

if TYPE_CHECKING:
    from recoeval.studies.launching import Workers

# Takes a trial's number, its result, and whether that was kept from an earlier run.
Finished = Callable[[int, Measured, bool], None]
_TRIALS = "trials"
_BUDGET_SPENT = Failure("The provider's budget was spent before this trial.", Exit.INCOMPLETE)


class TrialRunner:
    def __init__(
        self, setup: Setup, workspace: Workspace, folder: Path, workers: "Workers | None"
    ) -> None:
        self._setup, self._workspace, self._workers = setup, workspace, workers
        self._folder = folder / _TRIALS

    def run(self, points: Mapping[int, Point], finished: Finished, *, here: bool = False) -> None:
        """`points` are by number, and end in any order."""
        launched: dict[int, tuple[Recipe, Path]] = {}
        for number, point in points.items():
            try:
                recipe = self._setup.space.recipe(point, "validation")
                job = checked_job(recipe, self._workspace.cases)
                known, path = self._without_running(job)
            except RecoevalError as error:
                finished(number, _failed(failure_of(error)), False)
                continue
            if known is not None:
                finished(number, known, known.status not in ("incomparable", "failed"))
            elif here or self._workers is None:
                finished(number, _measured(job, self._workspace, path), False)
            else:
                launched[number] = recipe, path
        if launched:
            self._launch(launched, finished)

    def _without_running(self, job: Job) -> tuple[Measured | None, Path]:
        prepared = self._workspace.prepare(job)
        designed = design(job, prepared.case)
        parts, yardstick = identify(job, designed, prepared), self._setup.yardstick
        known = [job.config, vars(parts)]
        key = Digest("trial").data(known).data(resume_key(job, designed, prepared)).hex()
        path = self._folder / f"{key[:32]}.json"
        if not yardstick.asks_the_same(prepared):
            reason = "Its queries or their right answers differ from those of the other trials."
            return Measured("incomparable", {}, reason, Exit.BAD_INPUT), path
        if parts.measures.get(yardstick.measure) != yardstick.measure_hash:
            reason = f"It lacks {yardstick.measure}, or has another judge for it than the others."
            return Measured("incomparable", {}, reason, Exit.BAD_INPUT), path
        with suppress(InputError):
            stored = _read(path) if job.output.resume else None
            if stored and stored.measured.status != "failed":
                is_current = not Sources(stored.code, stored.files_read).changed()
                return stored.measured if is_current else None, path
        return None, path

    def _launch(self, trials: Mapping[int, tuple[Recipe, Path]], finished: Finished) -> None:
        def ended(label: Label, failure: Failure | None) -> None:
            path = trials[label.source][1]
            finished(label.source, _failed(failure) if failure else _read(path).measured, False)

        assert self._workers is not None
        tasks = [(recipe, Label(n, f"trial {n}")) for n, (recipe, _) in trials.items()]
        paths = {number: path.absolute() for number, (_, path) in trials.items()}
        self._workers.run(tasks, partial(_in_a_worker, paths), ended)


def _in_a_worker(paths: Mapping[int, Path], job: Job, _: Recipe, workspace: Workspace) -> None:
    _measured(without_references(job), workspace, paths[job.label.source])


def _read(path: Path) -> StoredTrial:
    return StoredTrial.from_json(TRIAL_FILE.read(path), TRIAL_FILE, str(path))


def _measured(job: Job, workspace: Workspace, path: Path) -> Measured:
    """Whatever ends one trial, the others still run."""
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
    """Hard rules and `require` hold, and no baseline is read or made."""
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
