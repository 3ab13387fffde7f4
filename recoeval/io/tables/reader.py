"""Reads a table from text, JSON, Parquet, a database, Excel or data in memory. For example:

LOG = Schema(
    "interaction log",
    roles={"user": USER_NAMES, "item": ITEM_NAMES, "rating": ("rating",), "time": TIME_NAMES},
    required=("user", "item"),
    numeric=("rating",),
    layouts=(("user", "item"), ("user", "item", "rating"), ("user", "item", "rating", "time")),
    members=("user", "item", "rating"),
    setting="case.columns",
)
table = read_table(path, LOG, columns={"user": "customer"})
codes, users = table.codes("user")
times = table.times("time", required=True) if table.has("time") else None
"""

from __future__ import annotations

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recoeval.io.folders import is_many
from recoeval.io.layouts import IMPRESSIONS, ITEMS, JUDGMENTS, LOG, KnownLayout
from recoeval.io.tables.cells import choose, column_of
from recoeval.io.tables.delimited import read_by_pattern, read_delimited
from recoeval.io.tables.ids import could_hold_ids
from recoeval.io.tables.members import spread
from recoeval.io.tables.opening import is_database, magic_of, source_at
from recoeval.io.tables.partitions import Files
from recoeval.io.tables.paths import may_nest
from recoeval.io.tables.recognition import (
    SAMPLE,
    first_records,
    layout_of_lines,
    layout_of_records,
    splits_lines,
    with_layout,
)
from recoeval.io.tables.records import from_cells, from_columns, from_data, from_json, read_grid
from recoeval.io.tables.rivals import refuse_nested_rivals
from recoeval.io.tables.schema import UNUSED, MissingColumnError, Schema, choose_part, name_key
from recoeval.io.tables.sources import PLACE, Rows, Source
from recoeval.io.tables.table import Table
from recoeval.io.text import (
    MAX_SHEET_CELLS,
    as_utf8,
    is_json,
    max_unpacked_bytes,
    read_bytes,
    unpacks_too_far,
)
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.places import is_address
from recoeval.model.progress import stage

if TYPE_CHECKING:
    import fastexcel


_PARQUET, _ZIP = b"PAR1\x15", b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

_COLUMN = re.compile(rb'\sr="([A-Z]{1,4})\d')
_ROW = re.compile(rb'\sr="[A-Z]*(\d{1,10})"')
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def read_table(
    source: Any,
    schema: Schema,
    columns: Mapping[str, str | None] | None = None,
    origin: str | None = None,
    *,
    rows: pl.DataFrame | None = None,
) -> Table:
    """Read a place, a `Source`, a dict, a list of records or rows, or a pandas or polars frame.

    The source is never changed. A file's content decides its format, not its name. `columns` maps
    roles to names, positions or paths, and `origin` says where data in memory came from.
    Any fault is an InputError with the file and the line. `rows` are those of a `Source` that the
    caller has collected, such as its head; without them, all are read.
    """
    if columns is not None:
        schema = replace(schema, chosen={role: name for role, name in columns.items() if name})
    # The layouts of questions and traces are applied to their records.
    kind = schema.what if schema.what in (JUDGMENTS, LOG, ITEMS, IMPRESSIONS) else ""
    if isinstance(source, str | Path) and (
        is_address(source) or is_many(source) or is_database(source)
    ):
        source = open_source(source, schema) or source
    read: Callable[[Schema], Table]
    if isinstance(source, Source):
        if rows is None:
            names = source.head(0).columns
            needed = [names[at] for r, at in schema.match(names).items() if r in schema.required]
            rows = source.collect(source.scan(Rows(needed=needed)))
        origin, layout = source.origin, None
        read = partial(_from_source, source, rows)
        sample = _first_in_memory(rows.drop(PLACE, strict=False)) if kind else []
    elif isinstance(source, str | os.PathLike):
        origin = str(source)
        read, sample, layout = _file_reader(Path(source), kind)
    else:
        source = list(source) if isinstance(source, Iterator) else source
        origin = origin or f"the given {schema.what}"
        read, layout = partial(_from_memory, source, origin=origin), None
        sample = _first_in_memory(source) if kind else []
    if (layout := layout or layout_of_records(sample, kind)) is not None:
        schema = with_layout(schema, layout, sample, origin)
    read = partial(_with_paths, read)
    try:
        with stage(f"reading the {schema.what}"):
            table = read(schema)
    except MissingColumnError as error:
        table = _guessed(read, schema, error)
    if not len(table):
        raise schema.no_rows(table.origin)
    table = table if layout is None else _as_in_layout(table, layout, kind)
    # A file without a header gives every role its usual place.
    unused = {r for r, name in schema.chosen.items() if name == UNUSED and not table.named}
    roles = {role: name for role, name in table.roles.items() if role not in unused}
    keys = {role: schema.key_of(role) for role in schema.roles if schema.setting}
    named = partial(replace, chosen=frozenset(schema.chosen), keys=keys)
    grouped = None if table.grouped is None else named(table.grouped)
    table = named(table, roles=roles, grouped=grouped)
    if schema.members and schema.setting:
        refuse_nested_rivals(table, schema)
    return spread(table, schema)


