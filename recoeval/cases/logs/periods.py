"""The settings that all logs share, and the windows and test periods that they name."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from recoeval.cases.item_columns import with_field_names
from recoeval.cases.logs.parts import PackedIds, Parts, ranked, span_of
from recoeval.cases.logs.rows import Log
from recoeval.model.arrays import Floats, Ints, Mask
from recoeval.model.case import Case, Request
from recoeval.model.components import CaseSettings
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.model.settings import DataPlace, LocalPath, Settings, Text, Texts

# Smaller times are a counter, such as a day's or a step's number.
LEAST_EPOCH = 1e7
_MOST_DAYS = 100_000
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_SPAN = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([A-Za-z]*)")


class LogColumns(Settings):
    user: Text | None = None
    item: Text | None = None
    rating: Text | None = None
    time: Text | None = None
    session: Text | None = None
    event: Text | None = None
    id: Text | None = None
    title: Text | None = None
    vector: Texts | None = None
    users_id: Text | None = None
    available_from: Text | None = None
    available_until: Text | None = None
    stock_item: Text | None = None
    stock_date: Text | None = None
    stock: Text | None = None


class LogCaseSettings(CaseSettings):
    """The settings that a user's log and the generated one share."""

    # Whether a repeat can be a test item is part of the split, and so is the side to measure.
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys - {"allow_seen", "part"}
    has_validation_side: ClassVar[bool] = True
    operational: ClassVar[frozenset[str]] = frozenset({"write_split"})

    split: Literal["time", "leave_last", "random", "next_item"]
    cutoff: Text
    min_rating: float | None = None
    graded: bool
    write_split: LocalPath | None = None
    since: Text | None = None
    until: Text | None = None
    folds: Annotated[int, Field(ge=1, le=100)] = 1
    horizon: Text | None = None
    events: Texts | None = None
    """The types of event to predict, which the shop's log does not have."""
    sample: PositiveInt | None = None
    users: DataPlace | None = None

    @model_validator(mode="after")
    def _folds_follow_time(self) -> Self:
        if self.is_backtest() and self.split in ("leave_last", "random"):
            raise ValueError("case.folds and case.horizon need case.split=time or next_item")
        return self

    def is_backtest(self) -> bool:
        return self.folds > 1 or self.horizon is not None

    def has_sessions(self) -> bool:
        return False

    def uses_seed(self) -> bool:
        return self.split == "random"

    def request(self, data: Case) -> Request:
        assert data.corpus is not None
        request = super().request(data)
        return replace(request, constraints=with_field_names(request.constraints, data.corpus, {}))


def window_of(
    settings: LogCaseSettings, times: Floats, last_before: Callable[[float], float]
) -> dict[str, float]:
    """Return the times of `until` and `since`. A span in `since` counts back from what is left."""
    window: dict[str, float] = {}
    for key, text in (("until", settings.until), ("since", settings.since)):
        if text is not None:
            last = last_before(window.get("until", np.inf)) if is_relative(text) else np.nan
            window[key] = _fixed_or_relative(text, times, last, f"case.{key}")
    return window


def in_window(
    logs: Sequence[Parts[Log]],
    settings: LogCaseSettings,
    dropped: Counter[str],
    window: Mapping[str, float] | None,
) -> list[Parts[Log]]:
    """Keep the rows between `since` and `until`, or in the `window` that the source was told of.

    The other rows leave no trace, not even an id, so `until` freezes a log that keeps growing. They
    are counted only in a log that is read whole and tested whole.
    """
    if (key := "until" if settings.until else settings.since and "since") is None:
        return list(logs)
    if logs[0].first().times is None:
        fix = f"name it with case.columns.time=NAME, or remove case.{key}"
        raise InputError(
            f"case.{key} needs times, and the log has none", logs[0].first().origin, fix
        )
    timed = [log.map(_times) for log in logs if log.first().times is not None]

    def last_before(until: float) -> float:
        return float(max(span_of(own.map(lambda times: times[times < until]))[1] for own in timed))

    is_whole = window is None
    window = window or window_of(settings, np.concatenate(list(map(span_of, timed))), last_before)
    counted = dropped if is_whole and settings.sample is None else Counter()
    for key, moment in window.items():
        logs = [_cut(log, key, moment, counted, is_whole) for log in logs]
    return list(logs)


def _times(log: Log) -> Floats:
    assert log.times is not None
    return log.times


def _cut(
    log: Parts[Log], key: str, moment: float, dropped: Counter[str], is_whole: bool
) -> Parts[Log]:
    if log.first().times is None:
        return log
    kept, left_out = where(log, lambda own: (_times(own) < moment) == (key == "until"))
    if left_out == log.sum(len):
        cause = f"no row is left: case.{key} is {described(moment)}"
        cause += f", and {extent(span_of(log.map(_times)))}" if is_whole else ""
        raise InputError(
            cause, log.first().origin, f"set case.{key} to a date inside the log's span"
        )
    dropped["from_until_on" if key == "until" else "before_since"] += left_out
    return compacted(kept) if left_out else log


def where(log: Parts[Log], keeps: Callable[[Log], Mask]) -> tuple[Parts[Log], int]:
    """Return the rows that `keeps` marks, and how many others there were."""
    left_out = int(log.sum(lambda own: (~keeps(own)).sum()))
    return log.map(lambda own: own.take(keeps(own))).stored() if left_out else log, left_out


