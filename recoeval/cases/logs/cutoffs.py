"""`case.cutoff`: a share of the rows, or a moment."""

import math
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.core.errors import InputError

# Smaller times are a counter, such as a day's or a step's number.
LEAST_EPOCH = 1e7


def share_in(cutoff: str) -> float | None:
    with suppress(ValueError):
        if 0 < float(cutoff) < 1:
            return float(cutoff)
    return None


def training_size(share: float, rows: int) -> int:
    """Rounding first keeps 0.29 of 100 rows from being 28."""
    return min(math.floor(round(share * rows, 6)), rows - 1)


def moment_of(cutoff: str, times: Floats) -> float:
    """The first time that belongs to the test side."""
    if (share := share_in(cutoff)) is not None:
        position = training_size(share, len(times))
        return float(np.partition(times, position)[position])
    with suppress(ValueError):
        if abs(times).max() < LEAST_EPOCH and math.isfinite(float(cutoff)):
            return float(cutoff)
    import polars as pl

    from recoeval.formats.tables.cells import CellError
    from recoeval.formats.tables.dates import as_seconds

    try:
        moment, cause = as_seconds(pl.Series([cutoff]))[0], f"{cutoff!r} is not a date"
    except CellError as error:
        moment, cause = None, error.cause
    if moment is None:
        fix = "write a UTC date such as 2024-01-31, or a share between 0 and 1 such as 0.8"
        raise InputError(cause, "case.cutoff", fix)
    return float(moment)


def described(moment: float) -> str:
    if abs(moment) >= LEAST_EPOCH:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")
    return f"{moment:.15g}"
