"""Reads many Parquet and CSV files as one table, although their columns and types drift."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from recoeval.io.folders import WAIT, DataFile, content_of, data_files
from recoeval.io.tables.cells import CellError, as_ids
from recoeval.io.tables.delimited import read_delimited
from recoeval.io.tables.schema import Schema, is_id_name, name_key
from recoeval.io.tables.sources import PLACE, Rows, sampled
from recoeval.io.tables.table import ROW_BITS
from recoeval.io.text import as_utf8, unpacked
from recoeval.model.errors import InputError
from recoeval.model.places import Place, is_address

_PARQUET = re.compile(r"(?i).*\.(parquet|parq|pq)")
_TEXT = re.compile(r"(?i).*\.(csv|tsv|txt)(\.gz)?|[^.]*(\.gz)?")
_WITH_HEADER = Schema("table", {"first": ()}, ("first",), key_first=True)
_TIME = pl.Datetime("us")


@dataclass(frozen=True)
class _Part:
    """A file, its place among the files, and its own columns."""

    index: int
    file: DataFile
    schema: Mapping[str, pl.DataType]
    is_text: bool

    def rows(self) -> pl.LazyFrame:
        if self.is_text:
            schema = pl.Schema({**self.schema, PLACE: pl.Int64()})
            own = pl.defer(partial(_text_rows, self.file), schema=schema)
        else:
            own = _scan([self.file]).with_row_index(PLACE, 1)
        keys = {
            name: pl.lit(value, pl.String)
            for name, value in self.file.keys.items()
            if name_key(name) not in map(name_key, self.schema)
        }
        return own.with_columns(pl.col(PLACE).cast(pl.Int64) + (self.index << ROW_BITS), **keys)

    @cached_property
    def columns(self) -> dict[str, tuple[str, pl.DataType]]:
        """Each column's name and type, under a key that its other spellings share."""
        found: dict[str, tuple[str, pl.DataType]] = {}
        for name, kind in self.schema.items():
            found[name if name_key(name) in found else name_key(name)] = name, kind
        keys = {name_key(name): (name, pl.String()) for name in self.file.keys}
        return found | {key: own for key, own in keys.items() if key not in found}


