"""Reads a log from a source: only its window, and for `case.sample` in parts by ranges of users."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from recoeval.cases.logs.further import POSITION, LaterColumns, further_of
from recoeval.cases.logs.parts import NeedsWholeLogError, Parts, Scratch, ScratchFile
from recoeval.cases.logs.periods import LEAST_EPOCH, LogCaseSettings, described, window_of
from recoeval.cases.logs.rows import MARKERS
from recoeval.io.folders import is_many
from recoeval.io.tables.cells import CellError, as_ids
from recoeval.io.tables.databases import DuckDB
from recoeval.io.tables.opening import database_in
from recoeval.io.tables.partitions import Files
from recoeval.io.tables.sources import PLACE, Rows, Source
from recoeval.io.tables.table import Table
from recoeval.model.arrays import Floats, Ints, offsets_from
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.memory import free_bytes
from recoeval.model.places import Place, is_address
from recoeval.model.progress import stage

PART_ROWS = 1 << 20
_BATCH_ROWS = 1 << 21
_HEAD_ROWS, _FIRST_ROWS = 100_000, 100
_SAMPLED_IN_A_PART = 128
# A little under the peaks of a narrow log that is read whole, so that none that fits is refused.
_BYTES_OF_A_ROW, _BYTES_OF_A_CHARACTER, _ALWAYS_FITS = 140, 4, 10**8
_PART = "__recoeval_part__"


@dataclass(frozen=True, eq=False)
class _Part(Table):
    """Some rows of a table, whose `lines` are positions in the scan.

    `readings` has how other parts read the times in `first`, and `find` looks up rows' real lines.
    """

    find: Callable[[Ints], Table] | None = None
    first: pl.DataFrame | None = None
    readings: dict[str, Floats] = field(default_factory=dict)

    def place(self, *rows: int) -> str:
        assert self.find is not None
        found = self.find(self.lines[list(rows)])
        return found.place(*range(len(found)))

    def times(self, key: str, required: bool = False) -> Floats:
        """Read times as all parts do. Whether 01/02 is in January depends on the other values."""
        name, first = self.name_of(key), self.first
        if required or first is None or self.raw(name).dtype.is_temporal():
            return super().times(key, required)
        columns = {name: pl.concat([first[name], self.raw(name)])}
        lines = np.append(np.arange(len(first)), self.lines)
        both = replace(self, columns=columns, lines=lines, first=None)
        firsts, own = np.split(both.times(key), [len(first)])
        if not np.array_equal(
            self.readings.setdefault(name, firsts.copy()), firsts, equal_nan=True
        ):
            raise NeedsWholeLogError(f"the times in {name!r} do not all have one form")
        return own


class Scan:
    """The rows of a source inside the case's window. `read` turns collected rows into a table.

    `window` has the times of `case.since` and `case.until`, if the source was told of them.
    """

    def __init__(
        self, source: Source, read: Callable[[pl.DataFrame], Table], settings: LogCaseSettings
    ) -> None:
        self.source, self._read = source, read
        self.window: Mapping[str, float] | None = None
        first = source.head(_FIRST_ROWS)
        table = read(first)
        names = _source_names(table, first)
        needed = [names[name] for name in map(table.name_of, ("user", "item")) if name in names]
        self.wanted = Rows(needed=needed)
        if (
            (settings.since or settings.until)
            and _has_dates(table)
            and (name := names.get(table.name_of("time")))
        ):
            self.window = window_of(settings, table.times("time"), partial(self._last, table, name))
            since, until = map(self.window.get, ("since", "until"))
            self.wanted = replace(self.wanted, window=(name, since, until))

    def _last(self, table: Table, name: str, until: float) -> float:
        """Return the latest time before `until`."""
        lasts = [-np.inf]

        def add(batch: pl.DataFrame) -> None:
            own = replace(table, columns={table.name_of("time"): batch[name]}, lines=_lines(batch))
            times = own.times("time")
            lasts.append(times[times < until].max(initial=-np.inf))

        if isinstance(self.source, Files):
            add(self.source.last_file(name))  # Files that end before it need not be read.
        since, end = (own if np.isfinite(own) else None for own in (max(lasts), until))
        self._stream(self.source.scan(Rows([name], (name, since, end))), add)
        return float(max(lasts))

    def _stream(self, rows: pl.LazyFrame, take: Callable[[pl.DataFrame], None]) -> None:
        self.source.collect(rows.sink_batches(take, chunk_size=_BATCH_ROWS, lazy=True))

    @cached_property
    def _rows(self) -> pl.LazyFrame:
        return self.source.scan(self.wanted)

    def _collected(self, rows: pl.LazyFrame) -> pl.DataFrame:
        if not len(frame := self.source.collect(rows)) and self.window:
            ends = " and ".join(f"case.{key} is {described(at)}" for key, at in self.window.items())
            raise InputError(f"no row is left: {ends}", self.source.origin, "widen that span")
        return frame

    def whole(self) -> Table:
        with stage("reading the interaction log"):
            return self._read(self._collected(self._rows))

    @cached_property
    def _head(self) -> pl.DataFrame:
        return self._collected(self._rows.head(_HEAD_ROWS))

    def head(self) -> Table:
        """Return the first rows, from which the columns are chosen."""
        table = self._read(self._head)
        is_rewritten = table.known is not None and (table.known.rewrites or table.known.spaced)
        if is_rewritten or len(_source_names(table, self._head)) < len(table.columns):
            raise NeedsWholeLogError("its rows hold lists or objects, or have a layout's own form")
        return table

    def in_parts(
        self, head: Table, names: Sequence[str], drops_anonymous: bool
    ) -> tuple[Parts[Table], LaterColumns | None]:
        """Read these columns to disk, in parts. The others are read if something asks for them."""
        sources, scratch = _source_names(head, self._head), Scratch()
        user = pl.selectors.by_name(sources[head.name_of("user")]).as_expr()
        step = max(1, PART_ROWS // _SAMPLED_IN_A_PART)
        sample = _tie_keys(self.source.collect(self._rows.select(user.gather_every(step)))[:, 0])
        each = PART_ROWS // step
        starts = sample.drop_nulls().sort().gather_every(each, each).unique(maintain_order=True)
        part_of = partial(_part_of, starts, drops_anonymous)
        rows = self._rows.with_row_index(POSITION).with_columns(
            user.map_batches(part_of, pl.UInt32, is_elementwise=True).alias(_PART)
        )

        def at(names: Sequence[str], positions: Ints) -> Table:
            is_wanted = pl.col(POSITION).is_in(pl.Series(positions, dtype=pl.UInt32).implode())
            wanted = self._rows.with_row_index(POSITION).filter(is_wanted)
            frame = self.source.collect(selected(wanted, names, PLACE))
            columns = frame.drop(PLACE, strict=False).to_dict()
            return replace(head, columns=columns, lines=_lines(frame))

        def selected(rows: pl.LazyFrame, names: Sequence[str], other: str) -> pl.LazyFrame:
            own = (pl.selectors.by_name(sources[name]).alias(name) for name in names)
            return rows.select(*own, pl.selectors.by_name(POSITION, other, require_all=False))

        shared = {own.name: getattr(head, own.name) for own in fields(head)}
        first = pl.DataFrame(dict(head.columns)).head(_FIRST_ROWS)
        model = _Part(**shared, find=partial(at, ()), first=first).with_role(POSITION, POSITION)

        def table_of(frame: pl.DataFrame) -> Table:
            lines = frame[POSITION].to_numpy()
            lines = lines.astype(np.int32 if lines.max(initial=0) < 2**31 else np.int64)
            return replace(model, columns=frame.to_dict(), lines=lines)

        def spilled(names: Sequence[str]) -> Parts[Table]:
            return self._spilled(selected(rows, names, _PART), len(starts) + 1, scratch).map(
                table_of
            )

        later = [] if (further := further_of(head)) is None else list(further.columns)
        return spilled(names), LaterColumns(
            partial(at, later), partial(spilled, later)
        ) if later else None

    def _spilled(self, rows: pl.LazyFrame, size: int, scratch: Scratch) -> Parts[pl.DataFrame]:
        files = [ScratchFile(scratch) for _ in range(size)]
        sizes: list[list[int]] = [[] for _ in files]
        empty = pl.DataFrame(schema=rows.collect_schema()).drop(_PART)

        def write(batch: pl.DataFrame) -> None:
            batch = pl.DataFrame([c.shrink_dtype() if c.dtype.is_integer() else c for c in batch])
            parts = batch[_PART].to_numpy()
            # This takes a third of the time of `partition_by`.
            order = pl.Series(np.argsort(parts, kind="stable").astype(np.uint32))
            batch = batch.drop(_PART).rechunk()[order]
            for at, (start, stop) in enumerate(pairwise(offsets_from(np.bincount(parts)).tolist())):
                with files[at].appending() as stream:
                    sizes[at].append(
                        stream.write(batch[start:stop].write_ipc_stream(None).getbuffer())
                    )

        def read(at: int) -> pl.DataFrame:
            if not sizes[at]:
                return empty
            with files[at].path.open("rb") as stream:
                pieces = [pl.read_ipc_stream(stream.read(size)) for size in sizes[at]]
            return pl.concat(pieces, how="vertical_relaxed", rechunk=True).cast(empty.schema)

        with stage("reading the interaction log"):
            self._stream(rows, write)
        return Parts([partial(read, at) for at in range(size)], scratch)


def _source_names(table: Table, rows: pl.DataFrame) -> dict[str, str]:
    """Return the source's name for each column that the table has just as it is stored."""
    return {
        name: column.name
        for name, column in zip(table.order, rows.drop(PLACE, strict=False), strict=False)
        if name in table.columns and table.columns[name].equals(column)
    }


