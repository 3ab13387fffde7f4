"""Tables from Parquet files and from polars or pandas frames."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recoeval.core.errors import InputError
from recoeval.formats.tables.grids import read_grid
from recoeval.formats.tables.records import from_columns
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.values import column_of


def read_parquet(source: Path | bytes, schema: Schema, origin: str) -> Table:
    try:
        frame = pl.read_parquet(source, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = f"the Parquet file is damaged or cut short: {str(error).splitlines()[0]}"
        raise InputError(cause, origin, "copy or write it again") from None
    return from_polars(frame, schema, origin)


def from_polars(frame: pl.DataFrame, schema: Schema, origin: str) -> Table:
    return _from_named(frame.columns, frame.get_columns(), schema, origin)


def from_pandas(frame: Any, schema: Schema, origin: str) -> Table:
    """Goes through NumPy, as polars' own conversion needs pyarrow."""
    indexed = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(indexed) if indexed else frame
    columns = [_pandas_column(frame.iloc[:, at]) for at in range(frame.shape[1])]
    return _from_named([str(name) for name in frame.columns], columns, schema, origin)


def _pandas_column(column: Any) -> Any:
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert("UTC").dt.tz_localize(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufbM":
        values = column.to_numpy()
        return pl.Series(
            values.astype("datetime64[us]" if values.dtype.kind == "M" else values.dtype)
        )
    values = column.to_numpy(dtype=object, copy=True)
    values[column.isna().to_numpy()] = None
    return values.tolist()


def _from_named(names: list[str], columns: list[Any], schema: Schema, origin: str) -> Table:
    """A frame that was read without a header has numbers for names."""
    if (
        names
        and all(name.removeprefix("column_").isdigit() for name in names)
        and not schema.chosen
    ):
        built = [c if isinstance(c, pl.Series) else column_of(c) for c in columns]
        return replace(read_grid(built, schema, origin), unit="row")
    return from_columns(names, columns, schema, origin)
