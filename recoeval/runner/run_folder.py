"""An invocation's folder: making it, its summary files, and finding its jobs again."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError
from recoeval.core.files import cannot_write, write_atomic
from recoeval.core.job import OUTPUTS
from recoeval.core.stored import read_stored
from recoeval.drift.baseline import read_baseline
from recoeval.drift.store import LOCAL, baseline_path
from recoeval.evaluation.folder import REPORT, check_replaceable, clear_job
from recoeval.evaluation.results import FORMAT, Json
from recoeval.render.document import document
from recoeval.render.junit import junit
from recoeval.render.markdown import markdown
from recoeval.render.page import footer, page
from recoeval.render.summary import JobOutcome, Summary
from recoeval.render.web.document import summary_page
from recoeval.render.web.rivals import has_moved

SWEEP = "sweep.json"
LATEST = OUTPUTS / "latest"
_REVIEWS = OUTPUTS / "reviews"
_SUMMARY_FILES = (SWEEP, "summary.md", "summary.html", "junit.xml")


def make_run_folder(chosen: Path | None) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    folder = chosen or OUTPUTS / f"{stamp}-{os.urandom(3).hex()}"
    with suppress(OSError, InputError):
        OUTPUTS.mkdir()
        # Run folders hold users' data, which must not be committed by accident.
        write_atomic(OUTPUTS / ".gitignore", b"*\n")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    check_replaceable(folder)
    return folder


def begin(folder: Path, *, is_sweep: bool) -> None:
    """An earlier run's summary must not pass for this one's, even if this one is killed."""
    for name in _SUMMARY_FILES:
        with suppress(OSError):
            (folder / name).unlink()
    if is_sweep:
        clear_job(folder)
    with suppress(InputError):
        write_atomic(LATEST, os.fsencode(folder) + b"\n")


def with_reviews(summary: Summary) -> Summary:
    """The review's code takes long to import, so it is only asked where it may have an answer."""
    reports = [job.results.report for job in summary.jobs if job.results is not None]
    if not _REVIEWS.exists() and all(report["review_status"] == "not-run" for report in reports):
        return summary
    from recoeval.review.status import review_status

    jobs = [replace(j, review=review_status(j.results)) if j.results else j for j in summary.jobs]
    return replace(summary, jobs=jobs)


def write_summary(summary: Summary) -> None:
    text = markdown(page(summary, public=True), footer(summary))
    write_atomic(summary.folder / "summary.md", text.encode())
    write_atomic(summary.folder / "junit.xml", junit(summary))
    if summary.is_sweep:
        write_atomic(summary.folder / SWEEP, pretty_json(document(summary)))
    _write_page(summary)


def rewrite_page(folder: Path) -> None:
    """Render summary.html again from a stored run. For a job of a sweep, that is the sweep's."""
    from recoeval.runner.stored_summary import job_summary, sweep_summary

    sweep = read_sweep(folder)
    if sweep is None and (folder.parent / SWEEP).exists():
        around = read_sweep(folder.parent)
        if around is not None and any(job["folder"] == folder.name for job in around["jobs"]):
            folder, sweep = folder.parent, around
    summary = job_summary(folder) if sweep is None else sweep_summary(folder, sweep)
    _write_page(with_reviews(summary))


def _write_page(summary: Summary) -> None:
    shown = summary.jobs
    if summary.is_sweep:
        from recoeval.render.web.sweep_parts import detailed_jobs

        shown = detailed_jobs(summary)
    # A launcher's workers and a stored run hand over no baseline.
    lacking = {job for job in shown if job.baseline is None and job.has_lists and has_moved(job)}
    jobs = [_with_baseline(job) if job in lacking else job for job in summary.jobs]
    write_atomic(summary.folder / "summary.html", summary_page(replace(summary, jobs=jobs)))


def _with_baseline(job: JobOutcome) -> JobOutcome:
    """Only if it is still the one that the job was compared with."""
    assert job.results is not None and job.verdict is not None
    place, compared = job.verdict["baseline"], job.verdict["comparison"]["measures"]
    accepted = Path(job.results.config["drift"]["dir"]).expanduser()
    folder = LOCAL if place["source"] == "local" else accepted
    try:
        baseline = read_baseline(baseline_path(folder, place["name"]))
    except InputError:
        return job
    old, new = baseline.head["fingerprints"], job.results.report["fingerprints"]
    means = {name: e["before"] for name, e in compared.items() if e["before"] is not None}
    is_same = old["inputs"] == new["inputs"] and old["results"] != new["results"]
    is_same &= means.items() <= baseline.head["measures"].items()
    return replace(job, baseline=baseline) if is_same else job


def latest_run() -> Path:
    try:
        return Path(os.fsdecode(LATEST.read_bytes().rstrip(b"\n")))
    except OSError:
        raise InputError("nothing has been run here yet", str(OUTPUTS), "run a job first") from None


def read_sweep(folder: Path) -> Json | None:
    """None where the folder is a single job's."""
    if (folder / REPORT).exists():
        return None
    if not (folder / SWEEP).exists():
        raise InputError(
            f"not a finished run: it has neither {REPORT} nor {SWEEP}",
            str(folder),
            "name a run folder, or finish an interrupted sweep with output.resume=true",
        )
    return read_stored(folder / SWEEP, "sweep's summary", FORMAT, "run the sweep again")


def job_folders(folder: Path) -> dict[str, Path | None]:
    """By name, without skipped jobs; None for a job that did not finish."""
    sweep = read_sweep(folder)
    if sweep is None:
        return {"": folder}
    return {
        job["name"]: job["folder"] and folder / Path(job["folder"]).name
        for job in sweep["jobs"]
        if job["outcome"] != "skipped"
    }
