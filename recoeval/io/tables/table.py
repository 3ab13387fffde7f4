"""A table that has been read: typed columns by role, and errors that name the line."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from recoeval.io.layouts import KnownLayout
from recoeval.io.literals import PRINTED_LIST, printed_list
from recoeval.io.tables.cells import (
    CODE,
    MISSING,
    CellError,
    as_ids,
    as_labels,
    as_numbers,
    as_text,
    choose,
    column_of,
    encoded,
    is_nested,
    is_sequence,
    objects_of,
    refuse,
)
from recoeval.io.tables.dates import as_seconds, as_years, count_day_numbers
from recoeval.io.tables.paths import inner_paths
from recoeval.io.tables.schema import (
    MissingColumnError,
    Schema,
    is_unnamed,
    name_key,
    plain_name,
    position_in,
)
from recoeval.model.arrays import Floats, Ints, Ragged, Vectors
from recoeval.model.corpus import Field, Labels, Numbers, Tags
from recoeval.model.errors import InputError, suggest
from recoeval.model.ids import Ids

T = TypeVar("T")

ROW_BITS = 40

_VECTOR_TYPES: tuple[Any, ...] = (pl.List(pl.Float64), pl.List(pl.Float32), pl.Array)

log = logging.getLogger(__name__)

_SEPARATORS = ("|", ";", ",")
_AROUND_NUMBERS = r"[a-z_][\w.]*\(|\w+=[^,)]*|\)"
_NO_TAGS = (*MISSING, "(no genres listed)")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns in the source's row order. Each method takes a role, or else a column's name.

    origin   The file, for messages.
    lines    Where each row stands in the source, counted in `unit`s from 1.
    files    For a folder, each file and its unit. `lines` then has the file's index above ROW_BITS.
    named    Whether the source named its columns. If not, they are named "1", "2" and so on.
    grouped  Where lists of members were spread over rows, the table as it was before: it still
             has the keys whose lists are empty.
    order    The name of the column at each position of the source.
    keys     For each role, the setting that can name its column.
    chosen   The roles that the user named, or said to do without.
    known    The known layout that the source has, and `what` it was read as.
    assumed  What the reader took for granted, as observations. `announce` logs them.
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
    chosen: frozenset[str] = frozenset()
    keys: Mapping[str, str] = field(default_factory=dict)
    known: KnownLayout | None = None
    what: str = ""
    files: Sequence[tuple[str, str]] = ()
    partition_keys: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        # Polars takes a series' name such as ^a.*$ for a pattern, and then finds no column.
        if any(column.name.startswith("^") for column in self.columns.values()):
            columns = {name: column.alias("") for name, column in self.columns.items()}
            object.__setattr__(self, "columns", columns)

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
        """Build a table, leaving out columns with neither a name nor a role, like pandas' index."""
        plain = [plain_name(name) for name in names]
        try:
            found = roles.assign(plain, origin) if isinstance(roles, Schema) else roles
        except MissingColumnError as error:
            first = {n: c[0] for n, c in zip(plain, columns, strict=True) if len(c)}
            fix = f"{error.fix}{inner_paths(first)}"
            raise MissingColumnError(error.cause, error.place, fix) from None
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

    @property
    def unspread(self) -> "Table":
        """The table before its lists were spread, which still has the keys of empty lists."""
        return self if self.grouped is None else self.grouped

    def place(self, *rows: int) -> str:
        """Name these rows for a message, such as "qrels.txt, lines 3 and 9"."""
        if self.files:
            found = dict.fromkeys(divmod(int(self.lines[row]), 1 << ROW_BITS) for row in rows)
            return " and ".join(f"{', '.join(self.files[at])} {line}" for at, line in found)
        numbers = list(dict.fromkeys(str(self.lines[row]) for row in rows))
        return f"{self.origin}, {self.unit}{'s' * (len(numbers) > 1)} {' and '.join(numbers)}"

    def fix(self, role: str, otherwise: str) -> str:
        """The fix for a role's bad values: to name another column, or `otherwise` to edit them."""
        if role not in self.keys or role not in self.roles:
            return otherwise
        inside = inner_paths({self.name_of(role): self.raw(role)[0]}) if len(self) else ""
        return f"name another column with {self.keys[role]}=NAME{inside}; or {otherwise}"

    def take(self, rows: Ints) -> Self:
        columns = {name: column.gather(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def assuming(self, *observations: str) -> Self:
        return replace(self, assumed=(*self.assumed, *observations))

    def with_role(self, role: str, name: str) -> Self:
        """Give a role to a column, which loses any other role."""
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
        """Return a column as ids. An empty cell is an error, and `NA` is an id like any other."""
        return self._filled(key, self._read(key, as_ids))

    def codes(self, key: str) -> tuple[Ints, Ids]:
        """Each row's id as a code, and the distinct ids in tie order."""
        is_whole = (column := self.raw(key)).dtype.is_integer()
        return encoded(self._filled(key, column) if is_whole else self.ids(key))

    def strings(self, key: str) -> pl.Series:
        """Trimmed strings, and null for an empty cell."""
        return self._read(key, as_ids)

    def texts(self, key: str) -> list[str]:
        """Return a column as text, with an empty string for an empty cell."""
        return self._read(key, as_text).fill_null("").to_list()

    def further_columns(self) -> dict[str, list[str | None]]:
        """The text of each column that has no role and holds no lists."""
        flat = (name for name in self.others if not is_nested(self.raw(name)))
        return {name: self.strings(name).to_list() for name in flat}

    def labels(self, key: str) -> Labels:
        return Labels(*encoded(self._read(key, as_labels)))

    def numbers(self, key: str, required: bool = False) -> Floats:
        """Return numbers, with NaN for a missing one. With `required`, each must be finite."""
        numbers = self._read(key, lambda column: as_numbers(column, self.decimal_comma))
        if required:
            bad = ~self._filled(key, numbers).is_finite()
            self._read(key, lambda c: refuse(bad, c, "is not finite", "write a number"))
        return _floats(numbers)

    def times(self, key: str, required: bool = False) -> Floats:
        """UTC epoch seconds; NaN for a missing value, unless one is `required`."""
        seconds = self._read(key, lambda column: as_seconds(column, self.decimal_comma))
        return _floats(self._filled(key, seconds) if required else seconds)

    def years(self, key: str) -> Floats:
        """Return the years of a column of years or dates, with NaN for a missing one."""
        dated = any(word in name_key(self.name_of(key)) for word in ("date", "released"))
        return _floats(self._read(key, lambda c: as_years(c, self.decimal_comma, dated)))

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
        """Return vectors from lists of numbers, native or as text. A missing one is all zeros."""
        return self._read(key, _as_vectors)

    def holds_numbers(self, key: str) -> bool:
        try:
            return not np.isnan(self.numbers(key)).all()
        except InputError:
            return False

    def inferred(self, key: str) -> Field | None:
        """Numbers, tags (lists, or `a|b`) or labels. None for deeper data or no values at all."""
        column = self.raw(key)
        try:
            if is_nested(column):
                return None if column.dtype in _VECTOR_TYPES else self.tags(key)
            text = self._read(key, as_labels).drop_nulls()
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
            return Labels(*encoded(as_labels(column).str.to_lowercase()))
        # Zeros in front mark codes, such as postal ones.
        if text.str.contains(r"\d").any() and not text.str.contains(r"^0\d").any():
            try:
                return Numbers(self.numbers(key))
            except InputError:
                pass
        return self.labels(key)

    def _tags(self, key: str) -> tuple[pl.Series, Ints]:
        return self._read(key, lambda c: _as_tags(c, self.name_of(key) in self.spaced))

    def _read(self, key: str, convert: Callable[[pl.Series], T]) -> T:
        try:
            return convert(self.raw(key))
        except CellError as error:
            place = f"{self.place(error.row)}, column {self.name_of(key)}"
            raise InputError(f"{key}: {error.cause}", place, self.fix(key, error.fix)) from None

    def _filled(self, key: str, values: pl.Series) -> pl.Series:
        if values.has_nulls():
            place = f"{self.place(int(values.is_null().arg_true()[0]))}, column {self.name_of(key)}"
            raise InputError(
                f"the {key} is missing",
                place,
                self.fix(key, f"fill it in, or remove the {self.unit}"),
            )
        return values


def _floats(numbers: pl.Series) -> Floats:
    return numbers.fill_null(float("nan")).to_numpy(writable=True)


def announce(table: Table) -> list[str]:
    """Log a table's assumptions, and its layout if it has no header. Return observations.

    Readers do not call this themselves, because a table may be read only on trial.
    """
    if not table.named:
        say_layout(table.origin, layout_of(table))
    named = [] if table.known is None else [table.known.observation(table.what)]
    return [*named, *warn(table.origin, table.assumed)]


def warn(origin: str, observations: Sequence[str]) -> list[str]:
    for observation in observations:
        log.warning("%s: %s", origin, observation)
    return list(observations)


def say_layout(origin: str, layout: str) -> None:
    log.info("%s has no header, so its columns are read as: %s", origin, layout)


def layout_of(table: Table) -> str:
    """Describe the columns' roles, such as "1 user, 2 time, 3 item"."""
    roles = {name: role for role, name in table.roles.items()}
    layout = ", ".join(f"{name} {roles[name]}" for name in table.columns if name in roles)
    if table.grouped is None:
        return layout
    return f"{layout_of(table.grouped)}, with a list in each row"


def note_day_numbers(table: Table, role: str, values: Floats) -> Table:
    """Note how many of the times or years in `values` came from a spreadsheet's day numbers."""
    count = count_day_numbers(table.raw(role), pl.Series(values), table.decimal_comma)
    return with_day_numbers(table, role, count)


def with_day_numbers(table: Table, role: str, count: int) -> Table:
    if not count:
        return table
    name = table.name_of(role)
    return table.assuming(f"{count:,} values of {name!r} are read as a spreadsheet's day numbers.")


def is_list(column: pl.Series) -> bool:
    return column.dtype in (pl.List, pl.Array)


def flattened(column: pl.Series) -> tuple[pl.Series, Ints]:
    """The members of a column of lists, and the row of each."""
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    lengths = lists.list.len().fill_null(0)
    flat = lists.filter(lengths > 0).explode()
    return flat, np.repeat(np.arange(len(column)), lengths.to_numpy())


def as_lists(column: pl.Series, spaces: bool = False) -> pl.Series:
    """Native lists from `a|b`, `a; b`, `a, b`, `['a', 'b']` and, with `spaces`, `a b`.

    The whole column has one separator, so `Folk, World|Jazz` is two tags. Deeper data is Object.
    """
    if is_list(column):
        return column
    if column.dtype in (pl.Object, pl.Struct):
        cells = [printed_list(cell) if isinstance(cell, str) else cell for cell in column.to_list()]
        return _lists_or_objects(cells)
    text = as_ids(column)
    bracketed = text.str.contains(PRINTED_LIST)
    plain = text.filter(~bracketed)
    marks = (*_SEPARATORS, " ") if spaces else _SEPARATORS
    mark = next((mark for mark in marks if plain.str.contains(mark, literal=True).any()), "|")
    cut_short = bracketed & text.str.contains(r"[\d'\"],?\s+\.\.\.,?\s+[\d'\"]")
    cut_short &= ~text.str.replace_all(r"""'[^']*'|"[^"]*\"""", "").str.count_matches(r"\.{3}").eq(
        0
    )
    fix = "NumPy shortens long arrays when it prints them; save array.tolist(), or use Parquet"
    refuse(cut_short, text, "was shortened with ..., so some of its values are missing", fix)
    if mark == " ":
        text = choose(bracketed, text, text.str.replace_all(r"\s+", " "))
    if not bracketed.any():
        return text.str.split(mark)
    cells = [
        None if cell is None else printed_list(cell) if is_literal else cell.split(mark)
        for cell, is_literal in zip(text, bracketed, strict=True)
    ]
    return _lists_or_objects(cells)


def _lists_or_objects(cells: list[Any]) -> pl.Series:
    if any(isinstance(cell, Mapping) for cell in cells):
        return objects_of(cells)
    return column_of([list(c) if is_sequence(c) else [] if c is None else [c] for c in cells])


def _as_tags(column: pl.Series, spaces: bool = False) -> tuple[pl.Series, Ints]:
    """Every tag, in order, and the row of each. An object's keys or its `name` are its tags."""
    lists = as_lists(column, spaces)
    if not is_list(lists) or lists.dtype == pl.List(pl.Struct):
        lists = column_of([_names_in(cell) for cell in lists.to_list()])
    if not is_list(lists):
        raise CellError(0, "these are not lists of plain values", "write tags as a|b")
    flat, rows = flattened(lists)
    try:
        flat = as_ids(flat)
    except CellError as error:
        raise CellError(int(rows[error.row]), error.cause, error.fix) from None
    keep = (~flat.is_in(_NO_TAGS)).fill_null(False)
    # Among codes such as EU, NA is a region or a country.
    if keep.any() and not keep.all() and flat.filter(keep).str.contains(CODE).all():
        keep |= (flat == "NA").fill_null(False)
    return flat.filter(keep), rows[keep.to_numpy()]


def _names_in(cell: Any) -> list[Any]:
    tags = cell if is_sequence(cell) or isinstance(cell, Mapping) else [cell]
    return [tag.get("name", tag) if isinstance(tag, Mapping) else tag for tag in tags]


def _as_vectors(column: pl.Series) -> Vectors:
    """Convert a column to a matrix. A row of zeros stands for a missing vector."""
    if column.dtype == pl.String:
        inner = as_labels(column)
        if inner.str.ends_with(")").any() or inner.str.ends_with(")]").any():
            inner = inner.str.replace_all(_AROUND_NUMBERS, "")
        inner = inner.str.strip_chars("[](){}, \n")
        column = inner.str.extract_all(r"[^\s,;|]+")
    elif column.dtype == pl.Object:
        column = as_lists(column)
    if not is_list(column):
        column = as_text(column).str.split(" ")
    flat, rows = flattened(column)
    try:
        numbers = as_numbers(flat) if not flat.dtype.is_float() else flat
    except CellError as error:
        raise CellError(int(rows[error.row]), error.cause, error.fix) from None
    lengths = np.bincount(rows, minlength=len(column))
    width = int(np.bincount(lengths[lengths > 0]).argmax()) if len(rows) else 0
    if len(odd := np.flatnonzero((lengths > 0) & (lengths != width))):
        cause = f"this vector has {lengths[odd[0]]} numbers, and most have {width}"
        raise CellError(int(odd[0]), cause, "give every vector the same length")
    vectors = np.zeros((len(column), width), np.float32)
    if width:
        vectors[lengths > 0] = numbers.cast(pl.Float32).to_numpy().reshape(-1, width)
    vectors[np.isnan(vectors).all(axis=1)] = 0
    if len(odd := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise CellError(int(odd[0]), "this vector has a gap or an infinity", "fill it or empty it")
    return vectors
