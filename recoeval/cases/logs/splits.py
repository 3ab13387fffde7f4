"""Splits a log into a training side and a test side, and audits what that did to the rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from recoeval.cases.logs.parts import Parts, ranked, span_of
from recoeval.cases.logs.periods import (
    LogCaseSettings,
    compacted,
    described,
    extent,
    is_relative,
    periods_of,
    share_in,
    training_size,
    with_last_time,
)
from recoeval.cases.logs.rows import Log
from recoeval.model.arrays import Floats, Ints, Mask, is_first, offsets_from
from recoeval.model.context import random_stream
from recoeval.model.errors import InputError, MisfitError

# What a fixed date leaves of the training side for validation.
_VALIDATION_CUTOFF = "0.8"
_NO_TIMES = "The log has no times, so each user's last line was taken as the latest."

_HISTORY_BANDS = {"cold": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100+": 100}


@dataclass(frozen=True, eq=False)
class SplitRows:
    """The rows of each side before repeats are merged, in `Log.order` and under the same ids."""

    train: Log
    test: Log
    method: Mapping[str, Any]
    observations: Sequence[str] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)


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
    """A finished split: what a system may know, and what it must predict.

    `train` has distinct pairs by user and item, and `rows` its rows with repeats. `test` is
    like `train`, unless there are `steps`: it then has one row for each query. `overlap` counts the
    test rows whose user had the item before. They leave the test side, unless seen items may be
    recommended.
    """

    train: Log
    rows: Log
    test: Log
    method: Mapping[str, Any]
    repeats: int
    overlap: int
    observations: Sequence[str]
    dropped: Mapping[str, int]
    steps: Steps | None = None

    @cached_property
    def events(self) -> Log:
        """The training rows by user and time."""
        return self.rows.oldest_first()

    def pairs_alone(self) -> "Split":
        """Drop what counting does not need, to save room on disk."""
        train = replace(self.train, positions=None)
        return replace(self, train=train, rows=train, steps=None)


def given_sides(train: Log, test: Log) -> SplitRows:
    return SplitRows(train.ordered(), test.ordered(), {"method": "given"})


def sides_of(
    log: Parts[Log], settings: LogCaseSettings, seed: int, stream: str
) -> Iterator[Parts[SplitRows]]:
    """Yield the two sides of each fold, oldest first."""
    if settings.split == "leave_last":
        yield _leaving_last(log, settings)
    elif settings.split == "random":
        yield _at_random(log, settings, partial(random_stream, seed, stream))
    else:
        yield from _by_time(log, settings)


def for_validation(
    log: Parts[Log], settings: LogCaseSettings, seed: int
) -> tuple[Parts[Log], LogCaseSettings]:
    """Return the training side as a log of its own, and the settings that split it again."""
    sides = next(sides_of(log, settings, seed, "split"))
    # The length of the test period is the test side's knowledge, so it cannot set this one's.
    if share_in(settings.cutoff) is None and not is_relative(settings.cutoff):
        settings = settings.model_copy(update={"cutoff": _VALIDATION_CUTOFF})
    train = sides.map(lambda own: own.train).stored()
    return with_last_time(compacted(train)), settings


def _ordered(log: Parts[Log]) -> Parts[Log]:
    return log if log.first().is_ordered else log.map(Log.ordered).stored()


def _clock(log: Log) -> Floats:
    return log.lines.astype(np.float64) if log.times is None else log.times


def _by_time(log: Parts[Log], settings: LogCaseSettings) -> Iterator[Parts[SplitRows]]:
    log = _ordered(log)
    by_line, origin, last = log.first().times is None, log.first().origin, log.first().last
    can_go_by_line = settings.split == "next_item" and settings.horizon is None
    if by_line and not (can_go_by_line and share_in(settings.cutoff)):
        raise InputError(
            "a time split needs timestamps, and the log has no time column",
            origin,
            "name it with case.columns.time=NAME, or use case.split=random or case.test=FILE",
        )

    def counted(own: Log) -> Floats:
        times = _clock(own)
        return (
            times if by_line else times[_counted(own, settings.allow_seen) & (times >= own.first)]
        )

    def cut(start: float, stop: float, own: Log) -> SplitRows:
        is_train, is_later = _clock(own) < start, _clock(own) >= stop
        method = {"method": settings.split, "cutoff": described(start)}
        method |= {"until": described(stop)} if stop < np.inf else {}
        dropped = {"after_horizon": int(is_later.sum())} if stop < np.inf else {}
        return SplitRows(
            own.take(is_train), own.take(~is_train & ~is_later), method, notes, dropped
        )

    def is_tested(start: float, stop: float, times: Floats) -> bool:
        return bool(((times >= start) & (times < stop)).any())

    span = span_of(log.map(_clock))
    notes = ["The log has no times, so its later lines were taken as the later events."] * by_line
    periods = periods_of(log.map(counted), span, float(span[1]) if last is None else last, settings)
    for fold, (start, stop) in enumerate(periods, 1):
        if start <= span[0] or not any(log.map(_clock).each(partial(is_tested, start, stop))):
            raise _empty_side(origin, span, start, fold, settings)
        yield log.map(partial(cut, start, stop))


def _empty_side(
    origin: str, times: Floats, start: float, fold: int, settings: LogCaseSettings
) -> InputError:
    cause = f"the {'test' if times.min() < start else 'training'} side is empty"
    fix = "set case.cutoff to a date inside that span, or choose another case.split"
    if settings.is_backtest():
        cause += f" in fold {fold}"
        fix = "change case.folds, case.horizon or case.cutoff, so that each period has rows"
    return InputError(
        f"{cause}: the cutoff is {described(start)}, and {extent(times)}", origin, fix
    )


def _leaving_last(log: Parts[Log], settings: LogCaseSettings) -> Parts[SplitRows]:
    if log.first().targets is None:
        sides = log.map(lambda own: _leave_last(own, settings)).stored()
        cause = "no user has two items"
        fix = "check case.columns.user and case.min_rating, or choose another case.split"
    else:
        sides = log.map(_leave_last_target).stored()
        cause = "no event of case.events follows another of its user"
        fix = "name more types, or choose another case.split"
    if not sides.sum(lambda own: len(own.test)):
        raise InputError(f"the test side is empty: {cause}", log.first().origin, fix)
    return sides


def _leave_last(log: Log, settings: LogCaseSettings) -> SplitRows:
    notes = []
    if share_in(settings.cutoff) is None:
        notes.append("case.cutoff has no effect on a leave_last split.")
    if log.times is None:
        notes.append(_NO_TIMES)
    timed = log if log.times is not None else replace(log, times=_clock(log), is_ordered=False)
    timed = timed.ordered()
    counted = _counted(timed, settings.allow_seen)
    is_latest = _latest(timed.users[counted], _clock(timed)[counted], timed.lines[counted])
    is_test = is_latest[np.cumsum(counted) - 1]
    log = timed if log.times is not None else replace(timed, times=None, is_ordered=False)
    sides = log.take(~is_test), log.take(is_test)
    return SplitRows(*sides, {"method": "leave_last"}, notes)


def _latest(users: Ints, times: Floats, lines: Ints) -> Mask:
    """Mark the latest row of each user who has more than one. The rows are grouped by user."""
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    sizes = np.diff(starts, append=len(users))
    at_the_end = np.where(times == np.repeat(np.maximum.reduceat(times, starts), sizes), lines, -1)
    last_lines = np.where(sizes > 1, np.maximum.reduceat(at_the_end, starts), -1)
    is_latest: Mask = lines == np.repeat(last_lines, sizes)
    return is_latest


def _leave_last_target(log: Log) -> SplitRows:
    """Hold out each user's last event of a target type. Later events are on neither side."""
    log = log.oldest_first()
    assert log.targets is not None
    eligible = np.flatnonzero(log.targets & (np.diff(log.users, prepend=-1) == 0))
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