def compacted(log: Parts[Log]) -> Parts[Log]:
    """Drop the ids that no row has. A sample drops those of its users itself."""
    if len(log) == 1:
        log = log.map(lambda own: own.of_users(np.bincount(own.users) > 0))
    is_used = log.sum(Log.item_counts) > 0
    ids = Ids(log.first().item_ids.take(np.flatnonzero(is_used)))
    ids, codes = ids if len(log) == 1 else PackedIds.of(ids), np.cumsum(is_used, dtype=np.int32) - 1
    return log.map(lambda own: replace(own, item_ids=ids, items=codes[own.items]))


def extent(times: Floats) -> str:
    """Say when the log starts and ends, for a message."""
    return f"the log runs from {described(times.min())} to {described(times.max())}"


def with_last_time(log: Parts[Log]) -> Parts[Log]:
    """Record the log's last time. Call it before filtering, so that no filter moves `-7d`."""
    if log.first().times is None:
        return log
    last = float(span_of(log.map(_times))[1])
    return log.map(lambda own: replace(own, last=last))


def periods_of(
    counted: Parts[Floats], times: Floats, last: float, settings: LogCaseSettings
) -> list[tuple[float, float]]:
    """Return each fold's start and exclusive end. `times` has the log's first and last."""
    start, folds = last, settings.folds
    if (share := share_in(settings.cutoff)) is None:
        start = moment_of(settings.cutoff, times, last)
    elif settings.horizon is None:
        start = ranked(counted, partial(training_size, share))
    if settings.horizon is None:
        starts = [start + fold * (last - start) / folds for fold in range(folds)]
        return list(pairwise([*starts, np.inf]))
    horizon = _span_of(settings.horizon, times, "case.horizon")
    if share is not None:
        return list(pairwise([*(last - left * horizon for left in range(folds, 0, -1)), np.inf]))
    bounds = [start + fold * horizon for fold in range(folds + 1)]
    # Periods that end on the last row include it, as those that are counted back from it do.
    return list(pairwise([*bounds[:-1], np.inf if bounds[-1] == last else bounds[-1]]))


def share_in(cutoff: str) -> float | None:
    """Return the cutoff as a share between 0 and 1, or None if it is no share."""
    with suppress(ValueError):
        if 0 < float(cutoff) < 1:
            return float(cutoff)
    return None


def training_size(share: float, rows: int) -> int:
    """Return the number of training rows. Rounding first keeps 0.29 of 100 from being 28."""
    return min(math.floor(round(share * rows, 6)), rows - 1)


def is_relative(text: str) -> bool:
    return text.startswith("-") and text[-1].isalpha()


def _span_of(text: str, times: Floats, key: str) -> float:
    """Read a span such as `7d` as seconds, or a plain number if the times are a counter."""
    is_counter = abs(times).max() < LEAST_EPOCH
    found = _SPAN.fullmatch(text)
    amount, unit = (float(found[1]), found[2].lower()) if found else (0.0, "")
    if is_counter and unit in _SECONDS:
        cause = f"{text!r} needs dates, and the log's times are a counter up to {times.max():g}"
        raise InputError(cause, key, "write a plain number in the counter's own unit")
    if not amount or not (unit in _SECONDS or (is_counter and not unit)):
        fix = f"write a number above 0 and one of the units {', '.join(_SECONDS)}, such as 7d"
        raise InputError(f"{text!r} is not a span of time", key, fix)
    return amount * _SECONDS.get(unit, 1)


def moment_of(cutoff: str, times: Floats, last: float) -> float:
    """Return the first time that belongs to the test side."""
    if (share := share_in(cutoff)) is not None:
        position = training_size(share, len(times))
        return float(np.partition(times, position)[position])
    return _fixed_or_relative(cutoff, times, last, "case.cutoff")


def _fixed_or_relative(text: str, times: Floats, last: float, key: str) -> float:
    """Read a date, a value of the log's counter, or a span such as `-7d` before `last`."""
    if is_relative(text):
        return last - _span_of(text[1:], times, key)
    with suppress(ValueError):
        if abs(times).max() < LEAST_EPOCH and math.isfinite(float(text)):
            return float(text)
    import polars as pl

    from recoeval.io.tables.cells import CellError
    from recoeval.io.tables.dates import as_seconds

    try:
        moment, cause = as_seconds(pl.Series([text]))[0], f"{text!r} is not a date"
    except CellError as error:
        moment, cause = None, error.cause
    fix = "write a UTC date such as 2024-01-31, or a span before the last row such as -7d"
    if key == "case.cutoff":
        fix += ", or a share between 0 and 1 such as 0.8"
    elif moment is not None and moment < LEAST_EPOCH <= times.min():
        # A year or a number of days would be read as seconds after 1970, and filter nothing.
        moment = None if re.fullmatch(r"-?[\d.]+", text) else moment
    if moment is None:
        raise InputError(cause, key, fix)
    return float(moment)


def last_date(times: Floats | None) -> str | None:
    """Return the UTC date of the latest time, or None if the times are missing or a counter."""
    last = 0.0 if times is None else float(np.fmax.reduce(times, initial=0.0))
    date, is_date, _ = described(last).partition("T")
    return date if is_date else None


def daily_rows(parts: Parts[Floats]) -> dict[str, int]:
    """Count the times by UTC date. Missing ones and a counter's are left out."""

    def counted(times: Floats) -> Ints:
        dated = times[(times >= LEAST_EPOCH) & (times < _MOST_DAYS * _SECONDS["d"])]
        return np.bincount((dated / _SECONDS["d"]).astype(np.int32), minlength=_MOST_DAYS + 1)

    days = np.flatnonzero(counts := parts.sum(counted))
    return dict(zip(map(str, days.astype("datetime64[D]")), counts[days].tolist(), strict=True))


def described(moment: float) -> str:
    """Write a time as an ISO date, or as a number where it is a counter's."""
    if abs(moment) >= LEAST_EPOCH:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
    return f"{moment:.15g}"
