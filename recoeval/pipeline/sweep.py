"""Runs the jobs of a sweep, in turn or on a launcher's workers, and keeps their outcomes."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from recoeval.config.composition import JobConfig
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation
from recoeval.model.errors import DEBUG_VARIABLE, Exit, RecoevalError
from recoeval.model.interrupts import if_abandoned, waited_for
from recoeval.model.job import Job, Label
from recoeval.model.progress import stage
from recoeval.model.records.outcome import ITEMS_IN_MEMORY, Failure, Outcome
from recoeval.pipeline.plan import Plan
from recoeval.pipeline.publish import (
    failure_of,
)
from recoeval.pipeline.workspace import NewSide, Workspace
from recoeval.report.sentences import state, was_kept
from recoeval.store.job_folder import (
    SUMMARY_FILES,
    clear_job,
    read_job,
    read_verdict,
    remove_files,
    void_job,
)

if TYPE_CHECKING:
    from recoeval.config.hydra_plugins import Launcher

logger = logging.getLogger(__name__)

# Takes one job to its written verdict. It is sent to workers, so it must be picklable.
RunJob = Callable[[NewSide, Path], Outcome]
Published = TypeVar("Published")


def launcher_of(invocation: Invocation, library: Library) -> "Launcher | None":
    """Return the launcher that the invocation names, or None if its jobs run in this process."""
    if not invocation.is_sweep or invocation.launcher == "basic":
        return None
    from recoeval.config.hydra_plugins import Launcher

    return Launcher(invocation.launcher, invocation.launcher_settings, library.config_dirs)


@dataclass
class SweepRun:
    """A sweep in progress. `sides` has every planned job, by its position in the invocation."""

    planned: Plan
    sides: Mapping[int, NewSide]
    folder: Path
    _done: dict[int, Outcome] = field(default_factory=dict)
    _items: int = 0

    def run(
        self,
        run_job: RunJob,
        launcher: "Launcher | None",
        publish: Callable[[list[Outcome]], Published],
    ) -> Published:
        """Run the jobs and publish their outcomes. After Ctrl-C, publish those that finished."""

        @waited_for()
        def publish_interrupted() -> Published:
            logger.warning("%s", self._interruption)
            # An abandoned run has been marked as failed by now, which would hide its finished jobs.
            remove_files(self.folder, SUMMARY_FILES)
            return publish(self._outcomes())

        void_job(self.folder)
        to_run = [self.sides[job.label.source] for job in self.planned.to_run]
        try:
            with if_abandoned(publish_interrupted, is_last=True):
                if launcher is None or not to_run:
                    for number, side in enumerate(to_run, 1):
                        with stage(f"job {number} of {len(to_run)}"):
                            self._finished(_run_isolated(run_job, side, self.folder))
                else:
                    self._launch(run_job, launcher, to_run)
        except KeyboardInterrupt:
            return publish_interrupted()
        clear_job(self.folder)
        return publish(self._outcomes())

    def _launch(self, run_job: RunJob, launcher: "Launcher", sides: list[NewSide]) -> None:
        from recoeval.pipeline.launching import Workers

        def ended(label: Label, failure: Failure | None) -> None:
            folder = self.folder / label.folder
            if failure is None:
                self._finished(Outcome(label, folder, read_job(folder), read_verdict(folder)))
            else:
                self._finished(Outcome(label, folder, failure=failure))

        work = partial(_run_on_worker, run_job, self.folder, sides[0].config_dirs)
        tasks = [(side.job_config, side.job.label) for side in sides]
        Workers(launcher, sides[0].workspace, self.folder).run(tasks, work, ended)

    def _finished(self, job: Outcome) -> None:
        self._items += job.stored_items
        self._done[job.label.source] = (
            job if self._items <= ITEMS_IN_MEMORY else job.without_lists()
        )
        result = state(job) + " (kept, and not run again)" * was_kept(job)
        logger.info("[%d/%d] %s: %s", len(self._done), len(self.planned.to_run), job.name, result)

    @property
    def _interruption(self) -> str:
        return (
            "Interrupted. To continue, repeat the command with "
            f"output.dir={self.folder} output.resume=true"
        )

    def _outcomes(self) -> list[Outcome]:
        skipped = {
            source: _skip(self.sides[source], failure)
            for source, failure in self.planned.skipped.items()
        }
        stopped = Failure(self._interruption, Exit.INCOMPLETE)
        return [
            self._done.get(label.source)
            or Outcome(
                label, self.folder / label.folder, failure=skipped.get(label.source, stopped)
            )
            for label in (job.label for job in self.planned.jobs)
        ]


def _run_isolated(run_job: RunJob, side: NewSide, run_folder: Path) -> Outcome:
    """Run one job and return any error as its outcome, so that the other jobs still run."""
    folder = run_folder / side.job.label.folder
    try:
        return run_job(side, run_folder)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE) and not isinstance(error, RecoevalError | MemoryError):
            raise
        clear_job(folder)
        return Outcome(side.job.label, folder, failure=failure_of(error))


def _run_on_worker(
    run_job: RunJob,
    run_folder: Path,
    config_dirs: Sequence[Path],
    job: Job,
    job_config: JobConfig,
    workspace: Workspace,
) -> Failure | None:
    return _run_isolated(
        run_job, NewSide(job, job_config, workspace, config_dirs), run_folder
    ).failure


def _skip(side: NewSide, failure: Failure) -> Failure:
    """Fail the gate for a skipped job that could still run at its base."""
    if side.job.drift.type != "gate" or failure.exit_code:
        return failure
    from recoeval.pipeline.against.old_side import fitted_before
    from recoeval.pipeline.gate.base import MissingBaseError, Revision, find_base

    named, base = side.job.drift.against, None
    with suppress(MissingBaseError):
        base = Revision(named, named) if named else find_base()
    if base is None or not fitted_before(side, base.commit):
        return failure
    text = f"{failure.text}. It could run at {base.name}, so the gate fails"
    return Failure(text, Exit.FAILED, is_skipped=True)
