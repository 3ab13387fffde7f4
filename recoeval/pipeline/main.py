"""The main path, from YAML to the exit code.

`run_jobs` plans a command's jobs and publishes their summary. `run_job` takes each job through
the other steps: run, score, compare, decide and publish.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import Invocation, expand
from recoeval.config.trees import select
from recoeval.model.errors import Exit, InputError
from recoeval.model.job import OutputSettings
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.record import Json
from recoeval.model.records.results import Baseline, Provenance, Results
from recoeval.model.records.verdict import CAUSE_UNTESTED, KEPT, BaselinePlace, Note
from recoeval.model.secrets import hide
from recoeval.pipeline.evaluation.design import depends_on_provider
from recoeval.pipeline.gate.base import is_ci
from recoeval.pipeline.gate.comparing import against_baseline
from recoeval.pipeline.gate.verdict import local_finding, verdict_of, why_not_compared
from recoeval.pipeline.leaderboards import leaderboards, over_seeds
from recoeval.pipeline.plan import Plan, plan, unclaimed_baselines
from recoeval.pipeline.prepare import CaseStore
from recoeval.pipeline.provenance import stamped
from recoeval.pipeline.publish import failures_published, publish_job, publish_summary
from recoeval.pipeline.sweep import SweepRun, launcher_of
from recoeval.pipeline.workspace import Compared, NewSide, Workspace, kept_results
from recoeval.report.page import Page
from recoeval.report.sentences import first_sentence
from recoeval.report.summary import add_provenance
from recoeval.store.baselines import find_baseline, with_baseline_titles
from recoeval.store.job_folder import void_job
from recoeval.store.run_folder import (
    KEPT_SHARDS,
    check_outputs,
    make_run_folder,
    mark_finished,
    mark_unfinished,
    running_in,
    write_printed_copy,
)

_KEPT = Note(KEPT, "This job was not run: output.resume kept its results from an earlier run.")


class FinishedRun(NamedTuple):
    """A run that has been written. `summary.exit_code` ends the command, which prints `printed`."""

    summary: Summary
    page: Page
    printed: Json
    output: OutputSettings


def run_jobs(
    overrides: Sequence[str], *, multirun: bool = False, config_dirs: Sequence[Path] = ()
) -> FinishedRun:
    """Run the jobs that the overrides describe, and write their files."""
    mark_unfinished()

    # Plan. Every job is composed, validated and fitted to its case before anything is written.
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
        # Planning has imported the user's code and named the jobs' folders, so check again.
        check_outputs(planned.jobs)
        launcher = launcher_of(invocation, library, planned)
        folder = make_run_folder(output.dir)

    # Run each job, and publish the summary of all.
    with (
        failures_published(overrides, config_dirs, folder),
        running_in(folder, output.file) as scratch,
    ):
        kept_shards = folder / KEPT_SHARDS
        if not output.resume:
            shutil.rmtree(kept_shards, ignore_errors=True)
        workspace = Workspace(scratch, cases=cases, launcher=launcher, kept_shards=kept_shards)
        sides = {
            job.label.source: NewSide(
                job, invocation.job_configs[job.label.source], workspace, library.given_dirs
            )
            for job in planned.jobs
        }

        def publish(outcomes: list[Outcome]) -> FinishedRun:
            summary = _summarise(planned, outcomes, workspace, folder, invocation)
            summary, page, printed = publish_summary(summary, is_compact=output.compact)
            if output.provenance:
                add_provenance(printed, summary)
            write_printed_copy(output.file, printed)
            return FinishedRun(summary, page, printed, output)

        if invocation.is_sweep:
            finished = SweepRun(planned, sides, folder).run(run_job, publish)
        else:
            finished = publish([run_job(side, folder) for side in sides.values()])
        if all(job.exit_code != Exit.INCOMPLETE for job in finished.summary.jobs):
            shutil.rmtree(kept_shards, ignore_errors=True)
    mark_finished()
    return finished


def run_job(side: NewSide, run_folder: Path) -> Outcome:
    """Take one job from its config to its written verdict."""
    job, label = side.job, side.job.label
    folder, prepared = run_folder / label.folder, side.workspace.prepare(job)
    # The baselines are read first, so that a damaged one stops the job before it costs anything.
    stored, source = find_baseline(job.drift, label.baseline)
    kept = kept_results(folder, job, prepared) if job.output.resume else None
    if kept is None:
        void_job(folder)

    # Run, score and compare.
    results, finding, baseline = measure_and_compare(side, kept, stored)
    if job.drift.blame and finding.status == "regressed":
        from recoeval.pipeline.blame.explaining import blame

        notes = tuple(note for note in finding.notes if note.code != CAUSE_UNTESTED)
        finding = replace(finding, notes=notes, blame=blame(side, baseline, results, finding))
    if kept is not None:
        finding = replace(finding, notes=(_KEPT, *finding.notes))

    # Decide. The verdict holds the job's exit code.
    is_revisions = finding.against is not None and finding.comparison is not None
    place = BaselinePlace(
        label.baseline, "revision" if is_revisions else source, label.shares_baseline
    )
    mode, is_guarded = job.drift.type, _is_guarded(side)
    verdict = verdict_of(finding, results, job.require, mode, place, is_guarded=is_guarded)

    # Publish.
    if baseline is not None and verdict.comparison:
        results = with_baseline_titles(results, baseline, prepared.case.corpus)
    results = replace(results, provenance=replace(results.provenance, about=_about(side)))
    return publish_job(Outcome(label, folder, results, verdict, baseline), job.output)


def measure_and_compare(side: NewSide, kept: Results | None, stored: Baseline | None) -> Compared:
    """Measure a job, unless its results were `kept`, and compare it with what came before."""
    job, drift, references = side.job, side.job.drift, None
    if drift.type == "gate" or (drift.type == "local" and (drift.against or drift.anchor)):
        from recoeval.pipeline.comparisons import compared, references_of

        references = references_of(side, stored)
    results = kept or side.workspace.measure(job)
    if (unchecked := why_not_compared(results.report, drift)) is not None:
        return Compared(results, unchecked, stored)
    if references is not None:
        return compared(references, results, confirm=drift.type == "gate")
    finding = local_finding(results, drift, job.label, stored)
    if stored is not None and finding.status == "regressed" and _is_guarded(side):
        from recoeval.pipeline.gate.confirming import confirmed

        again = partial(against_baseline, stored, drift=drift)
        results, finding = confirmed(side, results, finding, again)
    return Compared(results, finding, stored)


def _about(side: NewSide) -> dict[str, str]:
    """Say in a sentence what the job's case is, and each option that takes part in a system."""
    job, about = side.job, side.job_config.about
    used = {f"case={job.config['choices']['case']}"}
    used |= {f"provider={job.provider_name}"} if depends_on_provider(job) else set()
    for own in (job.system, *job.references.values()):
        used |= {f"retriever={own.used_retriever}", f"strategy={own.strategy_name}"}
    return {option: first_sentence(hide(about[option])) for option in about if option in used}


def _is_guarded(side: NewSide) -> bool:
    """Whether a job runs in CI, and neither chose `drift=local` nor sweeps a parameter."""
    job, config = side.job, side.job_config
    typed = {override.key for override in config.overrides if not override.from_experiment}
    is_swept = job.label.shares_baseline or bool(typed & job.label.varied.keys() - {"experiment"})
    own_layers = (layer for layer in config.layers if layer.group != "drift")
    is_chosen = "drift" in job.chosen or "drift.type" in typed
    is_chosen |= any(select(layer.tree, ("drift", "type")) for layer in own_layers)
    return is_ci() and job.drift.type == "local" and not (is_chosen or is_swept)


def _summarise(
    planned: Plan,
    jobs: list[Outcome],
    workspace: Workspace,
    folder: Path,
    invocation: Invocation,
) -> Summary:
    """Collect the outcomes, with the failures that belong to no single job."""
    reasons = unclaimed_baselines(planned, invocation)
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
