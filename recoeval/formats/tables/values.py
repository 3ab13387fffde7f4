"""Python values, from JSON, SQLite or a caller, as columns."""

import datetime
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from recoeval.formats import limits
from recoeval.formats.tables.cells import CellError

_NONE = type(None)
_SEQUENCES = (list, tuple, set, frozenset, np.ndarray, pl.Series)
_LARGEST_EXACT = 2**53


def is_sequence(value: Any) -> bool:
    return isinstance(value, _SEQUENCES)


def column_of(values: Sequence[Any]) -> pl.Series:
    """One type for the column: text where types are mixed, and Object for deeper data."""
    try:
        return _column_of(values)
    except UnicodeEncodeError:
        row = next(row for row, value in enumerate(values) if "\\ud" in ascii(value))
        raise CellError(row, "text holds half of a surrogate pair", "save valid Unicode") from None


def _column_of(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {_NONE}
    if any(issubclass(kind, (Mapping, *_SEQUENCES)) for kind in kinds):
        return _nested_column(values, kinds)
    if any(issubclass(kind, np.generic) for kind in kinds):
        values = [_plain(value) for value in values]
        kinds = set(map(type, values)) - {_NONE}
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Int64 if kinds == {int} else pl.Float64, strict=False)
        exact = kinds == {int} or not (numbers.abs() >= _LARGEST_EXACT).any()
        if exact and numbers.null_count() == values.count(None):
            return numbers
    return pl.Series([text_of(value) for value in values], dtype=pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def text_of(value: Any) -> str | None:
    value = _plain(value)
    if value is None or isinstance(value, str):
        return None if value is None else str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _nested_column(values: Sequence[Any], kinds: set[type]) -> pl.Series:
    if kinds <= {list, tuple, np.ndarray}:
        rows = [
            () if row is None else row.tolist() if isinstance(row, np.ndarray) else row
            for row in values
        ]
        flat = list(chain.from_iterable(rows))
        if not any(issubclass(kind, (Mapping, *_SEQUENCES)) for kind in set(map(type, flat))):
            return lists_of(_column_of(flat), [len(row) for row in rows])
    for row, value in enumerate(values):
        if too_deep(value):
            cause = f"data is nested more than {limits.MAX_JSON_DEPTH} levels deep"
            raise CellError(row, cause, "flatten it")
    return objects_of(values)


def objects_of(values: Sequence[Any]) -> pl.Series:
    return pl.Series(list(values), dtype=pl.Object)


def lists_of(flat: pl.Series, lengths: Sequence[int]) -> pl.Series:
    owners = np.repeat(np.arange(len(lengths)), lengths)
    grouped = pl.DataFrame({"row": owners, "cell": flat}).group_by("row").agg("cell")
    rows = pl.DataFrame({"row": np.arange(len(lengths))})
    cells = rows.join(grouped, on="row", how="left", maintain_order="left")["cell"]
    return cells.fill_null(pl.lit([], dtype=cells.dtype))


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        containers = {id(v): v for v in level if isinstance(v, dict | list | tuple)}.values()
        level = [part for v in containers for part in (v.values() if isinstance(v, dict) else v)]
        if not level:
            return False
    return True
