"""Deals the rows of a log to a training side and a test side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recoeval.cases.logs.cutoffs import described, is_relative, share_in, training_size
from recoeval.cases.logs.periods import extent, periods_of, with_last_time
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.context import random_stream
from recoeval.core.errors import InputError, MisfitError

# What a fixed date leaves of the training side for validation.
_VALIDATION_CUTOFF = "0.8"
_NO_TIMES = "The log has no times, so each user's last line was taken as the latest."


@dataclass(frozen=True, eq=False)
class Sides:
    """Both have every row that was dealt to them, in `Log.order`, under the same ids."""

    train: Log
    test: Log
    method: Mapping[str, Any]
    observations: Sequence[str] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)


def given_sides(train: Log, test: Log) -> Sides:
    return Sides(train.take(train.order()), test.take(test.order()), {"method": "given"})


def sides_of(log: Log, settings: LogCaseSettings, seed: int, stream: str) -> Iterator[Sides]:
    """One for each fold, oldest first."""
    if settings.split == "leave_last":
        yield _leave_last(log, settings) if log.targets is None else _leave_last_target(log)
    elif settings.split == "random":
        yield _at_random(log, settings, random_stream(seed, stream))
    else:
        yield from _by_time(log, settings)


def for_validation(log: Log, settings: LogCaseSettings, seed: int) -> tuple[Log, LogCaseSettings]:
    """The training side as a log of its own, and the settings that split it again."""
    train = next(sides_of(log, settings, seed, "split")).train
    # The length of the test period is the test side's knowledge, so it cannot set this one's.
    if share_in(settings.cutoff) is None and not is_relative(settings.cutoff):
        settings = settings.model_copy(update={"cutoff": _VALIDATION_CUTOFF})
    return with_last_time(train.in_file_order().compacted()), settings


def _by_time(log: Log, settings: LogCaseSettings) -> Iterator[Sides]:
    by_line = log.times is None
    can_go_by_line = settings.split == "next_item" and settings.horizon is None
    if by_line and not (can_go_by_line and share_in(settings.cutoff)):
        raise InputError(
            "a time split needs timestamps, and the log has no time column",
            log.origin,
            "name it with case.columns.time=NAME, or use case.split=random or case.test=FILE",
        )
    log = log.take(log.order())
    times = log.lines.astype(np.float64) if log.times is None else log.times
    counted = times if by_line else times[_counted(log, settings.allow_seen)]
    last = float(times.max()) if log.last is None else log.last
    notes = ["The log has no times, so its later lines were taken as the later events."] * by_line
    for fold, (start, stop) in enumerate(periods_of(counted, last, settings), 1):
        is_train, is_later = times < start, times >= stop
        is_test = ~is_train & ~is_later
        if not is_train.any() or not is_test.any():
            raise _empty_side(log, times, start, fold, settings)
        method = {"method": settings.split, "cutoff": described(start)}
        method |= {"until": described(stop)} if stop < np.inf else {}
        dropped = {"after_horizon": int(is_later.sum())} if stop < np.inf else {}
        yield Sides(log.take(is_train), log.take(is_test), method, notes, dropped)


def _empty_side(
    log: Log, times: Floats, start: float, fold: int, settings: LogCaseSettings
) -> InputError:
    cause = f"the {'test' if times.min() < start else 'training'} side is empty"
    fix = "set case.cutoff to a date inside that span, or choose another case.split"
    if settings.is_backtest():
        cause += f" in fold {fold}"
        fix = "change case.folds, case.horizon or case.cutoff, so that each period has rows"
    return InputError(
        f"{cause}: the cutoff is {described(start)}, and {extent(times)}", log.origin, fix
    )


def _leave_last(log: Log, settings: LogCaseSettings) -> Sides:
    notes = []
    if share_in(settings.cutoff) is None:
        notes.append("case.cutoff has no effect on a leave_last split.")
    timed = log
    if log.times is None:
        notes.append(_NO_TIMES)
        timed = replace(log, times=np.arange(len(log), dtype=np.float64))
    assert timed.times is not None
    lines = timed.order()
    counted = _counted(timed.take(lines), settings.allow_seen)
    firsts = lines[counted]
    is_latest = _latest(log.users[firsts], timed.times[firsts], firsts)
    if not is_latest.any():
        fix = "check case.columns.user and case.min_rating, or choose another case.split"
        raise InputError("the test side is empty: no user has two items", log.origin, fix)
    is_test = is_latest[np.cumsum(counted) - 1]
    sides = log.take(lines[~is_test]), log.take(lines[is_test])
    return Sides(*sides, {"method": "leave_last"}, notes)


def _latest(users: Ints, times: Floats, lines: Ints) -> Mask:
    """Among rows grouped by user, the latest of each user who has more than one."""
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    sizes = np.diff(starts, append=len(users))
    at_the_end = np.where(times == np.repeat(np.maximum.reduceat(times, starts), sizes), lines, -1)
    last_lines = np.where(sizes > 1, np.maximum.reduceat(at_the_end, starts), -1)
    is_latest: Mask = lines == np.repeat(last_lines, sizes)
    return is_latest


def _leave_last_target(log: Log) -> Sides:
    """What a user did after the last event of a target type is on neither side."""
    log = log.oldest_first()
    assert log.targets is not None
    eligible = np.flatnonzero(log.targets & (np.diff(log.users, prepend=-1) == 0))
    if not len(eligible):
        cause = "the test side is empty: no event of case.events follows another of its user"
        raise InputError(cause, log.origin, "name more types, or choose another case.split")
    latest = eligible[np.diff(log.users[eligible], append=-1) != 0]
    ends = np.full(len(log.user_ids), len(log))
    ends[log.users[latest]] = latest
    train = log.take(np.arange(len(log)) < ends[log.users])
    return replace(
        given_sides(train, log.take(latest)),
        method={"method": "leave_last"},
        observations=[_NO_TIMES] * (log.times is None),
        dropped={"after_test_row": len(log) - len(train) - len(latest)},
    )


def _at_random(log: Log, settings: LogCaseSettings, random: np.random.Generator) -> Sides:
    if (share := share_in(settings.cutoff)) is None:
        cause = f"a random split needs a share of the rows, and the cutoff is {settings.cutoff}"
        raise MisfitError(cause, "case.cutoff", "set it between 0 and 1, such as 0.8")
    log = log.take(log.order())
    dealt = log if log.targets is None else log.take(log.targets)
    counted = _counted(dealt, settings.allow_seen)
    size = int(counted.sum())
    if (training := training_size(share, size)) < 1:
        fix = "raise case.cutoff, or bring a longer log"
        raise InputError(f"the training side is empty: {share} of {size} rows", log.origin, fix)
    draws = random.random(size)
    is_test = np.ones(len(log), bool) if log.targets is None else log.targets.copy()
    is_test[is_test] = (draws >= np.partition(draws, training)[training])[np.cumsum(counted) - 1]
    return Sides(log.take(~is_test), log.take(is_test), {"method": "random", "cutoff": share})


def _counted(log: Log, allow_seen: bool) -> Mask:
    """The rows of an ordered log that a split deals out: a repeat only if it could be predicted."""
    if not allow_seen or log.times is None:
        return log.opens_pair
    return log.opens_pair | (np.diff(log.times, prepend=np.inf) > 0)
