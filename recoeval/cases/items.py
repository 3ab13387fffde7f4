"""Reads the fields and vectors of an item table, and merges rows that repeat an id."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.cases.item_columns import TRUTH_VALUES, field_name
from recoeval.io.layouts import MOVIELENS_ITEMS
from recoeval.io.tables.cells import MISSING, blank_where
from recoeval.io.tables.ids import sample_of
from recoeval.io.tables.table import Table
from recoeval.io.text import cannot_read
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, Vectors
from recoeval.model.corpus import Field, Labels, Numbers, Tags
from recoeval.model.errors import InputError
from recoeval.model.ids import tie_key

logger = logging.getLogger(__name__)
_YEAR_IN_TITLE = re.compile(r"\(((?:18|19|20)\d\d)(?:[-–]\d*)?\)+$")
_WITH_UNIT = r"^([$€£¥] ?\d[\d.,]*|\d[\d.,]*( ?[$€£¥%]| [A-Za-z]{1,3}))$"

_GENRES = MOVIELENS_ITEMS.flags
_BEFORE_THE_FLAGS = 5

Values = TypeVar("Values", Floats, Vectors)

_SETTING = "case.columns.vector"
_DOMINANT_SHARE = 0.9


class Merger:
    """Merges rows that repeat an id into one item, with the same result in any order of rows.

    Tags are united. Otherwise a value beats a gap, and in a conflict the lowest is kept.
    `conflicts` holds, by column, the number of conflicting items and two rows of one of them.
    """

    def __init__(self, tracks: Ints, size: int) -> None:
        self._tracks, self._size = tracks, size
        self.conflicts: dict[str, tuple[int, tuple[int, int]]] = {}

    def field(self, name: str, column: Field) -> Field:
        if isinstance(column, Tags):
            return self.tags(column)
        if isinstance(column, Labels):
            return self.labels(name, column)
        values = column.values[:, None]
        return Numbers(self._lowest(name, values, ~np.isnan(column.values), np.nan)[:, 0])

    def labels(self, name: str, column: Labels) -> Labels:
        codes = self._lowest(name, column.codes[:, None].astype(np.float64), column.codes >= 0, -1)
        return Labels(codes[:, 0].astype(np.int32), column.names)

    def tags(self, column: Tags) -> Tags:
        width = max(1, len(column.names))
        owners = self._tracks[column.rows.owners()].astype(np.int64)
        # np.unique would hash, which is many times slower than a sort for millions of keys.
        pairs = np.sort(owners * width + column.rows.codes)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return Tags(Ragged.from_pairs(self._size, pairs // width, pairs % width), column.names)

    def vectors(self, vectors: Vectors) -> Vectors:
        return self._lowest("vector", vectors, np.asarray(vectors.any(axis=1)), 0)

    def _lowest(self, name: str, values: Values, present: Mask, gap: float) -> Values:
        rows = np.flatnonzero(present)
        kept = np.full(self._size, -1)
        kept[self._tracks[rows]] = rows
        repeats = rows[kept[self._tracks[rows]] != rows]
        odd = repeats[(values[repeats] != values[kept[self._tracks[repeats]]]).any(axis=1)]
        if len(odd):
            rivals = np.concatenate([odd, kept[self._tracks[odd]]])
            first, second = sorted((int(odd[0]), int(rivals[len(odd)])))
            rivals = rivals[np.lexsort(values[rivals].T[::-1])]
            tracks, lowest = np.unique(self._tracks[rivals], return_index=True)
            kept[tracks] = rivals[lowest]
            self.conflicts[name] = len(tracks), (first, second)
        merged: Values = values[kept]
        merged[kept < 0] = gap
        return merged


def other_fields(table: Table, spent: Sequence[str]) -> dict[str, Field]:
    """Read the columns without a role as fields, except the `spent` ones that are already used."""
    fields: dict[str, Field] = {}
    columns: dict[str, str] = {}
    for name in table.others:
        if name in spent or (column := table.inferred(name)) is None:
            continue
        if isinstance(column, Labels) and set(column.names) <= TRUTH_VALUES.keys():
            # As numbers, because that is all that SQLite keeps of them.
            column = Numbers(table.numbers(name))
        elif isinstance(column, Labels):
            _warn_of_stray_text(table, name)
        if (earlier := columns.setdefault(field_name(name), name)) != name:
            cause = f"the columns {earlier!r} and {name!r} have nearly the same name"
            raise InputError(cause, table.origin, "rename one")
        fields[field_name(name)] = column
    return fields


def _warn_of_stray_text(table: Table, name: str) -> None:
    """Warn where a cell such as "about 5" turns a column of numbers into labels."""
    cells = table.strings(name)
    cells = blank_where(cells.is_in(MISSING), cells)
    is_text = cells.is_not_null() & cells.cast(pl.Float64, strict=False).is_null()
    has_units = cells.count() > 0 and cells.str.contains(_WITH_UNIT).all()
    if has_units or 0 < is_text.sum() * 2 < cells.count():
        row = int(is_text.arg_true()[0])
        message = "%s: column %r holds mostly numbers, but is read as labels because of %r."
        logger.warning(message, table.place(row), name, cells[row][:60])


def years_in(titles: Sequence[str]) -> Numbers | None:
    """Read years from titles such as "Heat (1995)", if at least half are written so."""
    found = map(_YEAR_IN_TITLE.search, titles)
    years = np.array([float(match[1]) if match else np.nan for match in found])
    return Numbers(years) if np.isnan(years).mean() <= 0.5 else None


def with_columns_named(table: Table, *, finds_title: bool) -> Table:
    """Give roles to the columns of a table without a header, where their content shows them.

    The text after the id is the title, and MovieLens's genres are known by their form.
    """
    if table.named or table.name_of("id") != "1":
        return table
    if finds_title and not table.has("title") and "2" in table.others:
        cells = sample_of(table, "2")
        if not table.holds_numbers("2") and cells.n_unique() > 0.9 * len(cells):
            table = table.with_role("title", "2")
    flags = list(table.columns)[_BEFORE_THE_FLAGS:]
    if len(flags) == len(_GENRES) and all(table.strings(f).is_in(["0", "1"]).all() for f in flags):
        marks = pl.DataFrame(
            {g: table.strings(f) for g, f in zip(_GENRES, flags, strict=True) if g}
        )
        names = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in marks.columns]
        genres = marks.select(pl.concat_str(names, separator="|", ignore_nulls=True)).to_series()
        kept = {name: table.columns[name] for name in table.roles.values()}
        name = f"{flags[0]}-{flags[-1]}"
        return replace(table, columns=kept | {name: genres}).with_role("genres", name)
    is_three = len(table.columns) == 3 and "3" in table.others and not table.has("genres")
    if is_three and sample_of(table, "3").str.contains(r"\S\|\S").any():
        return table.with_role("genres", "3")
    return table


def read_vectors(table: Table, chosen: Sequence[str]) -> tuple[Vectors, list[str]]:
    """Read a vector for each row from a list column, numeric columns or an .npy file.

    Also return the columns that served only as their source. A vector with a gap becomes zeros.
    """
    first = chosen[0]
    if len(chosen) == 1 and first.lower().endswith(".npy") and first not in table.columns:
        return _without_gaps(_from_npy(Path(first).expanduser(), table), first), []
    matched = {name: _matching(table, name) for name in chosen}
    names = list(dict.fromkeys(name for found in matched.values() for name in found))
    if len(names) == 1:
        return table.vectors(names[0]), names
    columns = np.column_stack([table.numbers(name) for name in names])
    vectors = _without_gaps(columns, table.origin)
    _warn_of_scale(vectors, names)
    return vectors, [name for given, found in matched.items() if "*" in given for name in found]


def _matching(table: Table, name: str) -> list[str]:
    if "*" not in name or name in table.columns:
        return [table.name_of(name)]
    found = [column for column in table.others if fnmatchcase(column.lower(), name.lower())]
    if not found:
        fix = "the other columns are: " + ", ".join(table.others[:12])
        raise InputError(f"no column matches {name!r} ({_SETTING})", table.origin, fix)
    # By number and not by position, so that the order of the file's columns leaves no trace.
    return sorted(found, key=lambda column: [*map(tie_key, re.split(r"(\d+)", column.lower()))])


def _from_npy(path: Path, table: Table) -> NDArray[Any]:
    fix = "save a 2-D array of numbers with numpy.save"
    try:
        # Mapping reads no more than the file holds, whatever its header claims, and no pickle.
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise cannot_read(path, error) from None
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"this is not an array of numbers: {error}", str(path), fix) from None
    if array.ndim != 2 or array.dtype.kind not in "fiub":
        raise InputError(f"this array has shape {array.shape} of {array.dtype}", str(path), fix)
    if len(array) != len(table):
        raise InputError(
            f"there are {len(array)} vectors for the {len(table)} rows of {table.origin}",
            str(path),
            "give one vector for each row, in the same order",
        )
    return array


def _without_gaps(values: NDArray[Any], origin: str) -> Vectors:
    try:
        with np.errstate(over="raise"):
            vectors = np.array(values, np.float32, order="C")
    except FloatingPointError:
        raise InputError("a vector is too large for float32", origin, "scale it down") from None
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    return vectors


def _warn_of_scale(vectors: Vectors, names: Sequence[str]) -> None:
    sizes = np.square(vectors, dtype=np.float64).sum(axis=0)
    if len(names) > 2 and sizes.max() > _DOMINANT_SHARE * sizes.sum():
        logger.warning(
            "%s outweighs the other columns of %s, so all tracks will sound alike. Vectors are "
            "used as stored: put the columns on one scale first.",
            names[int(sizes.argmax())],
            _SETTING,
        )