def open_source(place: str | Path, schema: Schema, sql: str | None = None) -> Source | None:
    """Open a place. Among a database's tables, the one with the schema's columns is taken."""
    try:
        return source_at(place, sql, schema.fits)
    except MissingColumnError:
        return source_at(place, sql, replace(schema, guessing=True).fits)


def _as_in_layout(table: Table, layout: KnownLayout, kind: str) -> Table:
    """Rewrite the cells that the layout spells in its own way."""
    columns = dict(table.columns)
    for key, pattern, replacement in layout.rewrites:
        for name, column in columns.items():
            is_meant = name_key(name).endswith(key) or table.roles.get(key) == name
            if is_meant and column.dtype == pl.String:
                columns[name] = column.str.replace_all(pattern, replacement)
    spaced = table.spaced | {name for name in columns if name_key(name) in layout.spaced}
    return replace(table, columns=columns, spaced=spaced, known=layout, what=kind)


def _first_in_memory(source: Any) -> list[Any]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().head(SAMPLE).collect().to_dicts()
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return [dict(zip(source.columns, row, strict=True)) for row in source.head(SAMPLE).values]
    return source[:SAMPLE] if isinstance(source, list) else [source]


def _with_paths(read: Callable[[Schema], Table], schema: Schema) -> Table:
    """Read the table. If it lacks a name that the user gave, follow that name into its cells."""

    def followed() -> Table | None:
        # The header is the row in which a path starts, or else the first.
        starts = [re.split(r"[.\[]", name)[0] for name in schema.given_names]
        bare = Schema(schema.what, {"start": starts}, ("start",))
        for own in (bare, replace(bare, key_first=True)):
            try:
                whole = read(own)
            except InputError:
                continue
            return from_cells(whole, schema)
        return None

    try:
        table = read(schema)
    except InputError:
        if may_nest(schema, ()) and (found := followed()) is not None:
            return found
        raise
    return found if may_nest(schema, table.order) and (found := followed()) is not None else table


def _guessed(read: Callable[[Schema], Table], schema: Schema, error: InputError) -> Table:
    """Read again, accepting an id column of an unusual name if it is the only candidate."""
    if not schema.ids:
        raise error
    try:
        table = read(replace(schema, guessing=True))
    except InputError:
        raise error from None
    for role in schema.ids:
        if (
            table.has(role)
            and role not in schema.chosen
            and not schema.is_usual(role, name := table.name_of(role))
        ):
            if not len(table) or not could_hold_ids(table, role, schema):
                raise error
            table = table.assuming(f"Column {name!r} of the {schema.what} is read as the {role}.")
    return table


def _from_memory(source: Any, schema: Schema, origin: str) -> Table:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        return _from_polars(frame, schema, origin)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _from_pandas(source, schema, origin)
    if hasattr(source, "iloc"):
        source = source.to_dict()
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        fix = "pass a path, a dict, a list of records or a data frame"
        raise InputError(f"cannot read a table from {type(source).__name__}", origin, fix)
    return from_data(source, schema, origin)


def _file_reader(
    named: Path, kind: str
) -> tuple[Callable[[Schema], Table], list[Any], KnownLayout | None]:
    """Return the reader for a file's format. The bytes are read once, as a pipe requires.

    If a `kind` is given, also return the file's first records, or the layout that its lines have.
    """
    path, part = split_part(named)
    origin, magic = str(path), magic_of(path)
    if magic.startswith(_PARQUET) and part is None:
        return _parquet_reader(path, kind, origin)
    data = read_bytes(path)
    if data.startswith(_ZIP):
        return partial(_read_xlsx, data, part, origin=origin), [], None
    if data.startswith(_OLD_EXCEL):
        cause = "this is an old .xls workbook, or one with a password"
        raise InputError(cause, origin, "save it as .xlsx or CSV")
    if not (is_parquet := data.startswith(_PARQUET)):
        data = as_utf8(data, origin)
        if is_json(data, path.name):
            sample = first_records(data, "" if part else kind, origin, is_json=True)
            return partial(from_json, data, origin=origin, part=part), sample, None
    if part is not None:
        cause = "only DuckDB, SQLite, xlsx and nested JSON files have parts"
        raise InputError(cause, str(named), f"remove #{part}")
    if is_parquet:
        return _parquet_reader(data, kind, origin)
    if (layout := layout_of_lines(data, kind)) is not None and splits_lines(layout):
        return partial(read_by_pattern, data, layout, origin=origin), [], layout
    sample = first_records(data, kind, origin, is_json=False)
    return partial(read_delimited, data, origin=origin), sample, layout


