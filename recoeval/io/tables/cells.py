"""Converts columns: Python values to columns, any column to text or numbers, and ids to codes.

The result is the same whichever format stored the data.
"""

import datetime
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import polars as pl

from recoeval.io.text import MAX_JSON_DEPTH
from recoeval.model.arrays import Ints, offsets_from
from recoeval.model.ids import Ids, tie_order

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "\\N")
# Such as EU, or several in one cell.
CODE = r"^[A-Z]{2,5}( ?[;,] ?[A-Z]{2,5})*$"
_MISSING_NUMBER = sorted({word.lower() for word in MISSING} | {"none", "-", "?", "n.a."})
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_LARGEST_EXACT = {"Float64": 2**53, "Float32": 2**24}
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_SPACE_THOUSANDS = r"^[+-]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+(e[+-]?\d+)?$"

_NONE = type(None)
_SEQUENCES = (list, tuple, set, frozenset, np.ndarray, pl.Series)
_LARGEST_EXACT_INTEGER = 2**53

_SLOTS_EACH = 32
_MOST_SLOT_BITS = 25
_SLOTS_FOR_EACH_ROW = 2
_TRIED_FIRST = 100

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 4


class CellError(Exception):
    """A bad value. The table adds the file, the line and the column."""

    def __init__(self, row: int, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.row, self.cause, self.fix = row, cause, fix


def refuse(bad: pl.Series, values: pl.Series, cause: str, fix: str) -> None:
    """Raise for the first value that is marked as bad."""
    if bad.any():
        row = int(bad.arg_true()[0])
        raise CellError(row, f"{str(values[row])[:60]!r} {cause}", fix)


def choose(mask: pl.Series, chosen: pl.Series, otherwise: pl.Series) -> pl.Series:
    return chosen.zip_with(mask.fill_null(False), otherwise)


def blank_where(mask: pl.Series, values: pl.Series) -> pl.Series:
    return values.set(mask.fill_null(False), None) if mask.any() else values


def is_nested(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype == pl.Object


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, composed (NFC) text, and null for an empty cell. The number 7.0 is `7`."""
    if is_nested(column):
        first = next((row for row, cell in enumerate(column) if cell is not None), None)
        if first is None:
            return pl.Series([None] * len(column), dtype=pl.String)
        raise CellError(
            first, "a list or an object was found where a single value is needed", "give one value"
        )
    if column.dtype.is_float() or column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0+$", "").replace({"NaN": None, "-0": "0"})
    if column.dtype == pl.Datetime:
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        return text.str.strip_suffix(" 00:00:00")
    try:
        text = column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise CellError(0, f"values of type {column.dtype} are not text", "store text") from None
    if column.dtype.is_integer():
        return text
    text = text.str.strip_chars()
    if text.str.len_bytes().sum() != text.str.len_chars().sum():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return blank_where(text == "", text)


def as_ids(column: pl.Series) -> pl.Series:
    if largest := _LARGEST_EXACT.get(str(column.dtype)):
        rounded = column.is_not_nan() & (column.abs() > largest)
        refuse(rounded, column, "is too large for a float to hold exactly", "store ids as text")
    return as_text(column)


def as_labels(column: pl.Series) -> pl.Series:
    """Text in which `NA` and its kin are null, except for `NA` among codes such as `EU`."""
    text = as_text(column)
    is_missing = text.is_in(MISSING)
    if not is_missing.any():
        return text
    rest = text.filter(~is_missing)
    if len(rest) and rest.str.contains(CODE).all():
        is_missing &= text != "NA"
    return blank_where(is_missing, text)


def as_numbers(column: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Convert to Float64, with null for a missing value. `decimal_comma` settles `1,234`."""
    if column.dtype == pl.Float32:
        # Widening would turn 0.1 into 0.10000000149, which the same data as CSV does not hold.
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype == pl.String:
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
    original = as_text(column)
    text = original.str.normalize("NFKC").str.to_lowercase().str.replace("−", "-", literal=True)
    text = blank_where(text.is_in(_MISSING_NUMBER) & (text != "nan"), text).replace(_TRUTH)
    text = choose(text.str.contains(_SPACE_THOUSANDS), text.str.replace_all("[ '’]", ""), text)
    numbers = _with_decimal_points(text, decimal_comma).cast(pl.Float64, strict=False)
    bad = numbers.is_null() & text.is_not_null()
    refuse(bad, original, "is not a number", "write a plain number such as 4.5")
    return numbers


def _with_decimal_points(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Rewrite numbers with a decimal point. The unambiguous values decide how to read the rest."""
    has_comma = text.str.contains(",", literal=True)
    if not has_comma.any():
        return text
    either = text.str.contains(_EITHER)
    european = text.str.contains(_DECIMAL_COMMA) | text.str.contains(_POINT_THOUSANDS)
    english = text.str.contains(_COMMA_THOUSANDS) | (text.str.contains(r"\.") & ~european)
    says_comma, says_point = (european & ~either).any(), (english & ~either).any()
    if says_comma == says_point and (says_comma or not decimal_comma):
        fix = "write numbers with a decimal point and no thousands separator"
        refuse(either & has_comma, text, "could have a decimal or a thousands comma", fix)
        refuse(either, text, "could have a decimal or a thousands point", fix)
    if says_point and not says_comma:
        european &= ~either
    swapped = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    plain = choose(text.str.contains(_COMMA_THOUSANDS), text.str.replace_all(",", ""), text)
    return choose(european, swapped, plain)


def is_number(cell: str) -> bool:
    """A loose test of one cell, to tell data from a header."""
    try:
        float(cell.replace(",", "").replace("−", "-"))
    except ValueError:
        return False
    return "_" not in cell


def is_sequence(value: Any) -> bool:
    return isinstance(value, _SEQUENCES)


def column_of(values: Sequence[Any]) -> pl.Series:
    """Build a column of one type from Python values: text if they are mixed, Object if deep."""
    try:
        return _column_of(values)
    except UnicodeEncodeError:
        row = next(row for row, value in enumerate(values) if "\\ud" in ascii(value))
        raise CellError(row, "text holds half of a surrogate pair", "save valid Unicode") from None


def _column_of(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {_NONE}
    if any(issubclass(kind, (Mapping, *_SEQUENCES)) for kind in kinds):
        return _nested_column(values, kinds)
    if any(issubclass(kind, np.generic) for kind in kinds):
        values = [_plain(value) for value in values]
        kinds = set(map(type, values)) - {_NONE}
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Int64 if kinds == {int} else pl.Float64, strict=False)
        exact = kinds == {int} or not (numbers.abs() >= _LARGEST_EXACT_INTEGER).any()
        if exact and numbers.null_count() == values.count(None):
            return numbers
    return pl.Series([_text_of(value) for value in values], dtype=pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def _text_of(value: Any) -> str | None:
    value = _plain(value)
    if value is None or isinstance(value, str):
        return None if value is None else str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _nested_column(values: Sequence[Any], kinds: set[type]) -> pl.Series:
    if kinds <= {list, tuple, np.ndarray}:
        rows = [
            () if row is None else row.tolist() if isinstance(row, np.ndarray) else row
            for row in values
        ]
        flat = list(chain.from_iterable(rows))
        if not any(issubclass(kind, (Mapping, *_SEQUENCES)) for kind in set(map(type, flat))):
            return _lists_of(_column_of(flat), [len(row) for row in rows])
    for row, value in enumerate(values):
        if too_deep(value):
            cause = f"data is nested more than {MAX_JSON_DEPTH} levels deep"
            raise CellError(row, cause, "flatten it")
    return objects_of(values)


def objects_of(values: Sequence[Any]) -> pl.Series:
    return pl.Series(list(values), dtype=pl.Object)


def _lists_of(flat: pl.Series, lengths: Sequence[int]) -> pl.Series:
    owners = np.repeat(np.arange(len(lengths)), lengths)
    grouped = pl.DataFrame({"row": owners, "cell": flat}).group_by("row").agg("cell")
    rows = pl.DataFrame({"row": np.arange(len(lengths))})
    cells = rows.join(grouped, on="row", how="left", maintain_order="left")["cell"]
    return cells.fill_null(pl.lit([], dtype=cells.dtype))


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = {id(v): v for v in level if isinstance(v, dict | list | tuple)}.values()
        level = [part for v in containers for part in (v.values() if isinstance(v, dict) else v)]
        if not level:
            return False
    return True


def codes_among(ids: pl.Series, distinct: pl.Series) -> Ints:
    """The position of each id in `distinct`, or -1."""
    positions = distinct.to_frame("id").with_row_index("code")
    found = ids.to_frame("id").join(positions, on="id", how="left", maintain_order="left")
    return found["code"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def series_of(ids: Ids) -> pl.Series:
    return pl.Series(ids.tolist(), dtype=pl.String)


def encoded(ids: pl.Series) -> tuple[Ints, Ids]:
    """A code for each id (-1 for null), and the distinct ids in tie order."""
    if ids.has_nulls():
        codes = np.full(len(ids), -1, np.int32)
        codes[ids.is_not_null().to_numpy()], distinct_ids = encoded(ids.drop_nulls())
        return codes, distinct_ids
    numbers = plain_numbers(ids)
    keys = None if numbers is None or not len(numbers) else numbers - numbers.min()
    if keys is None or keys.max() > _SLOTS_FOR_EACH_ROW * len(ids):
        ids = ids.cast(pl.String)
        keys = ids.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    # Any row with a key will do to spell its id.
    row_of = np.full(int(keys.max(initial=0)) + 1, -1, np.int32)
    row_of[keys] = np.arange(len(keys), dtype=np.int32)
    rows = row_of[row_of >= 0]
    order = tie_order(ids.gather(rows).to_list()) if numbers is None else np.argsort(numbers[rows])
    code_of = np.empty(len(row_of), np.int32)
    code_of[keys[rows[order]]] = np.arange(len(rows))
    return code_of.take(keys), Ids(ids.gather(rows[order]).cast(pl.String).to_list())


def plain_numbers(ids: pl.Series) -> Ints | None:
    """The ids as numbers, if each is the shortest spelling of one, as most ids are."""
    if ids.head(_TRIED_FIRST).cast(pl.Int64, strict=False).has_nulls():
        return None
    if (parsed := ids.cast(pl.Int64, strict=False)).has_nulls():
        return None
    numbers: Ints = parsed.to_numpy()
    if numbers.min(initial=0) < 0:
        return None
    if ids.dtype.is_integer():
        return numbers
    # No spelling is shorter than the plain one, so equal sums of lengths leave no room for `007`.
    powers = range(1, len(str(numbers.max(initial=0))))
    digits = len(numbers) + sum(np.count_nonzero(numbers >= 10**power) for power in powers)
    return numbers if ids.str.len_bytes().cast(pl.Int64).sum() == digits else None


class ColumnIds(Ids):
    """Millions of ids that stay in a polars column. They need not be distinct."""

    def __init__(self, column: pl.Series) -> None:
        # Polars copies a column of many chunks at each gather, so each chunk is asked by itself.
        self._chunks = column.get_chunks()
        self._offsets = offsets_from([len(chunk) for chunk in self._chunks])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def tolist(self) -> list[str]:
        return self._list

    def take(self, codes: Ints) -> list[str]:
        order = np.argsort(codes, kind="stable")
        bounds = np.searchsorted(codes[order], self._offsets).tolist()
        taken = np.empty(len(codes), object)
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            own = order[bounds[at] : bounds[at + 1]]
            taken[own] = self._chunks[at].gather(codes[own] - self._offsets[at]).to_list()
        ids: list[str] = taken.tolist()
        return ids

    def codes_in(self, other: Ids) -> Ints:
        """Return each id's code in `other`, or -1. Few are there, so hashes filter them first."""
        known = series_of(other)
        slots = 1 << min(_MOST_SLOT_BITS, (len(known) * _SLOTS_EACH).bit_length())

        def slot_of(ids: pl.Series) -> Ints:
            return ids.hash().to_numpy().view(np.int64) & (slots - 1)

        is_taken = np.zeros(slots, bool)
        is_taken[slot_of(known)] = True

        def suspects(at: int) -> tuple[Ints, pl.Series]:
            rows = np.flatnonzero(is_taken[slot_of(self._chunks[at])])
            return rows + self._offsets[at], self._chunks[at].gather(rows)

        codes = np.full(len(self), -1, np.int32)
        if len(self):
            rows, ids = zip(*in_threads(suspects, range(len(self._chunks))), strict=True)
            codes[np.concatenate(rows)] = codes_among(pl.concat(ids, rechunk=True), known)
        return codes

    @cached_property
    def _list(self) -> list[str]:
        return [identifier for chunk in self._chunks for identifier in chunk.to_list()]


def in_threads(work: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """Map `work` over the blocks in threads, in order. NumPy and polars release the GIL.

    Unlike `Executor.map`, it holds only a few blocks at a time.
    """
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
