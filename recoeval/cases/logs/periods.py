"""The settings that all logs share, and the windows and test periods that they name."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recoeval.cases.item_columns import with_field_names
from recoeval.cases.logs.rows import Log
from recoeval.model.arrays import Floats
from recoeval.model.case import Case, Request
from recoeval.model.components import CaseSettings
from recoeval.model.errors import InputError
from recoeval.model.settings import DataPlace, LocalPath, Settings, Text, Texts

# Smaller times are a counter, such as a day's or a step's number.
LEAST_EPOCH = 1e7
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


def in_window(logs: Sequence[Log], settings: LogCaseSettings, dropped: Counter[str]) -> list[Log]:
    """Keep the rows between `since` and `until`.

    The other rows leave no trace, not even an id, so `until` freezes a log that keeps growing.
    """
    for key, text in (("until", settings.until), ("since", settings.since)):
        if text is None:
            continue
        if logs[0].times is None:
            fix = f"name it with case.columns.time=NAME, or remove case.{key}"
            raise InputError(f"case.{key} needs times, and the log has none", logs[0].origin, fix)
        times = np.concatenate([log.times for log in logs if log.times is not None])
        moment = _fixed_or_relative(text, times, float(times.max()), f"case.{key}")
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
    """Say when the log starts and ends, for a message."""
    return f"the log runs from {described(times.min())} to {described(times.max())}"


def with_last_time(log: Log) -> Log:
    """Record the log's last time. Call it before filtering, so that no filter moves `-7d`."""
    return log if log.times is None else replace(log, last=float(np.fmax.reduce(log.times)))


def periods_of(times: Floats, last: float, settings: LogCaseSettings) -> list[tuple[float, float]]:
    """Return each fold's start and exclusive end. A share is counted among `times`."""
    start, folds = moment_of(settings.cutoff, times, last), settings.folds
    if settings.horizon is None:
        starts = [start + fold * (last - start) / folds for fold in range(folds)]
        return list(pairwise([*starts, np.inf]))
    horizon = _span_of(settings.horizon, times, "case.horizon")
    if share_in(settings.cutoff) is not None:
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


def described(moment: float) -> str:
    """Write a time as an ISO date, or as a number where it is a counter's."""
    if abs(moment) >= LEAST_EPOCH:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
    return f"{moment:.15g}"
