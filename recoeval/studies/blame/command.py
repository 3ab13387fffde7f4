"""`recoeval blame`: the gate's comparison and the search for its causes, with nothing written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.core.errors import IncompleteError, InputError
from recoeval.core.job import Job
from recoeval.drift.redaction import own_redactor, slice_hider
from recoeval.drift.store import find_baseline
from recoeval.records.blame import Blame
from recoeval.runner.plan import plan
from recoeval.runner.workspace import temporary_workspace
from recoeval.studies.blame.explaining import blame
from recoeval.studies.blame.trials import with_spare_cassette
from recoeval.studies.comparing import compared
from recoeval.studies.new_side import NewSide


def blame_jobs(
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    max_runs: int,
    *,
    by_commit: bool,
    public: bool,
) -> list[tuple[Job, Blame]]:
    """`max_runs` holds for each job. What is `public` has no slice value that redaction hides."""
    invocation = expand(overrides, Library(Path.cwd(), config_dirs), multirun=True)
    found = []
    with temporary_workspace() as workspace:
        jobs = [_writing_nothing(job, workspace.scratch) for job in jobs_of(invocation)]
        for job in plan(jobs, workspace.cases, is_sweep=len(jobs) > 1).to_run:
            side = NewSide(job, invocation.recipes[job.label.source], workspace, config_dirs)
            found.append((job, _blamed(side, max_runs, by_commit, public)))
    if not found:
        raise InputError("no job fits its case", "the command line", "run the gate to see why")
    return found


def _writing_nothing(job: Job, scratch: Path) -> Job:
    if getattr(job.case, "write_split", None) is not None:
        job = replace(job, case=job.case.model_copy(update={"write_split": None}))
    mode = "local" if job.drift.type == "none" else job.drift.type
    drift = job.drift.model_copy(update={"type": mode, "latency": None})
    return with_spare_cassette(replace(job, drift=drift), scratch)


def _blamed(side: NewSide, max_runs: int, by_commit: bool, public: bool) -> Blame:
    label = side.job.label
    stored, _ = find_baseline(side.job.drift, label.baseline)
    if stored is None and side.job.drift.against is None:
        cause = f"there is no baseline named {label.baseline}, so there is no loss to explain"
        raise InputError(cause, label.name, "accept a good run first, or set drift.against=REV")
    results, finding, baseline = compared(side, None, stored)
    if finding.comparison is None:
        kind = IncompleteError if results.report.status == "incomplete" else InputError
        cause = " ".join(note.text for note in finding.reasons)
        raise kind(
            f"there is no comparison to explain. {cause}", label.name, "run the gate to see more"
        )
    found = blame(side, baseline, results, finding, max_runs=max_runs, by_commit=by_commit)
    return (
        slice_hider(results, own_redactor(results))(found) if public and results.redact else found
    )