def _parquet_reader(
    source: Path | bytes, kind: str, origin: str
) -> tuple[Callable[[Schema], Table], list[Any], None]:
    try:
        frame = pl.read_parquet(source, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = f"the Parquet file is damaged or cut short: {str(error).splitlines()[0]}"
        raise InputError(cause, origin, "copy or write it again") from None
    return (
        partial(_from_polars, frame, origin=origin),
        _first_in_memory(frame) if kind else [],
        None,
    )


def _from_source(source: Source, rows: pl.DataFrame, schema: Schema) -> Table:
    table = _from_polars(rows.drop(PLACE, strict=False), schema, source.origin)
    if PLACE not in rows.columns:
        return table
    table = replace(table, lines=rows[PLACE].to_numpy()[table.lines - 1], files=source.files)
    keys = source.partition_keys if isinstance(source, Files) else frozenset()
    table = replace(table, partition_keys=keys)
    if table.roles.get("time") in keys and "time" not in schema.chosen:
        # A partition has the day of arrival, so the rows' own time comes first.
        own = [name for name in table.others if name not in keys]
        if (at := replace(schema, chosen={}).match(own).get("time")) is not None:
            return table.with_role("time", own[at])
    return table


def _from_polars(frame: pl.DataFrame, schema: Schema, origin: str) -> Table:
    return _from_named(frame.columns, frame.get_columns(), schema, origin)


def _from_pandas(frame: Any, schema: Schema, origin: str) -> Table:
    """Convert a pandas frame through NumPy, as polars' own conversion needs pyarrow."""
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
    """Build a table from a frame's columns. Numbers for names mean that it had no header."""
    if (
        names
        and all(name.removeprefix("column_").isdigit() for name in names)
        and not schema.chosen
    ):
        built = [c if isinstance(c, pl.Series) else column_of(c) for c in columns]
        return replace(read_grid(built, schema, origin), unit="row")
    return from_columns(names, columns, schema, origin)


def _read_xlsx(data: bytes, part: str | None, schema: Schema, origin: str) -> Table:
    import fastexcel

    try:
        _check_size(data, origin)
        book = fastexcel.read_excel(data)
        cells = cache(lambda name: _cells(book, name))

        def fits(name: str) -> bool:
            try:
                return read_grid(cells(name), schema, origin).named
            except InputError:
                return False

        names = book.sheet_names
        if part is None:
            names = [name for name in names if cells(name)] or names[:1]
        name = choose_part(names, part, fits, "sheet", origin)
        columns = cells(name)
    except (fastexcel.FastExcelError, *_DAMAGED) as error:
        cause = f"cannot read the workbook: {(str(error).splitlines() or [''])[0]}"
        raise InputError(cause, origin, "save it again as .xlsx or CSV") from None
    return read_grid(columns, schema, origin if len(names) == 1 else f"{origin}#{name}")


def _cells(book: fastexcel.ExcelReader, name: str) -> list[pl.Series]:
    """Read a sheet as text. fastexcel prints nine decimals, so numbers are read a second time."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return [
        choose(text.cast(pl.Float64, strict=False) != number, number.cast(pl.String), text)
        for text, number in zip(texts, numbers, strict=True)
    ]


def _check_size(data: bytes, origin: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError("this is an archive, not a table", origin, "unpack it")
        if sum(part.file_size for part in archive.infolist()) > max_unpacked_bytes(len(data)):
            raise unpacks_too_far(origin, len(data), "if the file is not damaged, save it as CSV")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _check_extent(archive.read(name), origin)


def _check_extent(sheet: bytes, origin: str) -> None:
    """Refuse a sheet that spans too much: one far cell makes the reader hold all cells up to it."""
    letters = max(set(_COLUMN.findall(sheet)), key=lambda name: (len(name), name), default=b"A")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    height = max(map(int, set(_ROW.findall(sheet))), default=1)
    if width * height > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet spans more than {MAX_SHEET_CELLS:,} cells",
            f"{origin}, up to {letters.decode()}{height}",
            "delete stray cells far from the table, or save it as CSV",
        )
