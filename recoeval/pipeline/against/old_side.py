"""Measures a revision's system and today's, and compares the two.

For `drift.latency` they are timed in turns, so that a busy machine slows both alike.
"""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recoeval.config.jobs import job_of
from recoeval.hosting.child import ChildHost
from recoeval.hosting.hosts import current_launch, hosted
from recoeval.hosting.redirect.sitecustomize import RAN, READ
from recoeval.io.git import changed_files, commit_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.job import Job
from recoeval.model.progress import stage
from recoeval.model.records.results import Baseline, Results
from recoeval.model.records.verdict import (
    AGAINST_REVISION,
    DATA_CHANGED,
    LOOSENED,
    Check,
    Finding,
    Latency,
    Note,
    OldSide,
)
from recoeval.pipeline.against import proof
from recoeval.pipeline.against.checkout import (
    Checkout,
    Ran,
    case_files,
    checked_out,
    in_copy,
    launch_for,
    run_from,
    system_files,
)
from recoeval.pipeline.against.old_config import (
    NoComparisonError,
    OldConfig,
    loosened,
    old_config,
    old_job,
)
from recoeval.pipeline.against.proof import Sharing
from recoeval.pipeline.evaluation.answering import Timer, timer_for
from recoeval.pipeline.evaluation.design import with_todays_approval
from recoeval.pipeline.evaluation.proxying import proxy_to
from recoeval.pipeline.gate.comparing import against_baseline
from recoeval.pipeline.gate.verdict import why_not_compared
from recoeval.pipeline.plan import check_system
from recoeval.pipeline.workspace import Compared, NewSide
from recoeval.report.blocks import listed
from recoeval.stats.differences import Paired
from recoeval.store.baselines import baseline_of

_DEPENDENCIES = re.compile(
    r"(requirements|constraints).*\.(txt|in)|.*[.-]lock(\.\w+)?|pyproject\.toml|setup\.(py|cfg)"
    r"|Pipfile|environment.*\.ya?ml|package\.json|go\.(mod|sum)|Cargo\.toml|pylock.*\.toml"
)
_DATA = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx", ".gz", ".db", ".sqlite")

TURNS = 12
_QUERIES_IN_A_TURN = 50
# Two processes of the same trivial code can differ by this much for a whole run.
_NEGLIGIBLE_MS = 0.05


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
            return Compared(results, Finding((Check.not_made(*refusal),), against=about), None)
        notes = *_notes(side, checkout, changed, old, results, about), *sharing.notes(finding)
        finding = replace(finding, notes=(*notes, *finding.notes), against=about)
        return Compared(results, with_latency(finding, side, old.job, checkout), baseline)


@stage("old revision")
def run_revision(
    side: NewSide, checkout: Checkout, changed: Collection[Path], revision: str
) -> OldRun:
    config = old_config(side, checkout, revision)
    job = old_job(side, config.job_config, revision)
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
    check = Check.not_made(*note, "no-baseline" if error.is_new else "incomparable")
    return Compared(results, Finding((check,), against=about), None)


def fitted_before(side: NewSide) -> bool:
    """For a job that is skipped today: whether the old system could still run."""
    revision = side.job.drift.against or ""
    commit = commit_of(revision, "drift.against")
    with checked_out(commit, case_files(side.job)) as checkout:
        # The case is loaded already, so no code of today's runs in the old host.
        with suppress(NoComparisonError, InputError):
            job = old_job(side, old_config(side, checkout, revision).job_config, revision)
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


@stage("timing both revisions")
def with_latency(finding: Finding, side: NewSide, old: Job, checkout: Checkout) -> Finding:
    limit, alpha = side.job.drift.latency, side.job.drift.alpha
    if limit is None or finding.against is None:
        return finding
    try:
        before, after = _times_in_turns(side, old, checkout)
    except RecoevalError as error:
        text = f"The two systems could not be timed for drift.latency: {error.one_line()}."
        return finding.with_checks([Check.not_made("not-timed", text)])
    logs = Paired.of(np.log(after / before))
    # Twice alpha, so that each end is a one-sided bound.
    low, high = map(math.exp, logs.interval(2 * alpha) or (-math.inf, math.inf))
    means = float(before.mean()), float(after.mean())
    latency = Latency(*means, math.exp(logs.mean), (low, high), TURNS)
    finding = replace(finding, against=replace(finding.against, latency=latency))
    text = (
        f"The system takes {latency.ratio:.2f} times as long as the old one ({means[0]:.3g} ms to "
        f"{means[1]:.3g} ms for a query; {low:.2f} to {high:.2f} times, over {TURNS} turns)"
    )
    if low > limit and means[1] - means[0] > _NEGLIGIBLE_MS:
        text += f", which is beyond drift.latency={limit:g}."
        return finding.with_checks([Check.failed("slower", text)])
    return replace(finding, notes=(*finding.notes, Note("latency", f"{text}.")))


def _times_in_turns(side: NewSide, old: Job, checkout: Checkout) -> Floats:
    """A row for each side. Each starts afresh, so neither has cached its answers."""
    prepared = side.workspace.prepare(side.job)
    launches = launch_for(checkout, old, side.job.drift.python, None), current_launch()
    warm_up, *blocks = _blocks(len(prepared.case.queries))
    times = np.zeros((2, TURNS))
    with ExitStack() as stack:
        timers = []
        for job, launch in zip((in_copy(checkout, old), side.job), launches, strict=True):
            host = stack.enter_context(closing(ChildHost(launch)))
            timers.append(_timer_in(host, job, side, stack))
            timers[-1](warm_up)
        for turn, rows in enumerate(blocks):
            for index in (0, 1) if turn % 2 else (1, 0):
                times[index, turn] = timers[index](rows)
    return np.maximum(times, 1e-6)


def _timer_in(host: ChildHost, job: Job, side: NewSide, stack: ExitStack) -> Timer:
    """The two sides take turns, so each keeps its host and its proxy in a context of its own."""
    context, own = copy_context(), ExitStack()
    stack.push(lambda *error: context.run(own.__exit__, *error))

    def start() -> Timer:
        own.enter_context(host.current())
        served, prepared = with_todays_approval(job, side.job), side.workspace.prepare(side.job)
        provider = own.enter_context(side.workspace.provider_for(served))
        own.enter_context(proxy_to(provider, served, len(prepared.case.queries)))
        return own.enter_context(timer_for(served, prepared, provider))

    timer = context.run(start)
    return lambda rows: context.run(timer, rows)


def _blocks(queries: int) -> list[Ints]:
    """Spread evenly over the queries. Only a small case has to repeat some."""
    count = TURNS + 1
    size = max(1, min(_QUERIES_IN_A_TURN, queries // count))
    rows = np.arange(count * size) * queries // (count * size)
    return [rows[start::count] for start in range(count)]
