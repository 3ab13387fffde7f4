"""Reads many Parquet and CSV files as one table, although their columns and types drift."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from recoeval.io.folders import WAIT, DataFile, content_of, data_files, is_many
from recoeval.io.own_files import note_table
from recoeval.io.tables.cells import CellError, as_ids, is_number
from recoeval.io.tables.dates import may_lie_within
from recoeval.io.tables.delimited import read_delimited
from recoeval.io.tables.schema import ITEM_NAMES, USER_NAMES, Schema, is_id_name, name_key
from recoeval.io.tables.sources import PLACE, Rows
from recoeval.io.tables.table import ROW_BITS, Table
from recoeval.io.text import as_utf8, unpacked
from recoeval.model.errors import InputError
from recoeval.model.places import Place, is_address

_PARQUET = re.compile(r"(?i).*\.(parquet|parq|pq)")
_TEXT = re.compile(r"(?i)(.*\.(csv|tsv|txt)|[^.]*)(\.gz)?")
_ID_NAMES = frozenset(map(name_key, (*USER_NAMES, *ITEM_NAMES)))
_WITH_IDS = Schema("table", {"id": sorted(_ID_NAMES)}, ("id",))
_WITH_HEADER = Schema("table", {"first": ()}, ("first",), key_first=True)
_BY_POSITION = replace(_WITH_HEADER, key_first=False, chosen={"first": "1"})
_WHOLE_FLOAT = r"^(-?\d+)\.0+$"
_HEAD_BYTES = 1 << 14
_TIME = pl.Datetime("us")
_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


@dataclass(frozen=True, eq=False)
class _Part:
    """A file, its place among the files, and its own columns. Only text has a count of `lines`."""

    index: int
    file: DataFile
    schema: Mapping[str, pl.DataType]
    lines: int | None = None
    ends_in_a_line: bool = False
    float_ids: frozenset[str] = frozenset()

    @cached_property
    def keys(self) -> dict[str, str | None]:
        """The partition keys that are no column of the file. One without a header has none."""
        own = set(map(name_key, self.schema))
        keys = {} if all(map(str.isdigit, own)) else self.file.keys
        return {name: value for name, value in keys.items() if name_key(name) not in own}

    @cached_property
    def columns(self) -> dict[str, tuple[str, pl.DataType]]:
        """Each column's name and type, under a key that its other spellings share."""
        found: dict[str, tuple[str, pl.DataType]] = {}
        for name, kind in {**self.schema, **dict.fromkeys(self.keys, pl.String())}.items():
            key = name_key(name)
            found[f"\0{name}" if key in found else key] = name, kind
        return found

    def rows(self) -> pl.LazyFrame:
        if self.lines is None:
            own = _scan([self.file]).with_row_index(PLACE, 1)
        else:
            schema = pl.Schema({**self.schema, PLACE: pl.Int64()})
            own = pl.defer(partial(_text_rows, self.file), schema=schema)
        keys = (pl.lit(value, pl.String).alias(name) for name, value in self.keys.items())
        return own.with_columns(pl.col(PLACE).cast(pl.Int64) + (self.index << ROW_BITS), *keys)


