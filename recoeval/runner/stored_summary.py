"""A finished invocation's summary, read back from its folder."""

from dataclasses import fields
from pathlib import Path

from recoeval.core.errors import Exit, InputError
from recoeval.core.job import Label
from recoeval.records.job_folder import read_job, read_verdict
from recoeval.records.outcome import ITEMS_IN_MEMORY, Failure, Outcome, Summary
from recoeval.records.provenance import Provenance
from recoeval.records.sweep import Sweep, SweepJob, sweep_file
from recoeval.runner.run_folder import read_sweep


def read_summary(folder: Path) -> Summary:
    """For a job of a sweep, that is the sweep's."""
    if (sweep := read_sweep(folder)) is not None:
        return _of_sweep(folder, sweep)
    around = read_sweep(folder.parent) if sweep_file(folder.parent) else None
    if around is not None and any(job.folder == folder.name for job in around.jobs):
        return _of_sweep(folder.parent, around)
    results = read_job(folder)
    report, verdict = results.report, read_verdict(folder, results.report)
    parts = [results.experiment, report.case.name, report.system.name, f"seed-{report.case.seed}"]
    is_pinned = results.config["drift"]["name"]
    name = "/".join(filter(None, parts)) if is_pinned else verdict.baseline.name
    job = Outcome(Label(name=name, redact=results.redact), folder, results, verdict)
    return Summary(folder, [job], provenance=results.provenance)


def _of_sweep(folder: Path, sweep: Sweep) -> Summary:
    """With the provenance of its last job, since a sweep stores none of its own."""
    jobs, room = [], ITEMS_IN_MEMORY
    for entry in sweep.jobs:
        job = _job(folder, entry)
        room -= job.stored_items
        jobs.append(job if room >= 0 else job.without_lists())
    made = [job.results.provenance for job in jobs if job.results is not None]
    if not made:
        raise InputError("no job of this sweep finished", str(folder), "run it again")
    return Summary(
        folder,
        jobs,
        sweep.reasons,
        Exit.FAILED if sweep.reasons else Exit.DONE,
        sweep.leaderboards,
        sweep.over_seeds,
        sweep.duplicates,
        Provenance(**{field.name: getattr(made[-1], field.name) for field in fields(Provenance)}),
    )


def _job(folder: Path, entry: SweepJob) -> Outcome:
    if entry.folder is None:
        failure = Failure(entry.reason or "", entry.exit_code, entry.outcome == "skipped")
        return Outcome(Label(name=entry.name, folder=entry.name), folder, failure=failure)
    own = folder / Path(entry.folder).name
    results = read_job(own)
    label = Label(
        name=entry.name,
        folder=own.name,
        overrides=entry.overrides,
        varied=entry.varied,
        redact=results.redact,
    )
    return Outcome(label, own, results, read_verdict(own, results.report))