def _at_random(
    log: Parts[Log], settings: LogCaseSettings, new_stream: Callable[[], Any]
) -> Parts[SplitRows]:
    if (share := share_in(settings.cutoff)) is None:
        cause = f"a random split needs a share of the rows, and the cutoff is {settings.cutoff}"
        raise MisfitError(cause, "case.cutoff", "set it between 0 and 1, such as 0.8")

    def dealt(own: Log) -> Mask:
        return _counted(own if own.targets is None else own.take(own.targets), settings.allow_seen)

    def draws_for(counted: Mask, start: int) -> Floats:
        # Each part draws its own stretch of one stream.
        (random := new_stream()).bit_generator.advance(start)
        own: Floats = random.random(int(counted.sum()))
        return own

    def cut(own: Log, counted: Mask, start: int) -> SplitRows:
        is_test = np.ones(len(own), bool) if own.targets is None else own.targets.copy()
        is_test[is_test] = (draws_for(counted, start) >= least)[np.cumsum(counted) - 1]
        return SplitRows(
            own.take(~is_test), own.take(is_test), {"method": "random", "cutoff": share}
        )

    log = _ordered(log)
    counted = log.map(dealt).stored()
    *starts, size = offsets_from(list(counted.each(np.count_nonzero))).tolist()
    if training_size(share, size) < 1:
        cause = f"the training side is empty: {share} of {size} rows"
        raise InputError(cause, log.first().origin, "raise case.cutoff, or bring a longer log")
    least = ranked(counted.map(draws_for, starts), partial(training_size, share))
    return log.map(cut, counted, starts)


