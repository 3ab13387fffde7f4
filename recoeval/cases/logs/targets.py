"""Which rows of the test side are to be predicted, and what a system may know before each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoeval.cases.logs.rows import Log
from recoeval.cases.logs.settings import LogCaseSettings
from recoeval.cases.logs.splits import Sides
from recoeval.core.arrays import Ints, offsets_from
from recoeval.core.errors import InputError
from recoeval.core.sorting import is_first


@dataclass(frozen=True, eq=False)
class Steps:
    """All rows of the tested users, oldest first, and the positions of those to predict."""

    rows: Log
    targets: Ints

    @property
    def lengths(self) -> Ints:
        """How many of its user's rows come before each target."""
        starts = offsets_from(np.bincount(self.rows.users))
        return self.targets - starts[self.rows.users[self.targets]]


@dataclass(frozen=True, eq=False)
class Split:
    """`train` has distinct pairs by user and item, and `events` its rows by user and time.

    `test` is like `train`, unless there are `steps`: it then has one row for each query. `overlap`
    counts the test rows whose user had the item before. They leave the test side, unless seen
    items may be recommended.
    """

    train: Log
    events: Log
    test: Log
    method: Mapping[str, Any]
    repeats: int
    overlap: int
    observations: Sequence[str]
    dropped: Mapping[str, int]
    steps: Steps | None = None


def settled(sides: Sides, settings: LogCaseSettings) -> Split:
    train, wanted, dropped = sides.train.merged(), sides.test, dict(sides.dropped)
    if wanted.targets is not None:
        dropped["other_event"] = int((~wanted.targets).sum())
        if not len(wanted := wanted.take(wanted.targets)):
            cause = "the test side is empty: it has no event of the types in case.events"
            raise InputError(cause, wanted.origin, "name more types, or hold out other rows")
    steps, events = None, sides.train
    if settings.split == "next_item":
        steps, dropped["first_event"], repeats, overlap = _steps(sides, settings.allow_seen)
        test = steps.rows.take(steps.targets)
    else:
        test = wanted.merged()
        known, pairs = train.pairs(), test.pairs()
        is_seen = known[np.minimum(np.searchsorted(known, pairs), len(known) - 1)] == pairs
        repeats, overlap = len(wanted) - len(test), int(is_seen.sum())
        if sides.method["method"] == "leave_last" and len(train) < len(events):
            events = _before(test, events)
        test = test if settings.allow_seen else test.take(~is_seen)
    if not len(test):
        raise _nothing_to_predict(test, overlap)
    repeats += len(sides.train) - len(train)
    counts = sides.method, repeats, overlap, sides.observations, dropped
    return Split(train, events.oldest_first(), test, *counts, steps)


def _before(test: Log, rows: Log) -> Log:
    """A repeat of a training item can be later than its user's one test row."""
    lines = np.full(len(rows.user_ids), np.iinfo(np.int64).max)
    lines[test.users] = test.lines
    is_earlier = rows.lines < lines[rows.users]
    if rows.times is None:
        return rows.take(is_earlier)
    by_user = np.full(len(rows.user_ids), np.inf)
    by_user[test.users] = test.times
    times = by_user[rows.users]
    return rows.take((rows.times < times) | ((rows.times == times) & is_earlier))


def _steps(sides: Sides, allow_seen: bool) -> tuple[Steps, int, int, int]:
    """With the numbers of first events, of doubled rows, and of items that were seen before."""
    train, test = sides.train, sides.test
    is_tested = np.bincount(test.users, minlength=len(test.user_ids)) > 0
    is_given = sides.method["method"] == "given"
    rows = train.take(is_tested[train.users]).followed_by(test, is_another_file=is_given)
    order = rows.by_user_and_time()
    wanted, rows = order >= len(rows) - len(test), rows.take(order)
    wanted &= True if rows.targets is None else rows.targets
    opens = wanted & (np.diff(rows.users, prepend=-1) != 0)
    wanted &= ~opens
    is_double = np.zeros(len(rows), bool)
    if rows.times is not None:
        is_double[1:] = (np.diff(rows.items) == 0) & (np.diff(rows.times) == 0)
        is_double[1:] &= wanted[1:] & (wanted | opens)[:-1]
    wanted &= ~is_double
    is_seen = wanted & ~is_first(rows.users, rows.items)
    steps = Steps(rows, np.flatnonzero(wanted if allow_seen else wanted & ~is_seen))
    return steps, int(opens.sum()), int(is_double.sum()), int(is_seen.sum())


def _nothing_to_predict(test: Log, overlap: int) -> InputError:
    if not overlap:
        cause = "the test side is empty: none of its events follows another of the same user"
        return InputError(cause, test.origin, "check the user or session, or hold out more rows")
    return InputError(
        "the test side is empty: each of its rows repeats a user and item of training",
        test.origin,
        "hold out other rows; or set case.allow_seen=true if repeats are to be predicted",
    )
