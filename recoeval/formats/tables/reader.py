"""The one way in for every table.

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

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from recoeval.core.errors import InputError
from recoeval.core.hashing import split_part
from recoeval.core.progress import stage
from recoeval.formats.tables import frames, records
from recoeval.formats.tables.delimited import read_delimited
from recoeval.formats.tables.id_columns import could_hold_ids
from recoeval.formats.tables.members import spread
from recoeval.formats.tables.schema import MissingColumnError, Schema
from recoeval.formats.tables.table import Table
from recoeval.formats.text.decoding import as_utf8, cannot_read, read_bytes
from recoeval.formats.text.json_text import is_json

_SQLITE, _PARQUET, _ZIP = b"SQLite format 3\0", b"PAR1\x15", b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(
    source: Any,
    schema: Schema,
    columns: Mapping[str, str | None] | None = None,
    origin: str | None = None,
) -> Table:
    """`source` is a path, a dict, a list of records or rows, or a pandas or polars frame.

    It is never changed. A file's content decides its format, not its name. `columns` maps roles
    to the user's names or positions, and `origin` says where data in memory came from. Any fault
    is an InputError with the file and the line.
    """
    schema = replace(schema, chosen={role: name for role, name in (columns or {}).items() if name})
    if isinstance(source, str | os.PathLike):
        read = _file_reader(Path(source))
    else:
        source = list(source) if isinstance(source, Iterator) else source
        read = partial(_from_memory, source, origin=origin or f"the given {schema.what}")
    try:
        with stage(f"reading the {schema.what}"):
            table = read(schema)
    except MissingColumnError as error:
        table = _guessed(read, schema, error)
    if not len(table):
        raise InputError(f"no rows in the {schema.what}", table.origin, "check what wrote it")
    return spread(table, schema)


def _guessed(read: Callable[[Schema], Table], schema: Schema, error: InputError) -> Table:
    """A second look, for an id column that has an unusual name and is the only candidate."""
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
        return frames.from_polars(frame, schema, origin)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return frames.from_pandas(source, schema, origin)
    if hasattr(source, "iloc"):
        source = source.to_dict()
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        fix = "pass a path, a dict, a list of records or a data frame"
        raise InputError(f"cannot read a table from {type(source).__name__}", origin, fix)
    return records.from_data(source, schema, origin)


def _file_reader(named: Path) -> Callable[[Schema], Table]:
    """The bytes are read once, as a pipe requires."""
    path, part = split_part(named)
    origin, magic = str(path), _magic(path)
    if magic.startswith(_SQLITE):
        from recoeval.formats.tables.sqlite import read_sqlite

        return partial(read_sqlite, path, part)
    if magic.startswith(_PARQUET) and part is None:
        return partial(frames.read_parquet, path, origin=origin)
    data = read_bytes(path)
    if data.startswith(_ZIP):
        from recoeval.formats.tables.xlsx import read_xlsx

        return partial(read_xlsx, data, part, origin=origin)
    if data.startswith(_OLD_EXCEL):
        cause = "this is an old .xls workbook, or one with a password"
        raise InputError(cause, origin, "save it as .xlsx or CSV")
    if not (is_parquet := data.startswith(_PARQUET)):
        data = as_utf8(data, origin)
        if is_json(data, path.name):
            return partial(records.from_json, data, origin=origin, part=part)
    if part is not None:
        cause = "only SQLite, xlsx and nested JSON files have parts"
        raise InputError(cause, str(named), f"remove #{part}")
    return partial(frames.read_parquet if is_parquet else read_delimited, data, origin=origin)


def _magic(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""  # A pipe can be read only once.
        with path.open("rb") as stream:
            return stream.read(len(_SQLITE))
    except (OSError, ValueError) as error:
        raise cannot_read(path, error) from None
