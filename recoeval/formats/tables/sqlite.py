"""A table of a SQLite file, opened read-only."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from recoeval.core.errors import InputError
from recoeval.formats.tables.parts import choose_part
from recoeval.formats.tables.records import from_columns
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.table import Table

_TABLES = (
    "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
    "AND substr(name, 1, 7) != 'sqlite_' ORDER BY name"
)


def read_sqlite(path: Path, part: str | None, schema: Schema) -> Table:
    # A database in WAL mode cannot be opened in a read-only folder unless it is called immutable.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    address = f"{path.absolute().as_uri()}?mode=ro{'&immutable=1' * frozen}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:

            def fits(name: str) -> bool:
                return schema.fits(_names(_select(database, name, "LIMIT 0")))

            tables = [name for (name,) in database.execute(_TABLES)]
            name = choose_part(tables, part, fits, "table", str(path))
            cursor = _select(database, name, "NOT INDEXED")
            names = _names(cursor)
            columns: list[list[Any]] = [[] for _ in names]
            while rows := cursor.fetchmany(50_000):
                for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                    column += values
    except (sqlite3.Error, UnicodeError) as error:
        cause = f"cannot read the SQLite file: {error}"
        raise InputError(cause, str(path), "check that it is complete and not locked") from None
    return from_columns(names, columns, schema, f"{path}#{name}")


def _select(database: sqlite3.Connection, table: str, clause: str) -> sqlite3.Cursor:
    quoted = table.replace('"', '""')
    return database.execute(f'SELECT * FROM "{quoted}" {clause}')


def _names(cursor: sqlite3.Cursor) -> list[str]:
    return [column[0] for column in cursor.description]