def _has_dates(table: Table) -> bool:
    with suppress(InputError):
        return table.has("time") and bool((table.times("time") >= LEAST_EPOCH).all())
    return False


def _lines(rows: pl.DataFrame) -> Ints:
    if PLACE in rows.columns:
        return rows[PLACE].to_numpy()
    return (rows[POSITION].to_numpy() if POSITION in rows.columns else np.arange(len(rows))) + 1


def _tie_keys(ids: pl.Series) -> pl.Series:
    """Return keys that sort as `tie_key` sorts the ids, though they tie more often."""
    if ids.dtype.is_integer() and ids.dtype not in (pl.Int128, pl.UInt128):
        # A minus sign makes an id text, which comes after all numbers.
        keys = ids.cast(pl.UInt64, strict=False)
        return (
            keys if keys.count() == ids.count() else keys.scatter((ids < 0).arg_true(), 2**64 - 1)
        )
    try:
        text = pl.lit(as_ids(ids))
    except CellError:
        text = pl.lit(pl.repeat("", len(ids), eager=True))  # The part's table will name the row.
    digits = text.str.strip_chars_start("0")
    number = "0" + digits.str.len_bytes().cast(pl.String).str.zfill(9) + digits
    return pl.select(pl.when(text.str.contains("^[0-9]+$")).then(number).otherwise("1" + text))[
        :, 0
    ]


