"""`diff A B`: run B against run A, as the gate would see it."""

from pathlib import Path

from recoeval.config.validation import stored_drift
from recoeval.core.errors import InputError
from recoeval.core.job import Label
from recoeval.core.stored import Json
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.drift.verdict import verdict_of
from recoeval.records.config_diff import DIFF_OUTPUT
from recoeval.records.job_folder import read_job
from recoeval.records.outcome import Outcome
from recoeval.records.record import as_json
from recoeval.records.results import Results
from recoeval.records.verdict import BaselinePlace
from recoeval.render.blocks import Block, Bullets, Heading, Paragraph
from recoeval.render.job_sections import job_blocks
from recoeval.render.sentences import job_headline
from recoeval.runner.run_folder import job_folders


def diff_runs(before: Path, after: Path, *, public: bool) -> tuple[list[Block], Json]:
    old, new = ({n: f for n, f in job_folders(run).items() if f} for run in (before, after))
    if len(old) == len(new) == 1:
        job = _compared(str(after), *old.values(), *new.values())
        subject = Paragraph(f"{after} against the baseline {before}", "quiet")
        blocks = [
            Heading(job_headline(job), 1),
            subject,
            *job_blocks(job, public=public, brief=True),
        ]
        return blocks, as_json(job.verdict)
    jobs = [_compared(name, old[name], new[name]) for name in new if name in old]
    if not jobs:
        fix = "name one job's folder from each"
        raise InputError("the runs have no job of the same name", f"{before} and {after}", fix)
    added, removed = [n for n in new if n not in old], [n for n in old if n not in new]
    moved = [job for job in jobs if job.verdict and job.verdict.status != "unchanged"]
    blocks = [Heading(f"{len(moved)} of {len(jobs)} shared jobs differ from {before}.", 1)]
    lines = [*(f"Added: {name}" for name in added), *(f"Removed: {name}" for name in removed)]
    blocks += [Bullets(lines)] if lines else []
    for job in moved:
        blocks += [Heading(job.name), Paragraph(job_headline(job))]
        blocks += job_blocks(job, public=public, brief=True)
    listed = [{"name": job.name, "verdict": as_json(job.verdict)} for job in jobs]
    return blocks, {
        "format": DIFF_OUTPUT.version,
        "jobs": listed,
        "added": added,
        "removed": removed,
    }


def _compared(name: str, before: Path, after: Path) -> Outcome:
    old, new = _measured(before), _measured(after)
    redact = old.redact or new.redact
    baseline = baseline_of(old, str(before), redact=redact)
    finding = against_baseline(baseline, new, stored_drift(new.config))
    verdict = verdict_of(finding, new.report, "diff", BaselinePlace(str(before), "run", False))
    return Outcome(Label(name=name, redact=redact), after, new, verdict)


def _measured(folder: Path) -> Results:
    results = read_job(folder)
    if not results.report.is_measured:
        cause = f"a run with the status {results.report.status} has no results to compare"
        raise InputError(cause, str(folder), "name a run that answered every query")
    return results
