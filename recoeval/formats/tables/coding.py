"""Columns of ids as codes, without a Python object for each row."""

from functools import cached_property

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints, offsets_from
from recoeval.core.ids import Ids, tie_order
from recoeval.formats.tables.threads import in_threads

_SLOTS_EACH = 32
_MOST_SLOT_BITS = 25
_SLOTS_FOR_EACH_ROW = 2
_TRIED_FIRST = 100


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
    numbers = _plain_numbers(ids)
    keys = numbers
    if keys is None or keys.max(initial=0) > _SLOTS_FOR_EACH_ROW * len(ids):
        keys = ids.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()
    # Any row with a key will do to spell its id.
    row_of = np.full(int(keys.max(initial=0)) + 1, -1, np.int32)
    row_of[keys] = np.arange(len(keys), dtype=np.int32)
    rows = row_of[row_of >= 0]
    order = tie_order(ids.gather(rows).to_list()) if numbers is None else np.argsort(numbers[rows])
    code_of = np.empty(len(row_of), np.int32)
    code_of[keys[rows[order]]] = np.arange(len(rows))
    return code_of.take(keys), Ids(ids.gather(rows[order]).to_list())


def _plain_numbers(ids: pl.Series) -> Ints | None:
    """The ids as numbers, if each is the shortest spelling of one, as most ids are."""
    if ids.head(_TRIED_FIRST).cast(pl.Int64, strict=False).has_nulls():
        return None
    if (parsed := ids.cast(pl.Int64, strict=False)).has_nulls():
        return None
    numbers: Ints = parsed.to_numpy()
    if numbers.min(initial=0) < 0:
        return None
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
        """Few of a run's ids are judged, so hashes pick the suspects and the ids then decide."""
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
