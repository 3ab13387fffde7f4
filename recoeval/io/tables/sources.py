"""A table that is read lazily and in part, from files or a database. `opening` finds a place's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import polars as pl

# A further column that a scan may have. It says where each row stands, as `Table.lines` does.
PLACE = "__recoeval_place__"


@dataclass(frozen=True)
class Rows:
    """Which rows are wanted. Columns are named as the source's `head` names them.

    columns  Only these are read.
    window   The time column, and the first and last time in UTC epoch seconds. It saves work and
             is not exact: a source keeps each row that may be inside, or has no time.
    needed   Further columns that no file of a folder may lack.
    """

    columns: Sequence[str] | None = None
    window: tuple[str, float | None, float | None] | None = None
    needed: Sequence[str] = ()


@runtime_checkable
class Source(Protocol):
    """`origin` names it in messages, and never holds a password. `files` is `Table.files`."""

    origin: str
    files: Sequence[tuple[str, str]]

    def head(self, rows: int) -> pl.DataFrame:
        """The first rows with every column, from which `read_table` can choose the roles."""

    def scan(self, wanted: Rows) -> pl.LazyFrame:
        """The same rows in the same order at every collect."""

    def size(self, wanted: Rows) -> int | None:
        """A cheap estimate of the rows."""

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Run a query on a scan. A failed read, or data that has changed, is an InputError."""
