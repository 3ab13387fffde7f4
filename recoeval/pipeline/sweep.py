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


def launcher_of(invocation: Invocation, library: Library, plan: Plan) -> "Launcher | None":
    """Return the launcher that the invocation names, if there is work for one."""
    if any(job.shards > 1 and not job.is_divided for job in plan.jobs):
        logger.info("shards divides your own system. A built-in one runs here, on all cores.")
    has_work = invocation.is_sweep or any(job.is_divided for job in plan.jobs)
    if not has_work or invocation.launcher == "basic":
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
                sent = []
                for number, side in enumerate(to_run, 1):
                    # A divided job needs the launcher's workers for its shards.
                    if side.workspace.launcher and not side.job.is_divided:
                        sent.append(side)
                        continue
                    with stage(f"job {number} of {len(to_run)}"):
                        self._finished(_run_isolated(run_job, side, self.folder))
                if sent:
                    self._launch(run_job, sent)
        except KeyboardInterrupt:
            return publish_interrupted()
        clear_job(self.folder)
        return publish(self._outcomes())

    def _launch(self, run_job: RunJob, sides: list[NewSide]) -> None:
        def ended(label: Label, failure: Failure | None) -> None:
            folder = self.folder / label.folder
            if failure is None:
                self._finished(Outcome(label, folder, read_job(folder), read_verdict(folder)))
            else:
                self._finished(Outcome(label, folder, failure=failure))

        work = partial(_run_on_worker, run_job, self.folder, sides[0].config_dirs)
        tasks = [(side.job_config, side.job.label) for side in sides]
        sides[0].workspace.on_workers(tasks, work, ended)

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
