"""Places along a searched key's range, from 0 at its low end to 1 at its high end."""

import math
from typing import Any

from recoeval.config.overrides import Interval, Override
from recoeval.core.settings import as_plain

_DIGITS = 4
_EDGE = 0.03


def is_number(value: Any) -> bool:
    return type(as_plain(value)) in (int, float)


def in_order(axis: Override) -> list[Any] | None:
    """A list's values from low to high, if all are numbers."""
    return sorted(axis.values, key=as_plain) if all(map(is_number, axis.values)) else None


def value_at(axis: Override, share: float) -> Any:
    if not isinstance(interval := axis.value, Interval):
        return axis.values[round(share * (len(axis.values) - 1))]
    low, high = interval.low, interval.high
    exact = low * (high / low) ** share if interval.is_log else low + share * (high - low)
    return rounded(interval, float(exact))


def rounded(interval: Interval, value: float) -> float:
    """With few enough digits to be typed, and the value that is shown is the one that is run."""
    if interval.is_integer:
        return round(value)
    span = interval.high - interval.low
    size = min(value, span) if interval.is_log else span
    value = round(value, _DIGITS - 1 - math.floor(math.log10(size))) + 0.0
    return min(max(value, interval.low), interval.high)


def edge_of(axis: Override, value: Any) -> str | None:
    """Whether the value lies at the lower or upper end. Each of two values is at an end."""
    if not isinstance(interval := axis.value, Interval):
        values = in_order(axis) or []
        ends = {"lower": values[0], "upper": values[-1]} if len(values) > 2 else {}
        return next((end for end, own in ends.items() if own == value), None)
    scale = math.log if interval.is_log else float
    low, high = scale(interval.low), scale(interval.high)
    share = (scale(value) - low) / (high - low) if high > low else 0.5
    return "lower" if share <= _EDGE else "upper" if share >= 1 - _EDGE else None
