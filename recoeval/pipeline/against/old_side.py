"""Measures a revision's system on today's data, or says why that cannot be done.

For `drift.latency` both systems are timed in turns, so that a busy machine slows both alike.
"""

import math
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recoeval.hosting.child import ChildHost
from recoeval.hosting.hosts import current_launch, hosted
from recoeval.io.git import commit_of
from recoeval.model.arrays import Floats, Ints
from recoeval.model.errors import InputError, RecoevalError
from recoeval.model.job import Job
from recoeval.model.progress import stage
from recoeval.model.records.results import OUTSIDE, Baseline, Footprint, Results
from recoeval.model.records.verdict import Check, Finding, Latency, Note, OldSide
from recoeval.pipeline.against import proof
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError, checked_out
from recoeval.pipeline.against.old_config import OldConfig, old_config, old_job
from recoeval.pipeline.against.old_data import case_shown
from recoeval.pipeline.against.own_system import (
    Tracking,
    changed_and_used,
    changed_packages,
    changed_untracked,
)
from recoeval.pipeline.against.running import Ran, in_copy, launch_for, ready_copy, run_from
from recoeval.pipeline.evaluation.answering import Timer, timer_for
from recoeval.pipeline.evaluation.design import with_todays_approval
from recoeval.pipeline.evaluation.proxying import proxy_to
from recoeval.pipeline.footprint import case_files
from recoeval.pipeline.plan import check_system
from recoeval.pipeline.workspace import NewSide
from recoeval.report.blocks import listed
from recoeval.stats.differences import Paired

# The codes of the checks for a system of a kind that cannot be run at another revision.
CANNOT_BE_RUN = ("same-service", "old-side-spends", "untracked-system", "in-process")

_SET_UP = "If it lacks files that git does not have, set drift.setup to a command that makes them."

TURNS = 12
_QUERIES_IN_A_TURN = 50
# Two processes of the same trivial code can differ by this much for a whole run.
_NEGLIGIBLE_MS = 0.05


class OldRun(NamedTuple):
    config: OldConfig
    job: Job
    ran: Ran


class OldSystem(NamedTuple):
    """A revision's system on today's data. `changed_files` are those that either side used."""

    results: Results
    changed_files: tuple[str, ...]
    about: OldSide
    config: OldConfig
    job: Job


def revision_results(
    side: NewSide, revision: str, commit: str, new: Results, stands_for: Baseline | None = None
) -> OldSystem | Check:
    """Run a commit's system on today's data, or return the check that says why not and what to do.

    `revision` names the commit in messages. `new` are today's results, from `check_new_side`: the
    caches that they built are kept from the old system. With `stands_for`, the old system must also
    have had that baseline's untracked files and packages, from `drift.setup` and `drift.python`.
    """
    tracking, now = Tracking(commit), new.provenance.footprint or Footprint()
    try:
        with ready_copy(side, commit, hidden=_caches(now, tracking)) as checkout:
            if stands_for is not None:
                _check_untracked(checkout, stands_for, now, tracking, revision)
            old = run_revision(side, checkout, tracking.changed, revision, now)
            proof.check_differs(checkout, old.job, side.job, old.ran, revision)
            then = old.ran.results.provenance.footprint or Footprint()
            proof.check_own_cache(then, now, revision)
            used = (tracking.path(name) for name in then.files if not name.startswith(OUTSIDE))
            shared = [*filter(checkout.is_shared, used), *checkout.notable_shared]
            about = OldSide(revision, commit, tuple(dict.fromkeys(map(checkout.name, shared))))
    except NoComparisonError as error:
        return error.check
    accepted = stands_for and stands_for.head.footprint
    if accepted and (packages := changed_packages(accepted, then)):
        return Check.not_made(
            "packages-differ",
            f"The accepted system cannot be run again, because {listed(packages)} changed since. "
            "Set drift.python to an environment that has its packages.",
        )
    files = changed_and_used(side, tracking, [then, now])
    return OldSystem(old.ran.results, tuple(files), about, old.config, old.job)


