"""`drift.latency`: the two systems timed in turns, so that a busy machine slows both alike."""

import math
from contextlib import ExitStack, closing
from contextvars import copy_context
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.errors import RecoevalError
from recoeval.core.job import Job
from recoeval.core.progress import stage
from recoeval.evaluation.design import with_todays_approval
from recoeval.evaluation.proxying import proxy_to
from recoeval.evaluation.timing import Timer, timer_for
from recoeval.plugins.hosts import ChildHost, current_launch
from recoeval.records.verdict import Finding, Latency, Note
from recoeval.stats.paired import Paired
from recoeval.studies.against.checkout import Checkout
from recoeval.studies.against.running import in_copy, launch_for
from recoeval.studies.new_side import NewSide

TURNS = 12
_QUERIES_IN_A_TURN = 50
# Two processes of the same trivial code can differ by this much for a whole run.
_NEGLIGIBLE_MS = 0.05


@stage("timing both revisions")
def with_latency(finding: Finding, side: NewSide, old: Job, checkout: Checkout) -> Finding:
    limit, alpha = side.job.drift.latency, side.job.drift.alpha
    if limit is None or finding.against is None:
        return finding
    try:
        before, after = _times_in_turns(side, old, checkout)
    except RecoevalError as error:
        text = f"The two systems could not be timed for drift.latency: {error.one_line()}."
        return finding.with_gaps([Note("not-timed", text)])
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
        reason = Note("slower", f"{text}, which is beyond drift.latency={limit:g}.")
        return replace(finding, status="regressed", reasons=(*finding.reasons, reason))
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