def _counted(log: Log, allow_seen: bool) -> Mask:
    """Mark the rows of an ordered log that a split counts. A repeat counts if it is predictable."""
    if not allow_seen or log.times is None:
        return log.opens_pair
    return log.opens_pair | (np.diff(log.times, prepend=np.inf) > 0)


def settled(sides: SplitRows, settings: LogCaseSettings) -> Split:
    """Merge repeated pairs, and decide which rows of the test side are to be predicted."""
    train, wanted, dropped = sides.train.merged(), sides.test, dict(sides.dropped)
    if wanted.targets is not None:
        dropped["other_event"] = int((~wanted.targets).sum())
        wanted = wanted.take(wanted.targets)
    steps, events = None, sides.train
    if settings.split == "next_item":
        steps, dropped["first_event"], repeats, overlap = _steps(sides, settings.allow_seen)
        test = steps.rows.take(steps.targets)
    else:
        test = wanted.merged()
        known, pairs = train.pairs(), test.pairs()
        is_seen = np.append(known, -1)[np.searchsorted(known, pairs)] == pairs
        repeats, overlap = len(wanted) - len(test), int(is_seen.sum())
        if sides.method["method"] == "leave_last" and len(train) < len(events):
            events = _before(test, events)
        test = test if settings.allow_seen else test.take(~is_seen)
    repeats += len(sides.train) - len(train)
    counts = sides.method, repeats, overlap, sides.observations, dropped
    return Split(train, events, test, *counts, steps)


def _before(test: Log, rows: Log) -> Log:
    """Keep the rows before each user's test row, as a repeat of a training item can be later."""
    lines = np.full(len(rows.user_ids), np.iinfo(np.int64).max)
    lines[test.users] = test.lines
    is_earlier = rows.lines < lines[rows.users]
    if rows.times is None:
        return rows.take(is_earlier)
    by_user = np.full(len(rows.user_ids), np.inf)
    by_user[test.users] = test.times
    times = by_user[rows.users]
    return rows.take((rows.times < times) | ((rows.times == times) & is_earlier))


def _steps(sides: SplitRows, allow_seen: bool) -> tuple[Steps, int, int, int]:
    """Return the steps, and the counts of first events, doubled rows and items seen before."""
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


def check_test_side(sides: Parts[SplitRows], audit: Mapping[str, Any]) -> None:
    """Refuse a split that left nothing to predict."""
    if audit["test_rows"]:
        return
    test = sides.first().test
    if audit["dropped"].get("other_event") == sides.sum(lambda own: len(own.test)):
        cause = "the test side is empty: it has no event of the types in case.events"
        raise InputError(cause, test.origin, "name more types, or hold out other rows")
    if not audit["overlap"]:
        cause = "the test side is empty: none of its events follows another of the same user"
        raise InputError(cause, test.origin, "check the user or session, or hold out more rows")
    raise InputError(
        "the test side is empty: each of its rows repeats a user and item of training",
        test.origin,
        "hold out other rows; or set case.allow_seen=true if repeats are to be predicted",
    )


