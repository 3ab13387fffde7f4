"""One job from its config to its written verdict: measure, compare, publish."""

import os
from dataclasses import replace
from pathlib import Path

from recoeval.core.errors import DEBUG_VARIABLE, RecoevalError
from recoeval.drift.readable_ids import with_baseline_titles
from recoeval.drift.store import find_baseline
from recoeval.drift.verdict import verdict_of
from recoeval.records.job_folder import clear_job, void_job
from recoeval.records.outcome import Outcome
from recoeval.records.verdict import CAUSE_UNTESTED, KEPT, BaselinePlace, Note
from recoeval.runner.failures import failure_of
from recoeval.runner.publishing import publish_job
from recoeval.runner.resuming import kept_results
from recoeval.studies.anchor import anchor_baseline, with_anchor
from recoeval.studies.comparing import compared
from recoeval.studies.new_side import NewSide

_KEPT = Note(KEPT, "This job was not run: output.resume kept its results from an earlier run.")


def run_job(side: NewSide, run_folder: Path) -> Outcome:
    job, label = side.job, side.job.label
    folder, prepared = run_folder / label.folder, side.workspace.prepare(job)
    # A damaged baseline stops the job before it has cost anything.
    (stored, source), anchor = find_baseline(job.drift, label.baseline), anchor_baseline(job)
    kept = kept_results(folder, job, prepared) if job.output.resume else None
    if kept is None:
        void_job(folder)
    results, finding, baseline = compared(side, kept, stored)
    if job.drift.blame and finding.status == "regressed":
        from recoeval.studies.blame.explaining import blame

        notes = tuple(note for note in finding.notes if note.code != CAUSE_UNTESTED)
        finding = replace(finding, notes=notes, blame=blame(side, baseline, results, finding))
    finding = with_anchor(finding, job, results, anchor)
    if kept is not None:
        finding = replace(finding, notes=(_KEPT, *finding.notes))
    is_revisions = finding.against is not None and finding.status != "no-baseline"
    place = BaselinePlace(
        label.baseline, "revision" if is_revisions else source, label.shares_baseline
    )
    verdict = verdict_of(finding, results, job.require, job.drift.type, place)
    if baseline is not None and verdict.comparison:
        results = with_baseline_titles(results, baseline, prepared.case.corpus)
    return publish_job(Outcome(label, folder, results, verdict, baseline), job.output)


def run_job_of_sweep(side: NewSide, run_folder: Path) -> Outcome:
    """Whatever ends one job, the others still run."""
    folder = run_folder / side.job.label.folder
    try:
        return run_job(side, run_folder)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE) and not isinstance(error, RecoevalError | MemoryError):
            raise
        clear_job(folder)
        return Outcome(side.job.label, folder, failure=failure_of(error))
