"""Writing what was measured: a job's folder, and an invocation's summaries."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recoeval.core.canonical import compact_json, pretty_json
from recoeval.core.errors import InputError
from recoeval.core.job import OUTPUTS, OutputSettings
from recoeval.core.progress import stage
from recoeval.core.stored import Json
from recoeval.drift.baseline import opened_head
from recoeval.drift.baseline_file import read_baseline
from recoeval.drift.store import LOCAL, baseline_path
from recoeval.records.job_folder import Layout, write_job
from recoeval.records.outcome import Outcome, Summary
from recoeval.records.run_files import COMPACT_SWEEP, JUNIT, MARKDOWN, PAGE, SWEEP, write_file
from recoeval.render.document import document
from recoeval.render.junit import junit
from recoeval.render.markdown import markdown
from recoeval.render.page import footer, page
from recoeval.render.web.document import summary_page
from recoeval.render.web.rivals import has_moved

_REVIEWS = OUTPUTS / "reviews"


@stage("writing the job's files")
def publish_job(job: Outcome, output: OutputSettings) -> Outcome:
    """Returns it as it was written, so that no view shows more than the files do."""
    assert job.results is not None and job.verdict is not None
    provenance = replace(job.results.provenance, overrides=job.label.overrides)
    results = replace(job.results, provenance=provenance)
    # CI reads a single job's report and verdict. A sweep has them all in its own file.
    compact: Layout = "archived" if job.label.folder else "packed"
    written = write_job(job.folder, results, job.verdict, compact if output.compact else "plain")
    return replace(job, results=written)


@stage("writing the summary")
def publish_summary(summary: Summary, *, is_compact: bool = False) -> tuple[Summary, Json]:
    """Returns it with its reviews, and the JSON to print."""
    summary = _with_reviews(summary)
    for write in _VIEWS:
        write(summary)
    printed = document(summary)
    if summary.single is None and is_compact:
        from recoeval.records.archives import compressed

        record = compact_json(printed)
        write_file(summary.folder, COMPACT_SWEEP, compressed(record + b"\n"))
    elif summary.single is None:
        write_file(summary.folder, SWEEP, pretty_json(printed))
    return summary, printed


def publish_where_free(summary: Summary) -> None:
    """Write each view of a failed run whose name is not taken by an input or a user's file."""
    for write in _VIEWS:
        with suppress(InputError):
            write(summary)


def rewrite_page(folder: Path) -> None:
    """Render summary.html again from a stored run. For a job of a sweep, that is the sweep's."""
    from recoeval.runner.stored_summary import read_summary

    _write_page(_with_reviews(read_summary(folder), is_stored=True))


def _with_reviews(summary: Summary, *, is_stored: bool = False) -> Summary:
    """The review's code takes long to import, so it is only asked where it may have an answer."""
    may_have_one = is_stored or _REVIEWS.exists()
    if not may_have_one and not any(report.is_protocol for report in summary.reports):
        return summary
    from recoeval.review.status import review_status

    jobs = [replace(j, review=review_status(j.results)) if j.results else j for j in summary.jobs]
    return replace(summary, jobs=jobs)


def _write_markdown(summary: Summary) -> None:
    text = markdown(page(summary, public=True), footer(summary))
    write_file(summary.folder, MARKDOWN, text.encode())


def _write_junit(summary: Summary) -> None:
    write_file(summary.folder, JUNIT, junit(summary))


def _write_page(summary: Summary) -> None:
    shown = summary.jobs
    if len(shown) > 1:
        from recoeval.render.web.sweep_parts import detailed_jobs

        shown = detailed_jobs(summary)
    # A launcher's workers and a stored run hand over no baseline.
    lacking = {job for job in shown if job.baseline is None and job.has_lists and has_moved(job)}
    jobs = [_with_baseline(job) if job in lacking else job for job in summary.jobs]
    write_file(summary.folder, PAGE, summary_page(replace(summary, jobs=jobs)))


_VIEWS = _write_markdown, _write_junit, _write_page


def _with_baseline(job: Outcome) -> Outcome:
    """Only if it is still the one that the job was compared with."""
    assert job.results is not None and job.verdict is not None and job.verdict.comparison
    place, compared = job.verdict.baseline, job.verdict.comparison.measures
    accepted = Path(job.results.config["drift"]["dir"]).expanduser()
    try:
        baseline = read_baseline(
            baseline_path(LOCAL if place.source == "local" else accepted, place.name)
        )
    except InputError:
        return job
    old, new = opened_head(baseline.head, job.results).fingerprints, job.results.report.fingerprints
    means = {name: change.before for name, change in compared.items() if change.before is not None}
    is_same = old.inputs == new.inputs and old.results != new.results
    is_same &= means.items() <= baseline.head.measures.items()
    return replace(job, baseline=baseline) if is_same else job