class Files:
    """The files of a folder, a glob or a store, as they were when it was opened."""

    def __init__(self, place: Place) -> None:
        self.origin, self._place, listed = str(place), place, data_files(place)
        if is_many(place):
            note_table(Path(place))
        with ThreadPoolExecutor(16 if is_address(place) else 1) as pool:
            self._parts = list(pool.map(_opened, range(len(listed)), listed))
        self.files: Sequence[tuple[str, str]] = [
            (part.file.path, "row" if part.lines is None else "line") for part in self._parts
        ]
        self._parts = [part for part in self._parts if part.lines != 0]
        texts = [part for part in self._parts if part.lines]
        if (cut := [p for p in texts if p.ends_in_a_line]) and len(cut) < len(texts):
            cause = "this file alone ends without a line break, so it seems to be cut short"
            raise InputError(cause, cut[0].file.path, f"{WAIT}; if it is whole, add the line break")
        self._keys = {name: key for key, name in _names(self._parts).items()}
        self._always_float = {
            key for key in self._keys.values() if all(key in part.float_ids for part in self._parts)
        }
        self.partition_keys = frozenset(name for part in self._parts for name in part.keys)
        self._windows: dict[object, list[_Part]] = {None: self._parts}

    def head(self, rows: int) -> pl.DataFrame:
        types = _types(self._parts, self._keys)
        found = self._joined([], types).collect()
        for part in self._parts:
            if len(found) < rows:
                found.vstack(self.collect(self._joined([part], types).head(rows)), in_place=True)
        return found.head(rows)

    def last_file(self, name: str) -> pl.DataFrame:
        """A column of the last file, which usually has the latest times."""
        types = _types(self._parts[-1:], {name: self._keys[name]})
        return self.collect(self._joined(self._parts[-1:], types))

    def scan(self, wanted: Rows) -> pl.LazyFrame:
        parts = self._within(wanted)
        needed = [*wanted.needed, *(wanted.window or ())[:1]]
        for name in needed:
            for part in (part for part in parts if self._keys[name] not in part.columns):
                if len(self.collect(part.rows().head(1))):
                    cause = f"this file has no column {name!r}, which others have"
                    fix = f"rename one of {', '.join(part.schema)}, or leave it out with a glob"
                    raise InputError(cause, part.file.path, fix)
        present = _names(parts or self._parts)
        names = wanted.columns or [name for name, key in self._keys.items() if key in present]
        types = _types(parts or self._parts, {n: self._keys[n] for n in (*names, *needed)})
        rows = self._joined(parts, types)
        if wanted.window is not None:
            time, *ends = wanted.window
            rows = rows.filter(may_lie_within(_column(time), types[time], *ends))
        return rows.select(*map(_column, names), PLACE)

    def size(self, wanted: Rows) -> int | None:
        parts = self._within(wanted)
        counts = [_scan([part.file]).select(pl.len()) for part in parts if part.lines is None]
        rows = self.collect(pl.concat(counts)).to_series().to_list() if counts else []
        return sum(rows) + sum(part.lines or 0 for part in parts)

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect(engine="streaming")
        except _FAULTS as error:
            # Polars does not say which file it was reading.
            types = _types(self._parts, self._keys)
            for part in self._parts:
                with _reading(part.file):
                    self._joined([part], types).collect()
            raise InputError(str(error).splitlines()[0], self.origin, "check its files") from None
        finally:
            now = set(data_files(self._place))
            if changed := [part.file for part in self._parts if part.file not in now]:
                raise InputError("this file changed while it was read", changed[0].path, WAIT)

    def _within(self, wanted: Rows) -> list[_Part]:
        """The files that may have a row in the window.

        A partition's name proves nothing about another column, since events arrive late and days
        have zones. So the times themselves are asked, which Parquet answers from its statistics.
        """
        if wanted.window is not None and wanted.window not in self._windows:
            time, *ends = wanted.window
            alike: dict[tuple[str, pl.DataType], list[DataFile]] = defaultdict(list)
            kept, asked = set(), []
            for part in self._parts:
                if (own := part.columns.get(self._keys[time])) is None:
                    kept.add(part.file.path)
                elif part.lines is None and own[0] not in part.keys:
                    alike[own].append(part.file)
                else:
                    rows = part.rows()
                    if own[0] in part.keys:
                        rows = pl.LazyFrame([[part.keys[own[0]]]], schema=[own])
                    asked.append((rows.with_columns(pl.lit(part.file.path).alias(PLACE)), own))
            asked += [(_scan(files, own), own) for own, files in alike.items()]
            found = [
                rows.filter(may_lie_within(_column(name), kind, *ends)).select(PLACE).unique()
                for rows, (name, kind) in asked
            ]
            kept.update(self.collect(pl.concat(found))[PLACE])
            self._windows[wanted.window] = [p for p in self._parts if p.file.path in kept]
        return self._windows[wanted.window]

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
            for name in (
                name for name in types if self._keys[name] in part.float_ids - self._always_float
            ):
                # pandas writes the id 7 as 7.0 on a day when one is missing.
                columns[name] = columns[name].str.replace(_WHOLE_FLOAT, "$1")
            frames.append(part.rows().select(*(c.alias(n) for n, c in columns.items()), PLACE))
        return pl.concat(frames or [pl.LazyFrame(schema={**types, PLACE: pl.Int64()})])


