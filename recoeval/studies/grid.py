"""A command's jobs, all known in advance, from its overrides to its written summary."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.output_places import output_places
from recoeval.config.sweeps import Invocation, expand
from recoeval.core.ending import if_abandoned, waited_for
from recoeval.core.errors import Exit, InputError
from recoeval.core.job import DriftSettings, Job, OutputSettings
from recoeval.core.progress import stage
from recoeval.core.stored import Json
from recoeval.drift.store import without_experiment, without_job
from recoeval.evaluation.leaderboards import leaderboards, over_seeds
from recoeval.records.job_folder import clear_job, void_job
from recoeval.records.outcome import ITEMS_IN_MEMORY, Failure, Outcome, Summary
from recoeval.records.provenance import Provenance
from recoeval.records.run_files import SUMMARY_FILES, holds_a_run, remove_files
from recoeval.records.verdict import Note
from recoeval.render.document import add_provenance
from recoeval.render.sentences import state, was_kept
from recoeval.runner import failures
from recoeval.runner.case_store import CaseStore
from recoeval.runner.plan import Plan, plan
from recoeval.runner.provenance import stamped
from recoeval.runner.publishing import publish_summary
from recoeval.runner.run_folder import (
    check_outputs,
    make_run_folder,
    mark_finished,
    mark_unfinished,
    running_in,
    void_printed_copy,
    write_printed_copy,
)
from recoeval.runner.workspace import Workspace
from recoeval.studies.gate import run_job, run_job_of_sweep
from recoeval.studies.new_side import NewSide

if TYPE_CHECKING:
    from recoeval.config.launchers import Launcher

logger = logging.getLogger(__name__)


class Finished(NamedTuple):
    """`printed` is the JSON for standard output."""

    summary: Summary
    printed: Json
    output: OutputSettings


def run_grid(
    overrides: Sequence[str], *, multirun: bool = False, config_dirs: Sequence[Path] = ()
) -> Finished:
    mark_unfinished()
    with failures_published(overrides, config_dirs):
        library = Library(Path.cwd(), config_dirs)
        invocation = expand(overrides, library, multirun=multirun)
        jobs, cases = jobs_of(invocation), CaseStore()
        output = jobs[0].output
        if output.resume and output.dir is None:
            fix = "name it with output.dir=RUN"
            raise InputError("there is no run to resume", "output.resume", fix)
        check_outputs(jobs)
        planned = plan(jobs, cases, is_sweep=invocation.is_sweep)
        # Planning has imported the user's code, and named the jobs' folders.
        check_outputs(planned.jobs)
        launcher = _launcher(invocation, library)
        folder = make_run_folder(output.dir)
    with (
        failures_published(overrides, config_dirs, folder),
        running_in(folder, output.file) as scratch,
    ):
        workspace = Workspace(scratch, cases=cases)

        def publish(outcomes: list[Outcome]) -> Finished:
            summary = _summarise(planned, outcomes, workspace, folder, invocation)
            summary, printed = publish_summary(summary, is_compact=output.compact)
            if output.provenance:
                add_provenance(printed, summary)
            write_printed_copy(output.file, printed)
            return Finished(summary, printed, output)

        if invocation.is_sweep:
            result = _run_sweep(planned, workspace, folder, invocation, library, launcher, publish)
        else:
            side = _side(planned.jobs[0], workspace, invocation, library)
            result = publish([run_job(side, folder)])
    mark_finished()
    return result


@contextmanager
def failures_published(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), folder: Path | None = None
) -> Iterator[None]:
    """Where a run fails, nothing that an earlier run left in its place may still pass."""

    def publish(error: BaseException) -> None:
        mark_unfinished()
        places, failure = output_places(overrides, config_dirs), failures.failure_of(error)
        place = folder
        if place is None and "dir" in places and holds_a_run(places["dir"]):
            place = places["dir"]
        if place is not None:
            # The message may quote the data, and whether that may be posted is not known here.
            failures.publish_failure(place, failure, redact=True)
        if "file" in places:
            void_printed_copy(places["file"], failure)

    with if_abandoned(lambda: publish(KeyboardInterrupt())):
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            publish(error)
            raise


def _side(job: Job, workspace: Workspace, invocation: Invocation, library: Library) -> NewSide:
    return NewSide(job, invocation.recipes[job.label.source], workspace, library.given_dirs)


def _skip(side: NewSide, failure: Failure) -> Failure:
    """Under `drift.against`, a job that the old system could run stands for a baseline."""
    if side.job.drift.against is None or side.job.drift.type != "gate" or failure.exit_code:
        return failure
    from recoeval.studies.against.old_side import fitted_before

    text = f"{failure.text}. It could run at {side.job.drift.against}, so the gate fails"
    return Failure(text, Exit.FAILED, is_skipped=True) if fitted_before(side) else failure


def _launcher(invocation: Invocation, library: Library) -> "Launcher | None":
    """Made early, so that a mistake in its settings leaves no run folder."""
    if not invocation.is_sweep or invocation.launcher == "basic":
        return None
    from recoeval.config.launchers import Launcher

    return Launcher(invocation.launcher, invocation.launcher_settings, library.config_dirs)


def _run_sweep(
    planned: Plan,
    workspace: Workspace,
    folder: Path,
    invocation: Invocation,
    library: Library,
    launcher: "Launcher | None",
    publish: Callable[[list[Outcome]], Finished],
) -> Finished:
    void_job(folder)
    done: dict[int, Outcome] = {}
    room = ITEMS_IN_MEMORY

    def finished(job: Outcome) -> None:
        nonlocal room
        room -= job.stored_items
        done[job.label.source] = job if room >= 0 else job.without_lists()
        result = state(job) + " (kept, and not run again)" * was_kept(job)
        logger.info("[%d/%d] %s: %s", len(done), len(planned.to_run), job.name, result)

    how_to_resume = f"To continue, repeat the command with output.dir={folder} output.resume=true"

    def outcomes() -> list[Outcome]:
        skipped = {
            job.label.source: _skip(_side(job, workspace, invocation, library), failure)
            for job in planned.jobs
            if (failure := planned.skipped.get(job.label.source))
        }
        stopped = Failure(f"Interrupted. {how_to_resume}", Exit.INCOMPLETE)
        return [
            done.get(label.source)
            or Outcome(label, folder / label.folder, failure=skipped.get(label.source, stopped))
            for label in (job.label for job in planned.jobs)
        ]

    @waited_for()
    def publish_interrupted() -> Finished:
        logger.warning("Interrupted. %s", how_to_resume)
        # An abandoned run has been marked as failed by now, which would hide its finished jobs.
        remove_files(folder, SUMMARY_FILES)
        return publish(outcomes())

    try:
        with if_abandoned(publish_interrupted, is_last=True):
            if launcher is None:
                for number, job in enumerate(planned.to_run, 1):
                    side = _side(job, workspace, invocation, library)
                    with stage(f"job {number} of {len(planned.to_run)}"):
                        finished(run_job_of_sweep(side, folder))
            else:
                from recoeval.studies.launching import Workers, run_launched

                workers = Workers(launcher, workspace, folder)
                run_launched(planned.to_run, workers, invocation, library, finished)
    except KeyboardInterrupt:
        return publish_interrupted()
    clear_job(folder)
    return publish(outcomes())


def _summarise(
    planned: Plan,
    jobs: list[Outcome],
    workspace: Workspace,
    folder: Path,
    invocation: Invocation,
) -> Summary:
    reasons = _unclaimed_baselines(planned, invocation)
    code = Exit.FAILED if reasons else Exit.DONE
    if not planned.to_run:
        reasons.insert(0, Note("all-skipped", "Every job was skipped, so nothing was checked."))
        code = Exit.BAD_INPUT
    summary = Summary(
        folder,
        jobs,
        reasons,
        code,
        leaderboards(jobs, planned.jobs[0].drift.alpha),
        over_seeds(jobs),
        planned.duplicates,
    )
    own = summary.single and summary.single.results
    made = own.provenance if own else stamped(Provenance(), workspace.repository)
    return replace(summary, provenance=made)


def _unclaimed_baselines(planned: Plan, invocation: Invocation) -> list[Note]:
    """A job or an experiment that is gone must not take its check with it unseen."""
    gates = [job for job in planned.jobs if job.drift.type == "gate"]
    claimed = [job.label.baseline for job in planned.jobs]
    whole = {(job.drift.dir, job.experiment or "") for job in gates}
    notes = [
        Note(
            "baseline-without-job",
            f"The baseline {path} is for a job that experiment {experiment} no longer runs, so it "
            "was not checked. Bring the job back, or delete that file.",
        )
        for folder, experiment in sorted(whole)
        if experiment in invocation.whole_experiments
        for path in without_job(folder, experiment, claimed)
    ]
    if (known := invocation.known_experiments) is None or not gates:
        return notes
    return notes + [
        Note(
            "baseline-without-experiment",
            f"The baseline {path} is for the experiment {experiment}, which no longer exists, so "
            "it was not checked. Bring the experiment back, or delete that file.",
        )
        for folder in sorted({DriftSettings().dir, *(job.drift.dir for job in gates)})
        for path, experiment in without_experiment(folder, known, claimed)
    ]