def _part_of(starts: pl.Series, drops_anonymous: bool, ids: pl.Series) -> pl.Series:
    """Return each row's part. Anonymous rows may be most of a log, so they are dealt out."""
    is_anonymous = (keys := _tie_keys(ids)).is_null()
    if drops_anonymous and keys.dtype == pl.String:
        is_anonymous |= keys.is_in([f"1{marker}" for marker in MARKERS])
    parts = starts.search_sorted(keys, side="right")
    if not is_anonymous.any():
        return parts
    dealt = pl.int_range(len(ids), dtype=pl.UInt32, eager=True) % (len(starts) + 1)
    return dealt.zip_with(is_anonymous.fill_null(True), parts)


def is_plain_file(place: Place) -> bool:
    """Whether a place is one Parquet or SQLite file, whose audit counts every row."""
    return not is_address(place) and not is_many(place) and database_in(place) is not DuckDB


def refuse_what_will_not_fit(
    place: Place, source: Source | None, scan: Scan | None, obstacle: str | None
) -> None:
    """Refuse to read a log whole if memory would run out. `obstacle` says why a sample must."""
    if source is not None:
        rows = source.size(Rows() if scan is None else scan.wanted) or 0
        what, needed = f"{rows:,} rows", _BYTES_OF_A_ROW * rows
    else:
        size = path.stat().st_size if (path := split_part(Path(place))[0]).is_file() else 0
        what, needed = f"{size / 1e9:,.1f} GB of text", _BYTES_OF_A_CHARACTER * size
    if needed < _ALWAYS_FITS or needed <= (free := free_bytes()):
        return
    cause = f"the log's {what} need at least {needed / 1e9:,.1f} GB of memory"
    cause += f", and {free / 1e9:,.1f} GB is free"
    fix = "test a sample of users, as with case.sample=50000"
    if obstacle is not None:
        fix = f"case.sample cannot spare that memory, because {obstacle}; change that"
    elif source is None:
        fix = f"save it as Parquet or as a folder of smaller files, and {fix}"
    origin = str(place) if source is None else source.origin
    raise InputError(cause, origin, f"{fix}; or shorten the log")