def _column(name: str) -> pl.Expr:
    # `pl.col` would take some names for patterns.
    return pl.selectors.by_name(name).as_expr()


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


def _scan(files: Sequence[DataFile], only: tuple[str, pl.DataType] | None = None) -> pl.LazyFrame:
    """Scan Parquet. With `only`, read just that column, and give each row's file under PLACE."""
    return pl.scan_parquet(
        [file.path for file in files],
        glob=False,
        hive_partitioning=False,
        credential_provider=None,
        schema=only and dict([only]),
        extra_columns="ignore",
        include_file_paths=only and PLACE,
    )


@contextmanager
def _reading(file: DataFile) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        cause = f"the file is cut short, damaged or unlike the others: {str(error).splitlines()[0]}"
        raise InputError(cause, file.path, WAIT) from None


def _opened(index: int, file: DataFile) -> _Part:
    name = file.name.rpartition("/")[2]
    if _PARQUET.fullmatch(name) or content_of(file, 4) == b"PAR1":
        with _reading(file):
            return _Part(index, file, _scan([file]).collect_schema())
    if not _TEXT.fullmatch(name):
        fix = "move it away, or name the data with a glob such as FOLDER/**/*.parquet"
        raise InputError("this is neither a Parquet nor a CSV file", file.path, fix)
    if not (text := _text_of(file)).strip():
        return _Part(index, file, {}, lines=0)
    head = text[: text.find(b"\n", _HEAD_BYTES) + 1 or None]
    table = _table_of(text if head.count(b'"') % 2 else head, file)
    schema = dict.fromkeys(table.columns, pl.String())
    floats = frozenset(
        name_key(name)
        for name, cells in table.columns.items()
        if _holds_ids(name) and cells.str.contains(_WHOLE_FLOAT).all()
    )
    return _Part(index, file, schema, text.count(b"\n") + 1, not text.endswith(b"\n"), floats)


def _holds_ids(name: str) -> bool:
    return is_id_name(name) or name_key(name) in _ID_NAMES


def _text_of(file: DataFile) -> bytes:
    return as_utf8(unpacked(content_of(file), file.path), file.path)


def _table_of(text: bytes, file: DataFile) -> Table:
    with suppress(InputError):
        return read_delimited(text, _WITH_IDS, file.path)
    table = read_delimited(text, _WITH_HEADER, file.path)
    if any(map(is_number, table.order)) and not any(map(is_id_name, table.order)):
        return read_delimited(text, _BY_POSITION, file.path)
    return table


def _text_rows(file: DataFile) -> pl.DataFrame:
    table = _table_of(text := _text_of(file), file)
    last = text[text.rfind(b"\n") + 1 :]
    if last.strip() and len(table):
        cell = [*table.columns.values()][-1][-1]
        if not cell or text.count(b'"') % 2:
            raise InputError("the file ends in the middle of a row", table.place(-1), WAIT)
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
    if all(kind.is_numeric() or kind == pl.Boolean for kind in kinds) and not _holds_ids(name):
        return pl.Float64()
    if nested := [kind for kind in kinds if kind.is_nested()]:
        with suppress(*_FAULTS):
            empty = (pl.DataFrame(schema={name: kind}) for kind in nested)
            return pl.concat(empty, how="vertical_relaxed").dtypes[0]
        return nested[0]
    return pl.String()


def _converted(file: DataFile, name: str, own: pl.DataType, common: pl.DataType) -> pl.Expr:
    column = _column(name)
    if own == common:
        return column
    if own in (pl.Date, pl.Datetime):
        # The cast keeps the moment, and drops the zone.
        return (
            column.cast(_TIME) if common == _TIME else column.cast(_TIME).dt.to_string("%F %T%.f")
        )
    if own == pl.Float32 or own.is_decimal() or (own.is_float() and common == pl.String):
        as_text = partial(_exact_text, file.path, name)
        column = column.map_batches(as_text, pl.String, is_elementwise=True)
    # A strict cast would refuse a struct that has gained a field.
    return column.cast(common, strict=not own.is_nested())


def _exact_text(path: str, name: str, column: pl.Series) -> pl.Series:
    try:
        return as_ids(column)
    except CellError as error:
        raise InputError(error.cause, f"{path}, column {name}", error.fix) from None
