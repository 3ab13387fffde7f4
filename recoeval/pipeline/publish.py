"""Writes a job's folder and an invocation's summaries, also for a run that failed."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from recoeval.config.sweeps import output_places
from recoeval.io.files import locked
from recoeval.model.errors import Exit, InputError, RecoevalError
from recoeval.model.hashing import compact_json, pretty_json
from recoeval.model.interrupts import if_abandoned
from recoeval.model.job import OUTPUTS, Label, OutputSettings
from recoeval.model.progress import stage
from recoeval.model.records.outcome import (
    COMPACT_SWEEP,
    SWEEP,
    Failure,
    Outcome,
    Summary,
)
from recoeval.model.records.record import Json
from recoeval.model.records.results import Baseline, Provenance
from recoeval.model.records.verdict import RUN_FAILED, BaselinePlace, Check, Verdict
from recoeval.model.secrets import hide
from recoeval.pipeline.evaluation.judging import with_calibrations
from recoeval.pipeline.provenance import repository_state, stamped
from recoeval.report import views
from recoeval.report.page import Page
from recoeval.report.summary import document, page
from recoeval.report.web.queries import has_moved
from recoeval.store.baseline_file import read_baseline
from recoeval.store.baselines import LOCAL, baseline_path, opened_head
from recoeval.store.job_folder import (
    JUNIT,
    MARKDOWN,
    PAGE,
    SUMMARY_FILES,
    Layout,
    compressed,
    holds_a_run,
    read_judge_checks,
    remove_files,
    write_file,
    write_job,
    write_verdict,
)
from recoeval.store.run_folder import mark_unfinished, read_summary, void_printed_copy

logger = logging.getLogger(__name__)

_REVIEWS = OUTPUTS / "reviews"


@stage("writing the job's files")
def publish_job(job: Outcome, output: OutputSettings) -> Outcome:
    """Write a job's folder. Return it as written, so that no view shows more than its files."""
    assert job.results is not None and job.verdict is not None
    provenance = replace(job.results.provenance, overrides=job.label.overrides)
    results = replace(job.results, provenance=provenance)
    # CI reads a single job's report and verdict. A sweep has them all in its own file.
    compact: Layout = "archived" if job.label.folder else "packed"
    written = write_job(job.folder, results, job.verdict, compact if output.compact else "plain")
    return replace(job, results=written)


@stage("writing the summary")
def publish_summary(summary: Summary, *, is_compact: bool = False) -> tuple[Summary, Page, Json]:
    """Write the summary's files. Return it with its reviews, its record and the JSON to print."""
    summary = _with_reviews(_with_judge_checks(summary))
    shown = _write_views(summary)
    printed = document(summary)
    if summary.single is None and is_compact:
        record = compact_json(printed)
        write_file(summary.folder, COMPACT_SWEEP, compressed(record + b"\n"))
    elif summary.single is None:
        write_file(summary.folder, SWEEP, pretty_json(printed))
    return summary, shown, printed


def rewrite_views(folder: Path, baseline: Baseline | None = None) -> None:
    """Write a stored run's summaries again. For a job of a sweep, those are the sweep's.

    `baseline` is the old side of the job in `folder`, which no file holds if a commit was run.
    """
    summary = _with_reviews(_with_judge_checks(read_summary(folder)), is_stored=True)
    jobs = [replace(j, baseline=baseline) if j.folder == folder else j for j in summary.jobs]
    summary = replace(summary, jobs=jobs)
    _write_views(summary)


def refresh_views(folder: Path, news: str) -> None:
    """Show something that has been stored beside a run, from any folder. A failure only warns."""
    from recoeval.store.reviews.rounds import as_typed, project_of

    folder = folder.resolve()
    try:
        # The views also show the baseline, whose path starts at the project's folder.
        with chdir(project_of(folder)):
            rewrite_views(Path(as_typed(folder)))
    except InputError as error:
        logger.warning("The summaries in %s do not show %s: %s", folder, news, error.cause)


