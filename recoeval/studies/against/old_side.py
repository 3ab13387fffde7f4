"""Measure a revision's system and today's, and compare the two."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recoeval.config.jobs import job_of
from recoeval.core.errors import InputError, RecoevalError
from recoeval.core.git import changed_files, commit_of
from recoeval.core.job import Job
from recoeval.core.progress import stage
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.drift.verdict import why_not_compared
from recoeval.plugins.hosts import hosted
from recoeval.plugins.redirect.sitecustomize import RAN, READ
from recoeval.records.baseline import Baseline
from recoeval.records.results import Results
from recoeval.records.verdict import (
    AGAINST_REVISION,
    DATA_CHANGED,
    LOOSENED,
    Finding,
    Note,
    OldSide,
)
from recoeval.render.blocks import listed
from recoeval.runner.plan import check_system
from recoeval.studies.against import proof
from recoeval.studies.against.checkout import Checkout, checked_out
from recoeval.studies.against.latency import with_latency
from recoeval.studies.against.loosening import loosened
from recoeval.studies.against.old_config import NoComparisonError, OldConfig, old_config, old_job
from recoeval.studies.against.running import (
    Ran,
    case_files,
    in_copy,
    launch_for,
    run_from,
    system_files,
)
from recoeval.studies.against.sharing import Sharing
from recoeval.studies.new_side import Compared, NewSide

_DEPENDENCIES = re.compile(
    r"(requirements|constraints).*\.(txt|in)|.*[.-]lock(\.\w+)?|pyproject\.toml|setup\.(py|cfg)"
    r"|Pipfile|environment.*\.ya?ml|package\.json|go\.(mod|sum)|Cargo\.toml|pylock.*\.toml"
)
_DATA = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx", ".gz", ".db", ".sqlite")


class OldRun(NamedTuple):
    config: OldConfig
    job: Job
    ran: Ran


def against_revision(side: NewSide, kept: Results | None, stored: Baseline | None) -> Compared:
    """The old side runs first, so it cannot pick up a file that the new one has just written."""
    drift, revision = side.job.drift, side.job.drift.against or ""
    commit = commit_of(revision, "drift.against")
    changed, about = changed_files([commit]), OldSide(revision, commit)
    with checked_out(commit, case_files(side.job)) as checkout:
        try:
            old = run_revision(side, checkout, changed, revision)
            proof.check_differs(checkout, old.job, side.job, old.ran, revision)
        except NoComparisonError as error:
            return _without_old_side(side, kept, stored, error, about)
        sharing = Sharing.of(checkout, old.job, old.ran)
        results = kept or side.workspace.measure(side.job)
        if (unchecked := why_not_compared(results.report, drift)) is not None:
            return Compared(results, unchecked, None)
        baseline = baseline_of(old.ran.results, revision)
        files = _changed_code(checkout, changed, old, side.job, results)
        finding = against_baseline(baseline, results, drift, files)
        about = replace(about, untracked=sharing.untracked)
        if (refusal := sharing.refusal(finding)) is not None:
            return Compared(results, Finding("incomparable", (refusal,), against=about), None)
        notes = *_notes(side, checkout, changed, old, results, about), *sharing.notes(finding)
        finding = replace(finding, notes=(*notes, *finding.notes), against=about)
        return Compared(results, with_latency(finding, side, old.job, checkout), baseline)


@stage("old revision")
def run_revision(
    side: NewSide, checkout: Checkout, changed: Collection[Path], revision: str
) -> OldRun:
    config = old_config(side, checkout, revision)
    job = old_job(side, config.recipe, revision)
    proof.check_services(job, side.job)
    try:
        ran = run_from(checkout, job, side, side.job.drift.python)
    except RecoevalError as error:
        if error.place == "drift.python":
            raise
        text = f"The system of {revision} cannot run on today's case: {error.one_line()}."
        raise NoComparisonError("old-side-failed", _in_users_terms(checkout, text)) from None
    proof.check_code(checkout, ran, changed, revision)
    if not (report := ran.results.report).is_measured:
        failed = next(
            (system for system in report.systems.values() if system.failed), report.system
        )
        share = f"{failed.failed:,} of {report.case.queries:,} queries"
        text = f"The system of {revision} failed on {share}"
        if failed.errors and not side.job.redact:
            text += f" ({failed.errors[0].message})"
        text += ", so there is nothing to compare with. Name a revision that runs."
        raise NoComparisonError("old-side-failed", _in_users_terms(checkout, text))
    return OldRun(config, job, ran)


def _in_users_terms(checkout: Checkout, text: str) -> str:
    return text.replace(f"{checkout.copy}/", "")


def _without_old_side(
    side: NewSide,
    kept: Results | None,
    stored: Baseline | None,
    error: NoComparisonError,
    about: OldSide,
) -> Compared:
    """A new job has no old system, so a baseline that was accepted for it takes that place."""
    results, note = kept or side.workspace.measure(side.job), error.note
    if error.is_new and stored is not None and results.report.is_measured:
        finding = against_baseline(stored, results, side.job.drift)
        said = Note(AGAINST_REVISION, f"{note.text}, so it was compared with its stored baseline.")
        return Compared(results, replace(finding, notes=(said, *finding.notes)), stored)
    if error.is_new:
        way = "To let it pass until it is merged, accept this run and commit the baseline."
        note = Note(note.code, f"{note.text}, so nothing was checked. {way}")
    finding = Finding("no-baseline" if error.is_new else "incomparable", (note,), against=about)
    return Compared(results, finding, None)


def fitted_before(side: NewSide) -> bool:
    """For a job that is skipped today: whether the old system could still run."""
    revision = side.job.drift.against or ""
    commit = commit_of(revision, "drift.against")
    with checked_out(commit, case_files(side.job)) as checkout:
        # The case is loaded already, so no code of today's runs in the old host.
        with suppress(NoComparisonError, InputError):
            job = old_job(side, old_config(side, checkout, revision).recipe, revision)
            if job.config["choices"] == side.job.config["choices"]:
                launch = launch_for(checkout, job, side.job.drift.python, None)
                with hosted(launch):
                    check_system(in_copy(checkout, job), side.workspace.prepare(side.job).case)
                return True
        return False


def _changed_code(
    checkout: Checkout, changed: Collection[Path], old: OldRun, new: Job, results: Results
) -> tuple[str, ...]:
    """The changed files that either side used. Of a program in another language, any could be."""
    logged = old.ran.used[RAN] + old.ran.used[READ], results.provenance.code
    named = [
        *system_files(old.job),
        *system_files(new),
        *(Path(p) for paths in logged for p in paths),
    ]
    used = {checkout.in_tree(checkout.in_copy(path)) for path in named}
    is_unseen = not old.ran.used[RAN] and any(
        p.type == "command" for p in new.system.parts.values()
    )
    return tuple(
        checkout.name(path)
        for path in sorted(changed)
        if (is_unseen or not used.isdisjoint([path, *path.parents]))
        and not any(map(path.is_relative_to, checkout.data))
    )


def _notes(
    side: NewSide,
    checkout: Checkout,
    changed: Collection[Path],
    old: OldRun,
    results: Results,
    about: OldSide,
) -> Iterator[Note]:
    system, revision = old.ran.results.report.system, about.revision
    which = f" ({system.name})" * (system.name != results.report.system.name)
    text = f"The baseline is the system of {revision}{which}, run on today's data."
    if not changed and old.job.config == side.job.config:
        text += " No tracked file and no setting differs from it, so no change was tested."
    yield Note(AGAINST_REVISION, text)
    read = {checkout.in_tree(Path(path)) for path in old.ran.used[READ]} - set(checkout.data)
    if tables := [checkout.name(p) for p in sorted(changed) if p in read and p.suffix in _DATA]:
        text = f"Each side read its own {listed(tables)}, so new data there counts as a change of "
        yield Note(DATA_CHANGED, text + "the system, and may hide a loss.")
    try:
        if limits := loosened(
            job_of(old.config.whole, call_resolvers=False), side.job, results.report
        ):
            yield Note(LOOSENED, f"This change loosened its own gate: {', '.join(limits)}.")
    except InputError:
        text = f"The gate's limits at {revision} cannot be read, and may have been loosened."
        yield Note(LOOSENED, text)
    files = [checkout.name(path) for path in sorted(changed) if _DEPENDENCIES.fullmatch(path.name)]
    if files and side.job.drift.python is None:
        yield Note(
            "dependencies-differ",
            f"{listed(files)} changed, but both sides ran with the installed packages, so a new "
            "version of one was not tested. drift.python=PATH gives the old side its own.",
        )
