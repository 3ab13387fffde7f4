"""The stretches of time that a case uses: its window of the log, and its test periods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from recoeval.cases.logs.cutoffs import described, fixed_or_relative, moment_of, share_in, span_of
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError


def in_window(logs: Sequence[Log], settings: LogCaseSettings, dropped: Counter[str]) -> list[Log]:
    """Rows outside leave no trace, not even an id, so `until` holds a growing log still."""
    for key, text in (("until", settings.until), ("since", settings.since)):
        if text is None:
            continue
        if logs[0].times is None:
            fix = f"name it with case.columns.time=NAME, or remove case.{key}"
            raise InputError(f"case.{key} needs times, and the log has none", logs[0].origin, fix)
        times = np.concatenate([log.times for log in logs if log.times is not None])
        moment = fixed_or_relative(text, times, float(times.max()), f"case.{key}")
        logs = [_cut(log, key, moment, dropped) for log in logs]
    return list(logs)


def _cut(log: Log, key: str, moment: float, dropped: Counter[str]) -> Log:
    if log.times is None:
        return log
    keep = log.times < moment if key == "until" else log.times >= moment
    if not keep.any():
        cause = f"no row is left: case.{key} is {described(moment)}, and {extent(log.times)}"
        raise InputError(cause, log.origin, f"set case.{key} to a date inside that span")
    dropped["from_until_on" if key == "until" else "before_since"] += int((~keep).sum())
    return log.take(keep).compacted()


def extent(times: Floats) -> str:
    return f"the log runs from {described(times.min())} to {described(times.max())}"


def with_last_time(log: Log) -> Log:
    """Noted before any rating is filtered, so that `-7d` means the same under each filter."""
    return log if log.times is None else replace(log, last=float(np.fmax.reduce(log.times)))


def periods_of(times: Floats, last: float, settings: LogCaseSettings) -> list[tuple[float, float]]:
    """Each fold's first moment, and the first after it. `times` are those that a share counts."""
    start, folds = moment_of(settings.cutoff, times, last), settings.folds
    if settings.horizon is None:
        starts = [start + fold * (last - start) / folds for fold in range(folds)]
        return list(pairwise([*starts, np.inf]))
    horizon = span_of(settings.horizon, times, "case.horizon")
    if share_in(settings.cutoff) is not None:
        return list(pairwise([*(last - left * horizon for left in range(folds, 0, -1)), np.inf]))
    bounds = [start + fold * horizon for fold in range(folds + 1)]
    # Periods that end on the last row include it, as those that are counted back from it do.
    return list(pairwise([*bounds[:-1], np.inf if bounds[-1] == last else bounds[-1]]))