def _with_judge_checks(summary: Summary) -> Summary:
    """Add what `recoeval calibrate` has found out about each job's judge since it ran."""
    jobs = [
        replace(job, results=with_calibrations(job.results, found))
        if job.results and (found := read_judge_checks(job.folder, job.results))
        else job
        for job in summary.jobs
    ]
    return replace(summary, jobs=jobs)


def _with_reviews(summary: Summary, *, is_stored: bool = False) -> Summary:
    """Add each job's review status. That code is slow to import, so it loads only where needed."""
    may_have_one = is_stored or _REVIEWS.exists()
    if not may_have_one and not any(report.is_protocol for report in summary.reports):
        return summary
    from recoeval.store.reviews.status import review_status

    jobs = [replace(j, review=review_status(j.results)) if j.results else j for j in summary.jobs]
    return replace(summary, jobs=jobs)


def _write_views(summary: Summary, *ignored: type[Exception]) -> Page:
    """Write the views to post and the page, and return the page's record for the terminal."""
    posted, local = page(summary, public=True), page(_with_baselines(summary), public=False)
    drawn = {MARKDOWN: views.comment(posted), JUNIT: views.junit(posted), PAGE: views.html(local)}
    for name, content in drawn.items():
        with suppress(*ignored):
            write_file(summary.folder, name, content)
    return local


def _with_baselines(summary: Summary) -> Summary:
    shown = summary.jobs
    if len(shown) > 1:
        from recoeval.report.sweep import detailed_jobs

        shown = detailed_jobs(summary)
    # A launcher's workers and a stored run hand over no baseline.
    lacking = {job for job in shown if job.baseline is None and job.has_lists and has_moved(job)}
    jobs = [_with_baseline(job) if job in lacking else job for job in summary.jobs]
    return replace(summary, jobs=jobs)


def _with_baseline(job: Outcome) -> Outcome:
    """Add the stored baseline to a job, if it is still the one that the job was compared with."""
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


@contextmanager
def failures_published(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), folder: Path | None = None
) -> Iterator[None]:
    """Write any failure of the block in place of an earlier run's verdict, which may pass."""

    def publish(error: BaseException) -> None:
        mark_unfinished()
        places, failure = output_places(overrides, config_dirs), failure_of(error)
        place = folder
        if place is None and "dir" in places and holds_a_run(places["dir"]):
            place = places["dir"]
        if place is not None:
            # The message may quote the data, and whether that may be posted is not known here.
            _publish_failure(place, failure, redact=True)
        if "file" in places:
            void_printed_copy(places["file"], failure)

    with if_abandoned(lambda: publish(KeyboardInterrupt())):
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            publish(error)
            raise


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, RecoevalError):
        return Failure(hide(str(error)), error.exit_code)
    if isinstance(error, KeyboardInterrupt):
        return Failure("Interrupted.", Exit.INCOMPLETE)
    if isinstance(error, MemoryError):
        text = "Out of memory. Choose smaller settings, or try case.max_queries=N."
        return Failure(text, Exit.INCOMPLETE)
    code = Exit.BAD_INPUT if isinstance(error, OSError) else Exit.INCOMPLETE
    return Failure(hide(f"{type(error).__name__}: {error}"), code)


def _publish_failure(folder: Path, failure: Failure, *, redact: bool) -> None:
    """Replace an earlier run's summaries by this failure. Its jobs stay, to be resumed."""
    text = "This run failed before it had a verdict, so nothing was checked."
    verdict = Verdict(
        checks=(Check.not_made(RUN_FAILED, text, "not-checked"),),
        mode="gate",
        fails_gate=True,
        baseline=BaselinePlace("", None, False),
        exit_code=failure.exit_code,
    )
    job = Outcome(Label(name="this run", redact=redact), folder, failure=failure)
    # The error that ended the run is the one to report, also where the disk is full.
    with suppress(OSError, InputError), locked(folder):
        remove_files(folder, SUMMARY_FILES)
        with suppress(InputError):
            write_verdict(folder, verdict)
        made = stamped(Provenance(), repository_state())
        # A view is left out if its name is taken by an input or a user's file.
        _write_views(Summary(folder, [job], provenance=made), InputError)
