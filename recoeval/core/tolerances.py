"""Limits that are a number in the measure's own units, or a share of its value such as "10%"."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator


def _checked(value: Any) -> float | str:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError("write a number such as 0.02, or a share such as 10%") from None
    if not math.isfinite(number) or number < 0:
        raise ValueError("input should be greater than or equal to 0, and finite")
    return f"{number:g}%" if text.endswith("%") else number


def _at_most_all(value: float | str) -> float | str:
    if amount(value, 1) > 1:
        raise ValueError("a share is at most 100%; write 5% or 0.05")
    return value


def amount(limit: float | str, value: float) -> float:
    """The limit in the units of `value`."""
    return float(limit[:-1]) / 100 * abs(value) if isinstance(limit, str) else limit


def spelt(limit: float | str) -> str:
    return limit if isinstance(limit, str) else f"{limit:g}"


Tolerance = Annotated[float | str, PlainValidator(_checked)]
Share = Annotated[Tolerance, AfterValidator(_at_most_all)]
