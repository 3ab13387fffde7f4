"""The columns of a log besides user, item, rating and time, as fields and as a frame."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import polars as pl

from recoeval.cases.logs.parts import Parts
from recoeval.io.tables.cells import encoded, is_nested
from recoeval.io.tables.schema import USER_NAMES, is_id_name, name_key
from recoeval.io.tables.table import Table
from recoeval.model.arrays import Floats, Ints
from recoeval.model.corpus import Field, Labels, Numbers, Tags

_LARGEST_EXACT = 2**53
# In a table that has only some rows of a log, the column and role of their positions in it.
POSITION = "__recoeval_position__"


@dataclass(frozen=True)
class LaterColumns:
    """Further columns that are still at their source.

    `read` gives a table with at least the rows at some positions, and `parts` one for each part.
    """

    read: Callable[[Ints], Table]
    parts: Callable[[], Parts[Table]]

    def in_parts(self) -> "Parts[LaterColumns]":
        return self.parts().map(lambda table: replace(self, read=lambda _: table))

    def take(self, positions: Ints) -> Table:
        table = self.read(positions)
        table = table.take(np.searchsorted(table.raw(POSITION).to_numpy(), positions))
        return replace(table, columns={n: own for n, own in table.columns.items() if n != POSITION})


Further = Table | LaterColumns


class FurtherColumns(Mapping[str, Field]):
    """The further columns as fields. They are typed on first use, which built-in models skip."""

    def __init__(self, table: Further, rows: Ints) -> None:
        self._table, self._rows = table, rows

    def __getitem__(self, name: str) -> Field:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields, since the table's test rows must not reach the user's process."""
        return dict, (self._fields,)

    @cached_property
    def _fields(self) -> dict[str, Field]:
        table = self._table.take(self._rows)
        fields = {name: _field(table, name) for name in table.columns}
        return {name: field for name, field in fields.items() if field is not None}


def further_of(table: Table) -> Table | None:
    """Return the table without the columns that the log's own arrays hold."""
    own = {table.name_of(role) for role in ("user", "item", "rating", "time") if table.has(role)}
    columns = {name: column for name, column in table.columns.items() if name not in own}
    roles = {role: name for role, name in table.roles.items() if name in columns}
    return replace(table, columns=columns, roles=roles, grouped=None) if columns else None


def stacked(first: Table | None, second: Table | None, sizes: tuple[int, int]) -> Table | None:
    """Put one table's rows after the other's. A column that one of them lacks is empty there."""
    if (model := first if first is not None else second) is None:
        return None
    columns = {}
    sides = [{} if table is None else table.columns for table in (first, second)]
    for name, column in {**sides[0], **sides[1]}.items():
        parts = [
            side[name] if name in side else column.clear(size)
            for side, size in zip(sides, sizes, strict=True)
        ]
        if parts[0].dtype == parts[1].dtype:
            columns[name] = pl.concat(parts)
        elif not any(map(is_nested, parts)):
            columns[name] = pl.concat([part.cast(pl.String) for part in parts])
    return replace(model, columns=columns, lines=np.arange(sum(sizes)) + 1)


def _field(table: Table, name: str) -> Field | None:
    is_id = is_id_name(name) or name_key(name) in map(name_key, USER_NAMES)
    if is_nested(table.raw(name)):
        return table.inferred(name)
    if is_id or name in table.roles.values() or (field := table.inferred(name)) is None:
        return Labels(*encoded(table.raw(name).cast(pl.String).replace("", None)))
    return field


def with_further_columns(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Add the table's columns. One whose name is taken gets the suffix `_column`."""
    for name in table.columns:
        column = _typed(table, name)
        while name in frame.columns:
            name += "_column"
        frame = frame.with_columns(column.alias(name))
    return frame


def _typed(table: Table, name: str) -> pl.Series:
    """Keep a column's stored type, but read the numbers and lists of a text file."""
    column = table.raw(name)
    if column.dtype not in (pl.String, pl.Object):
        return column
    field = _field(table, name)
    if isinstance(field, Numbers) and not (abs(field.values) >= _LARGEST_EXACT).any():
        return number_column(field.values)
    if column.dtype == pl.String:
        return column.replace("", None)
    if isinstance(field, Tags):
        return pl.Series(map(field.value_of, range(len(column))), dtype=pl.List(pl.String))
    cells = (None if cell is None else orjson.dumps(cell, str).decode() for cell in column)
    return pl.Series(cells, dtype=pl.String)


def number_column(values: Floats) -> pl.Series:
    column = pl.Series(values, nan_to_null=True)
    is_whole = np.isnan(values) | ((values % 1 == 0) & (abs(values) < _LARGEST_EXACT))
    return column.cast(pl.Int64) if is_whole.all() else column