def _caches(now: Footprint, tracking: Tracking) -> list[Path]:
    return [tracking.path(name) for name in now.built if not name.startswith(OUTSIDE)]


def _check_untracked(
    checkout: Checkout, accepted: Baseline, now: Footprint, tracking: Tracking, revision: str
) -> None:
    """A file that `drift.setup` built is the revision's own, even if it is never the same twice."""

    def is_own(name: str) -> bool:
        path = tracking.path(name)
        return checkout.in_copy(path).exists() and not checkout.is_shared(path)

    changed = changed_untracked(accepted.head.footprint or Footprint(), now, tracking)
    if names := [name for name in changed if name.startswith(OUTSIDE) or not is_own(name)]:
        raise NoComparisonError(
            "untracked-differ",
            f"The accepted system cannot be run again, because {listed(names)} changed since and "
            f"git does not have it. Set drift.setup to a command that fetches or builds it at "
            f"{revision}, such as `dvc pull`.",
        )


@stage("old revision")
def run_revision(
    side: NewSide,
    checkout: Checkout,
    changed: Collection[Path],
    revision: str,
    new: Footprint | None = None,
) -> OldRun:
    """`new` is the footprint of today's system."""
    tracking = Tracking(checkout.commit)
    config = old_config(side, checkout, revision)
    job = old_job(side, config.job_config, revision)
    proof.check_services(job, side.job)
    shown = case_shown(side, config, tracking, revision)
    own_caches = new is not None and any(name.startswith(OUTSIDE) for name in new.built)
    try:
        ran = run_from(checkout, job, side, side.job.drift.python, shown, own_caches=own_caches)
    except RecoevalError as error:
        if error.place == "drift.python":
            raise
        checkout.check_has(None, revision)
        text = f"The system of {revision} cannot run on today's case: {error.one_line()}. {_SET_UP}"
        raise NoComparisonError("old-side-failed", _in_users_terms(checkout, text)) from None
    proof.check_code(checkout, ran, changed, revision)
    used = [own for own in (ran.results.provenance.footprint, new) if own is not None]
    is_seen = ran.results.report.is_measured and all(own.is_whole for own in used)
    paths = (tracking.path(name) for own in used for name in own.files)
    checkout.check_has(paths if is_seen else None, revision)
    if not (report := ran.results.report).is_measured:
        failed = next(
            (system for system in report.systems.values() if system.failed), report.system
        )
        share = f"{failed.failed:,} of {report.case.queries:,} queries"
        text = f"The system of {revision} failed on {share}"
        if failed.errors and not side.job.redact:
            text += f" ({failed.errors[0].message})"
        text += f", so there is nothing to compare with. {_SET_UP}"
        raise NoComparisonError("old-side-failed", _in_users_terms(checkout, text))
    return OldRun(config, job, ran)


def _in_users_terms(checkout: Checkout, text: str) -> str:
    return text.replace(f"{checkout.copy}/", "")


def fitted_before(side: NewSide, revision: str | None = None) -> bool:
    """For a job that is skipped today: whether the old system could still run."""
    revision = revision or side.job.drift.against or ""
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


@stage("timing both revisions")
def with_latency(finding: Finding, side: NewSide, old: OldSystem, new: Results) -> Finding:
    """Add the check of `drift.latency`, if it is set, to the comparison with an old system."""
    limit, alpha = side.job.drift.latency, side.job.drift.alpha
    if limit is None or finding.against is None:
        return finding
    caches = _caches(new.provenance.footprint or Footprint(), Tracking(old.about.commit))
    try:
        with ready_copy(side, old.about.commit, hidden=caches) as checkout:
            before, after = _times_in_turns(side, old.job, checkout)
    except NoComparisonError as error:
        return finding.with_checks([error.check])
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
    return finding.with_checks([Check.held("latency", f"{text}.")], [Note("latency", f"{text}.")])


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
