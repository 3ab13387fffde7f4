"""One job from its config to its written verdict: measure, compare, publish."""

import os
from dataclasses import replace
from pathlib import Path

from recoeval.core.errors import DEBUG_VARIABLE, RecoevalError
from recoeval.core.job import Job
from recoeval.drift.readable_ids import with_baseline_titles
from recoeval.drift.store import find_baseline
from recoeval.drift.verdict import finding_for, verdict_of
from recoeval.records.job_folder import clear_job
from recoeval.records.outcome import Outcome
from recoeval.records.verdict import KEPT, BaselinePlace, Note
from recoeval.runner.failures import failure_of
from recoeval.runner.publishing import publish_job
from recoeval.runner.resuming import kept_results
from recoeval.runner.workspace import Workspace
from recoeval.studies.anchor import anchor_baseline, with_anchor

_KEPT = Note(KEPT, "This job was not run: output.resume kept its results from an earlier run.")


def run_job(job: Job, workspace: Workspace, run_folder: Path) -> Outcome:
    label, folder = job.label, run_folder / job.label.folder
    # A damaged baseline stops the job before it has cost anything.
    baseline, source = find_baseline(job.drift, label.baseline)
    anchor = anchor_baseline(job)
    kept = kept_results(folder, job, workspace.prepare(job)) if job.output.resume else None
    if kept is None:
        clear_job(folder)
    results = kept or workspace.measure(job)
    finding = with_anchor(finding_for(results, job.drift, label, baseline), job, results, anchor)
    if kept is not None:
        finding = replace(finding, notes=(_KEPT, *finding.notes))
    place = BaselinePlace(label.baseline, source, label.shares_baseline)
    verdict = verdict_of(finding, results, job.require, job.drift.type, place)
    if baseline is not None and verdict.comparison:
        results = with_baseline_titles(results, baseline, workspace.prepare(job).case.corpus)
    return publish_job(Outcome(label, folder, results, verdict, baseline))


def run_job_of_sweep(job: Job, workspace: Workspace, run_folder: Path) -> Outcome:
    """Whatever ends one job, the others still run."""
    folder = run_folder / job.label.folder
    try:
        return run_job(job, workspace, run_folder)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE) and not isinstance(error, RecoevalError | MemoryError):
            raise
        clear_job(folder)
        return Outcome(job.label, folder, failure=failure_of(error))
