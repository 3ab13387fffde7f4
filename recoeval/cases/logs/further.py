"""The columns of a log besides user, item, rating and time, which reach `query.history`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recoeval.io.tables.cells import encoded, is_nested
from recoeval.io.tables.schema import USER_NAMES, is_id_name, name_key
from recoeval.io.tables.table import Table
from recoeval.model.arrays import Ints
from recoeval.model.corpus import Field, Labels


class FurtherColumns(Mapping[str, Field]):
    """The further columns as fields. They are typed on first use, which built-in models skip."""

    def __init__(self, table: Table, rows: Ints) -> None:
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