def history_slices(lengths: Ints) -> dict[str, Ints]:
    """Slice the queries by history length, in fixed bands that mean the same in every report."""
    bands = np.searchsorted(list(_HISTORY_BANDS.values()), lengths, side="right") - 1
    rows = {name: np.flatnonzero(bands == band) for band, name in enumerate(_HISTORY_BANDS)}
    return {f"history={name}": members for name, members in rows.items() if len(members)}


def audit_of(splits: Parts[Split], filtered: Mapping[str, int], allow_seen: bool) -> dict[str, Any]:
    """Count what became of the rows. `rows` sums `dropped`, `training_rows` and `test_rows`."""

    def counted(split: Split) -> tuple[dict[str, int], dict[str, int]]:
        trained, tested = (
            np.bincount(side.users, minlength=len(side.user_ids)) > 0
            for side in (split.train, split.test)
        )
        seen = 0 if allow_seen else split.overlap
        return {**split.dropped, "repeated_pair": split.repeats, "seen_in_training": seen}, {
            "training_users": int(trained.sum()),
            "test_users": int(tested.sum()),
            "cold_users": int((tested & ~trained).sum()),
            "overlap": split.overlap,
        }

    dropped, counts = Counter(filtered), Counter[str]()
    for own_dropped, own_counts in splits.each(counted):
        dropped.update(own_dropped)
        counts.update(own_counts)
    train, test = splits.map(lambda own: own.train), splits.map(lambda own: own.test)
    trained, tested = train.sum(Log.item_counts), test.sum(Log.item_counts)
    return {
        "rows": dropped.total() + int(trained.sum() + tested.sum()),
        "dropped": dict(dropped),
        "training_rows": int(trained.sum()),
        "training_items": int(np.count_nonzero(trained)),
        "test_rows": int(tested.sum()),
        "test_items": int(np.count_nonzero(tested)),
        "cold_items": int(np.count_nonzero(tested[trained == 0])),
        "test_rows_of_cold_items": int(tested[trained == 0].sum()),
        "training_rows_later_than_test": _later_than_test(train, test),
        **counts,
    }


def _later_than_test(train: Parts[Log], test: Parts[Log]) -> int | None:
    if train.first().times is None or test.first().times is None:
        return None
    first = span_of(test.map(_clock))[0]
    return int(train.sum(lambda own: (_clock(own) > first).sum()))


def observations_on(audit: Mapping[str, Any], settings: LogCaseSettings) -> list[str]:
    """Say what a reader of the results must know about the split."""
    notes, allow_seen, is_stepwise = [], settings.allow_seen, settings.split == "next_item"
    if (cold := audit["cold_users"]) and not is_stepwise:
        notes.append(
            f"{cold:,} of {audit['test_users']:,} test users are cold: they have no training "
            "history. The slice history=cold reports them separately."
        )
    if unreachable := audit["test_rows_of_cold_items"]:
        notes.append(
            f"{unreachable:,} of {audit['test_rows']:,} test rows are of items without a training "
            "row, which a model of the log alone cannot find."
        )
    if overlap := audit["overlap"]:
        outcome = (
            "they count as test items, because case.allow_seen is set"
            if allow_seen
            else "they stay in training only. Set case.allow_seen=true to predict repeats"
        )
        if not is_stepwise and not settings.events:
            notes.append(
                f"Training and test overlap in {overlap:,} pairs of user and item; {outcome}."
            )
        elif not allow_seen:
            notes.append(
                f"{overlap:,} events are not predicted, because their item is already in the "
                "user's history, as when a view precedes a purchase. Set case.allow_seen=true to "
                "predict them."
            )
    if later := audit["training_rows_later_than_test"]:
        notes.append(
            f"{later:,} of {audit['training_rows']:,} training rows are later than the first test "
            "row, so a model can learn from the future. A time split rules that out."
        )
    return notes
