"""Divides a log into training and test. Only `leave_last` looks at the order of the lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.cases.logs.cutoffs import described, moment_of, share_in, training_size
from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.context import random_stream
from recoeval.core.errors import InputError, MisfitError


@dataclass(frozen=True, eq=False)
class Split:
    """Each side has distinct pairs, by user and then by item, under the same ids.

    `overlap` counts the pairs with rows on both sides. They leave the test side, unless seen items
    may be recommended.
    """

    train: Log
    test: Log
    method: Mapping[str, Any]
    repeats: int
    overlap: int
    observations: Sequence[str] = ()


def split_log(log: Log, settings: LogCaseSettings, seed: int) -> Split:
    if settings.split == "time":
        return _by_time(log, settings)
    if settings.split == "leave_last":
        return _leave_last(log, settings)
    return _at_random(log, settings, seed)


def given_split(train: Log, test: Log, allow_seen: bool) -> Split:
    sides = train.take(train.order()), test.take(test.order())
    return _settled(*sides, {"method": "given"}, allow_seen)


def _by_time(log: Log, settings: LogCaseSettings) -> Split:
    if log.times is None:
        raise InputError(
            "a time split needs timestamps, and the log has no time column",
            log.origin,
            "name it with case.columns.time=NAME, or use case.split=random or case.test=FILE",
        )
    log = log.take(log.order())
    assert log.times is not None
    moment = moment_of(settings.cutoff, log.times[_counted(log, settings.allow_seen)])
    is_test = log.times >= moment
    if is_test.all() or not is_test.any():
        first, last = described(log.times.min()), described(log.times.max())
        raise InputError(
            f"the {'training' if is_test.all() else 'test'} side is empty: the cutoff is "
            f"{described(moment)}, and the log runs from {first} to {last}",
            log.origin,
            "set case.cutoff to a date inside that span, or choose another case.split",
        )
    method = {"method": "time", "cutoff": described(moment)}
    return _settled(log.take(~is_test), log.take(is_test), method, settings.allow_seen)


def _leave_last(log: Log, settings: LogCaseSettings) -> Split:
    notes = []
    if share_in(settings.cutoff) is None:
        notes.append("case.cutoff has no effect on a leave_last split.")
    timed = log
    if log.times is None:
        notes.append("The log has no times, so each user's last line was taken as the latest.")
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
    split = _settled(*sides, {"method": "leave_last"}, settings.allow_seen)
    return replace(split, observations=notes)


def _latest(users: Ints, times: Floats, lines: Ints) -> Mask:
    """Among rows grouped by user, the latest of each user who has more than one."""
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    sizes = np.diff(starts, append=len(users))
    at_the_end = np.where(times == np.repeat(np.maximum.reduceat(times, starts), sizes), lines, -1)
    last_lines = np.where(sizes > 1, np.maximum.reduceat(at_the_end, starts), -1)
    is_latest: Mask = lines == np.repeat(last_lines, sizes)
    return is_latest


def _at_random(log: Log, settings: LogCaseSettings, seed: int) -> Split:
    if (share := share_in(settings.cutoff)) is None:
        cause = f"a random split needs a share of the rows, and the cutoff is {settings.cutoff}"
        raise MisfitError(cause, "case.cutoff", "set it between 0 and 1, such as 0.8")
    log = log.take(log.order())
    counted = _counted(log, settings.allow_seen)
    size = int(counted.sum())
    if not (training := training_size(share, size)):
        fix = "raise case.cutoff, or bring a longer log"
        raise InputError(f"the training side is empty: {share} of {size} rows", log.origin, fix)
    draws = random_stream(seed, "split").random(size)
    is_test = (draws >= np.partition(draws, training)[training])[np.cumsum(counted) - 1]
    method = {"method": "random", "cutoff": share}
    return _settled(log.take(~is_test), log.take(is_test), method, settings.allow_seen)


def _counted(log: Log, allow_seen: bool) -> Mask:
    """The rows of an ordered log that a split deals out: a repeat only if it could be predicted."""
    if not allow_seen or log.times is None:
        return log.opens_pair
    return log.opens_pair | (np.diff(log.times, prepend=np.inf) > 0)


def _settled(train: Log, test: Log, method: Mapping[str, Any], allow_seen: bool) -> Split:
    rows = len(train) + len(test)
    train, test = train.merged(), test.merged()
    known, wanted = train.pairs(), test.pairs()
    is_seen = known[np.minimum(np.searchsorted(known, wanted), len(known) - 1)] == wanted
    repeats = rows - len(train) - len(test)
    if not allow_seen:
        if is_seen.all():
            raise InputError(
                "the test side is empty: each of its rows repeats a user and item of training",
                test.origin,
                "hold out other rows; or set case.allow_seen=true if repeats are to be predicted",
            )
        test = test.take(~is_seen)
    return Split(train, test, method, repeats, int(is_seen.sum()))
