"""Opens the `Source` at a place."""

from pathlib import Path

from recoeval.io.folders import STORES, is_many
from recoeval.io.tables.databases import DuckDB, Fits, Postgres, SQLite
from recoeval.io.tables.partitions import Files
from recoeval.io.tables.sources import Source
from recoeval.io.text import cannot_read
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.places import Place, is_address, is_postgres

_OTHER_ADDRESS = (
    "name a store such as s3://, a postgresql:// URL, or the path of a DuckDB or SQLite file; "
    "export any other database to Parquet, and download a file from the web"
)


def source_at(place: Place, sql: str | None = None, fits: Fits = lambda _: False) -> Source | None:
    """Return the source, or None for a file that can only be read whole.

    Where a database file has several tables and none is named, `fits` chooses one by its columns.
    """
    if is_postgres(place):
        return Postgres(str(place), sql)
    if is_address(place) and (scheme := str(place).partition("://")[0]) not in STORES:
        is_jdbc = scheme == "jdbc:postgresql"
        fix = "remove jdbc: from its start" if is_jdbc else _OTHER_ADDRESS
        raise InputError("this kind of address is not read", f"{scheme}://", fix)
    if (database := database_in(place)) is not None:
        return database(*split_part(Path(place)), sql, fits)
    if sql is not None:
        fix = "name a postgresql:// URL or a DuckDB or SQLite file in case.path, or remove case.sql"
        raise InputError("case.sql needs a database", "case.path", fix)
    is_lazy = is_address(place) or is_many(place) or magic_of(Path(place)).startswith(b"PAR1\x15")
    return Files(place) if is_lazy else None


def is_database(place: Place) -> bool:
    return is_postgres(place) or database_in(place) is not None


def has_row_order(place: Place) -> bool:
    return not is_postgres(place) and database_in(place) is not DuckDB


def database_in(place: Place) -> type[DuckDB | SQLite] | None:
    magic = b"" if is_address(place) else magic_of(split_part(Path(place))[0])
    if magic == b"SQLite format 3\0":
        return SQLite
    # A checksum comes first, and then a version, which no text file has.
    return DuckDB if magic[8:12] == b"DUCK" and magic.endswith(b"\0") else None


def magic_of(path: Path) -> bytes:
    """Return the first bytes of a file, which tell its format."""
    try:
        if not path.is_file():
            return b""  # A pipe can be read only once.
        with path.open("rb") as stream:
            return stream.read(16)
    except (OSError, ValueError) as error:
        raise cannot_read(path, error) from None