class Files:
    """The files of a folder, a glob or a store, as they were when it was opened."""

    def __init__(self, place: Place) -> None:
        self.origin, self._place, listed = str(place), place, data_files(place)
        with ThreadPoolExecutor(16 if is_address(place) else 1) as pool:
            self._parts = list(pool.map(_opened, range(len(listed)), listed))
        self.files: Sequence[tuple[str, str]] = [
            (part.file.path, "line" if part.is_text else "row") for part in self._parts
        ]
        self._keys = {name: key for key, name in _names(self._parts).items()}

    def head(self, rows: int) -> pl.DataFrame:
        types = _types(self._parts, self._keys)
        found = self._joined([], types).collect()
        for part in self._parts:
            if len(found) < rows:
                found.vstack(self.collect(self._joined([part], types).head(rows)), in_place=True)
        return found.head(rows)

    def scan(self, wanted: Rows) -> pl.LazyFrame:
        parts = self._within(wanted)
        needed = [*wanted.needed, *(own[0] for own in (wanted.window, wanted.users) if own)]
        for part in parts:
            for name in needed:
                if self._keys[name] not in part.columns and len(part.rows().head(1).collect()):
                    cause = f"this file has no column {name!r}, which others have"
                    fix = f"rename one of {', '.join(part.schema)}, or leave it out with a glob"
                    raise InputError(cause, part.file.path, fix)
        present = _names(parts) or self._keys.values()
        names = wanted.columns or [name for name, key in self._keys.items() if key in present]
        keys = {name: self._keys[name] for name in (*names, *needed)}
        rows = self._joined(parts, _types(parts or self._parts, keys))
        if wanted.users is not None:
            user = pl.col(wanted.users[0])
            kept = sampled(self.collect(rows.select(user.unique())).to_series(), wanted.users[1])
            rows = rows.filter(user.is_in(kept.implode(), nulls_equal=True))
        return rows.select(*map(pl.selectors.by_name, names), PLACE)

    def size(self, wanted: Rows) -> int | None:
        parts = self._within(wanted)
        counts = [_scan([part.file]).select(pl.len()) for part in parts if not part.is_text]
        rows = sum(self.collect(pl.concat(counts)).to_series().to_list()) if counts else 0
        if texts := [part.file for part in parts if part.is_text]:
            largest = max(texts, key=lambda file: file.stamp[0])
            size = sum(file.stamp[0] for file in texts)
            rows += len(_text_rows(largest)) * size // largest.stamp[0]
        return rows

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect(engine="streaming")
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            # Polars does not say which file it was reading.
            for part in self._parts:
                with _reading(part.file):
                    part.rows().collect()
            raise InputError(str(error).splitlines()[0], self.origin, "check its files") from None
        finally:
            self._refuse_changes()

    def _refuse_changes(self) -> None:
        now = set(data_files(self._place))
        for part in self._parts:
            if part.file not in now:
                raise InputError("this file changed while it was read", part.file.path, WAIT)

    def _within(self, wanted: Rows) -> list[_Part]:
        return self._parts

    def _joined(self, parts: Sequence[_Part], types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        """The parts' rows, with one name and one type for each column."""
        frames = []
        for part in parts:
            columns = {
                name: _converted(part.file, *own, kind)
                if (own := part.columns.get(self._keys[name]))
                else pl.lit(None, kind)
                for name, kind in types.items()
            }
            frames.append(part.rows().select(*(c.alias(n) for n, c in columns.items()), PLACE))
        return pl.concat(frames or [pl.LazyFrame(schema={**types, PLACE: pl.Int64()})])


def _types(parts: Sequence[_Part], keys: Mapping[str, str]) -> dict[str, pl.DataType]:
    return {
        name: _common_type(name, [part.columns[key][1] for part in parts if key in part.columns])
        for name, key in keys.items()
    }


def _names(parts: Sequence[_Part]) -> dict[str, str]:
    """The first spelling of each column, by its key."""
    names: dict[str, str] = {}
    for part in parts:
        for key, (name, _) in part.columns.items():
            names.setdefault(key, name)
    return names


def _scan(files: Sequence[DataFile], paths: str | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(
        [file.path for file in files],
        glob=False,
        hive_partitioning=False,
        credential_provider=None,
        include_file_paths=paths,
    )


@contextmanager
def _reading(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = f"the file is damaged, cut short or out of reach: {str(error).splitlines()[0]}"
        raise InputError(cause, file.path, WAIT) from None


def _opened(index: int, file: DataFile) -> _Part:
    name = file.name.rpartition("/")[2]
    if _PARQUET.fullmatch(name) or content_of(file, 4) == b"PAR1":
        with _reading(file):
            return _Part(index, file, _scan([file]).collect_schema(), is_text=False)
    if not _TEXT.fullmatch(name):
        fix = "move it away, or name the data with a glob such as FOLDER/**/*.parquet"
        raise InputError("this is neither a Parquet nor a CSV file", file.path, fix)
    return _Part(index, file, _text_rows(file).drop(PLACE).schema, is_text=True)


def _text_rows(file: DataFile) -> pl.DataFrame:
    data = as_utf8(unpacked(content_of(file), file.path), file.path)
    table = read_delimited(data, _WITH_HEADER, file.path)
    return pl.DataFrame({**table.columns, PLACE: pl.Series(table.lines, dtype=pl.Int64)})


def _common_type(name: str, kinds: Sequence[pl.DataType]) -> pl.DataType:
    """A type that holds all values unchanged. Text does where no other can."""
    kinds = [kind for kind in dict.fromkeys(kinds) if kind != pl.Null]
    if len(kinds) <= 1:
        return kinds[0] if kinds else pl.String()
    if all(kind in (pl.Date, pl.Datetime) for kind in kinds):
        return _TIME
    if all(kind.is_integer() and kind not in (pl.UInt64, pl.Int128) for kind in kinds):
        return pl.Int64()
    if all(kind.is_numeric() or kind == pl.Boolean for kind in kinds) and not is_id_name(name):
        return pl.Float64()
    if nested := [kind for kind in kinds if kind.is_nested()]:
        return nested[-1]
    return pl.String()


def _converted(file: DataFile, name: str, own: pl.DataType, common: pl.DataType) -> pl.Expr:
    column = pl.selectors.by_name(name).as_expr()
    if own == common:
        return column
    if own in (pl.Date, pl.Datetime):
        # The cast keeps the moment, and drops the zone.
        return column.cast(_TIME).cast(common)
    if own.is_float() or own.is_decimal():
        as_text = partial(_exact_text, file.path, name)
        column = column.map_batches(as_text, pl.String, is_elementwise=True)
    return column.cast(common)


def _exact_text(path: str, name: str, column: pl.Series) -> pl.Series:
    try:
        return as_ids(column)
    except CellError as error:
        raise InputError(error.cause, f"{path}, column {name}", error.fix) from None
