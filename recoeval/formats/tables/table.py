"""A table that has been read: typed columns by role, and errors that name the line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from recoeval.core.arrays import Floats, Ints, Ragged, Vectors
from recoeval.core.corpus import Field, Labels, Numbers, Tags
from recoeval.core.errors import InputError, suggest
from recoeval.core.ids import Ids
from recoeval.formats.tables import cells, dates, lists
from recoeval.formats.tables.coding import encoded
from recoeval.formats.tables.schema import Schema, is_unnamed, name_key, plain_name, position_in

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows keep the order of the source. Each method takes a role, or else a column's name.

    origin   The file, for messages.
    lines    Where each row stands in the source, counted in `unit`s from 1.
    named    Whether the source named its columns. If not, they are named "1", "2" and so on.
    grouped  Where lists of members were spread over rows, the table as it was before: it still
             has the keys whose lists are empty.
    order    The name of the column at each position of the source.
    assumed  What the reader took for granted, as observations. `assumptions.announce` says them.
    """

    origin: str
    columns: Mapping[str, pl.Series]
    roles: Mapping[str, str]
    lines: Ints
    unit: str = "line"
    named: bool = True
    decimal_comma: bool = False
    spaced: frozenset[str] = frozenset()
    grouped: "Table | None" = field(default=None, repr=False)
    order: Sequence[str] = ()
    assumed: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        origin: str,
        names: Sequence[str],
        columns: Sequence[pl.Series],
        roles: Mapping[str, int] | Schema,
        lines: Ints,
        unit: str,
    ) -> Self:
        """A column without a name or a role, such as the index that pandas writes, is left out."""
        plain = [plain_name(name) for name in names]
        found = roles.assign(plain, origin) if isinstance(roles, Schema) else roles
        kept: dict[str, pl.Series] = {}
        for at, column in enumerate(columns):
            if at in found.values() or not is_unnamed(plain[at]):
                if plain[at] in kept or not plain[at]:
                    plain[at] = f"{plain[at]}_{at + 1}"
                kept[plain[at]] = column
        spaced = frozenset(plain[at] for at, name in enumerate(names) if name.endswith("_seq"))
        by_role = {role: plain[at] for role, at in found.items()}
        return cls(origin, kept, by_role, lines, unit, spaced=spaced, order=plain)

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, role: str) -> bool:
        return role in self.roles

    @property
    def others(self) -> list[str]:
        """The names of the columns that serve no role."""
        taken = {*self.roles, *self.roles.values()}
        return [name for name in self.columns if name not in taken]

    def place(self, *rows: int) -> str:
        """Such as "qrels.txt, lines 3 and 9"."""
        numbers = list(dict.fromkeys(str(self.lines[row]) for row in rows))
        return f"{self.origin}, {self.unit}{'s' * (len(numbers) > 1)} {' and '.join(numbers)}"

    def take(self, rows: Ints) -> Self:
        columns = {name: column.gather(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def assuming(self, *observations: str) -> Self:
        return replace(self, assumed=(*self.assumed, *observations))

    def with_role(self, role: str, name: str) -> Self:
        """The column gives up any other role."""
        roles = {other: own for other, own in self.roles.items() if own != name} | {role: name}
        grouped = self.grouped
        if grouped is not None and name in grouped.columns:
            grouped = grouped.with_role(role, name)
        return replace(self, roles=roles, grouped=grouped)

    def name_of(self, key: str) -> str:
        if key in self.roles or key in self.columns:
            return self.roles.get(key, key)
        for name in self.columns:
            if name_key(name) == name_key(key):
                return name
        at = position_in(key)
        if at is not None and at < len(self.order) and self.order[at] in self.columns:
            return self.order[at]
        raise InputError(f"there is no column {key!r}", self.origin, suggest(key, self.columns))

    def raw(self, key: str) -> pl.Series:
        """The column as it was stored. `to_list()` gives JSON data back as Python values."""
        return self.columns[self.name_of(key)]

    def ids(self, key: str) -> pl.Series:
        """Strings. An empty cell is an error, and `NA` is an id like any other."""
        return self._filled(key, self._read(key, cells.as_ids))

    def codes(self, key: str) -> tuple[Ints, Ids]:
        """Each row's id as a code, and the distinct ids in tie order."""
        return encoded(self.ids(key))

    def strings(self, key: str) -> pl.Series:
        """Trimmed strings, and null for an empty cell."""
        return self._read(key, cells.as_ids)

    def texts(self, key: str) -> list[str]:
        """An empty cell is ""."""
        return self._read(key, cells.as_text).fill_null("").to_list()

    def further_columns(self) -> dict[str, list[str | None]]:
        """The text of each column that has no role and holds no lists."""
        flat = (name for name in self.others if not cells.is_nested(self.raw(name)))
        return {name: self.strings(name).to_list() for name in flat}

    def labels(self, key: str) -> Labels:
        return Labels(*encoded(self._read(key, cells.as_labels)))

    def numbers(self, key: str, required: bool = False) -> Floats:
        """NaN for a missing value. With `required`, only finite numbers pass."""
        numbers = self._read(key, lambda column: cells.as_numbers(column, self.decimal_comma))
        if required:
            bad = ~self._filled(key, numbers).is_finite()
            self._read(key, lambda c: cells.refuse(bad, c, "is not finite", "write a number"))
        return _floats(numbers)

    def times(self, key: str, required: bool = False) -> Floats:
        """UTC epoch seconds; NaN for a missing value, unless one is `required`."""
        seconds = self._read(key, lambda column: dates.as_seconds(column, self.decimal_comma))
        return _floats(self._filled(key, seconds) if required else seconds)

    def years(self, key: str) -> Floats:
        """From years or dates; NaN for a missing value."""
        dated = any(word in name_key(self.name_of(key)) for word in ("date", "released"))
        return _floats(self._read(key, lambda c: dates.as_years(c, self.decimal_comma, dated)))

    def tags(self, key: str) -> Tags:
        flat, rows = self._tags(key)
        codes, names = encoded(flat)
        width = max(len(names), 1)
        pairs = np.unique(rows * width + codes)
        return Tags(Ragged.from_pairs(len(self), pairs // width, pairs % width), names)

    def members(self, key: str) -> tuple[list[str], Ints]:
        """As `tags`, in their own order and with repeats, and the row of each."""
        flat, rows = self._tags(key)
        return flat.to_list(), rows

    def vectors(self, key: str) -> Vectors:
        """From lists of numbers, native or as text. A missing vector is a row of zeros."""
        return self._read(key, lists.as_vectors)

    def holds_numbers(self, key: str) -> bool:
        try:
            return not np.isnan(self.numbers(key)).all()
        except InputError:
            return False

    def inferred(self, key: str) -> Field | None:
        """Numbers, tags (lists, or `a|b`) or labels. None for deeper data or no values at all."""
        column = self.raw(key)
        try:
            if cells.is_nested(column):
                return None if column.dtype in _VECTOR_TYPES else self.tags(key)
            text = self._read(key, cells.as_labels).drop_nulls()
            if text.is_empty():
                return None
            if text.str.contains(r"^(\[np\.float|(array|tensor)\(\[ ?-?\d+\.)").all():
                return None
            if text.str.contains(r"^\[[-+\d\s.,eE]*\.[-+\d\s.,eE]*\]$").all():
                return None
            listed = (
                text.str.contains(r"(?s)^(\[.*\]|\(['\"].*['\"],?\)|\(\))$").all()
                or text.str.contains(r"\S\|\S").any()
            )
            if listed or self.name_of(key) in self.spaced:
                return self.tags(key)
        except InputError:
            return None
        if text.str.to_lowercase().is_in(["true", "false"]).all():
            return Labels(*encoded(cells.as_labels(column).str.to_lowercase()))
        # Zeros in front mark codes, such as postal ones.
        if text.str.contains(r"\d").any() and not text.str.contains(r"^0\d").any():
            try:
                return Numbers(self.numbers(key))
            except InputError:
                pass
        return self.labels(key)

    def _tags(self, key: str) -> tuple[pl.Series, Ints]:
        return self._read(key, lambda c: lists.as_tags(c, self.name_of(key) in self.spaced))

    def _read(self, key: str, convert: Callable[[pl.Series], T]) -> T:
        try:
            return convert(self.raw(key))
        except cells.CellError as error:
            place = f"{self.place(error.row)}, column {self.name_of(key)}"
            raise InputError(f"{key}: {error.cause}", place, error.fix) from None

    def _filled(self, key: str, values: pl.Series) -> pl.Series:
        if values.has_nulls():
            place = f"{self.place(int(values.is_null().arg_true()[0]))}, column {self.name_of(key)}"
            raise InputError(
                f"the {key} is missing", place, f"fill it in, or remove the {self.unit}"
            )
        return values


_VECTOR_TYPES: tuple[Any, ...] = (pl.List(pl.Float64), pl.List(pl.Float32), pl.Array)


def _floats(numbers: pl.Series) -> Floats:
    return numbers.fill_null(float("nan")).to_numpy(writable=True)
