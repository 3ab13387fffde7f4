"""Shares, moments and spans of time, as `case.cutoff` and its kin are written."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError

# Smaller times are a counter, such as a day's or a step's number.
LEAST_EPOCH = 1e7
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_SPAN = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([A-Za-z]*)")


def share_in(cutoff: str) -> float | None:
    with suppress(ValueError):
        if 0 < float(cutoff) < 1:
            return float(cutoff)
    return None


def training_size(share: float, rows: int) -> int:
    """Rounding first keeps 0.29 of 100 rows from being 28."""
    return min(math.floor(round(share * rows, 6)), rows - 1)


def is_relative(text: str) -> bool:
    return text.startswith("-") and text[-1].isalpha()


def span_of(text: str, times: Floats, key: str) -> float:
    """Such as `7d`, in seconds; or a plain number, where the log's times are a counter."""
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
    """The first time that belongs to the test side."""
    if (share := share_in(cutoff)) is not None:
        position = training_size(share, len(times))
        return float(np.partition(times, position)[position])
    return fixed_or_relative(cutoff, times, last, "case.cutoff")


def fixed_or_relative(text: str, times: Floats, last: float, key: str) -> float:
    """A date, a value of the log's counter, or a span such as `-7d` before `last`."""
    if is_relative(text):
        return last - span_of(text[1:], times, key)
    with suppress(ValueError):
        if abs(times).max() < LEAST_EPOCH and math.isfinite(float(text)):
            return float(text)
    import polars as pl

    from recoeval.formats.tables.cells import CellError
    from recoeval.formats.tables.dates import as_seconds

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


def described(moment: float) -> str:
    if abs(moment) >= LEAST_EPOCH:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
    return f"{moment:.15g}"
