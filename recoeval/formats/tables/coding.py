"""Columns of ids as codes, without a Python object for each row."""

from functools import cached_property

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints, offsets_from
from recoeval.core.ids import Ids, tie_order
from recoeval.formats.tables.threads import in_threads

_SLOTS_EACH = 32
_MOST_SLOT_BITS = 25


def codes_among(ids: pl.Series, distinct: pl.Series) -> Ints:
    """The position of each id in `distinct`, or -1."""
    positions = distinct.to_frame("id").with_row_index("code")
    found = ids.to_frame("id").join(positions, on="id", how="left", maintain_order="left")
    return found["code"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def series_of(ids: Ids) -> pl.Series:
    return pl.Series(ids.tolist(), dtype=pl.String)


def encoded(ids: pl.Series) -> tuple[Ints, Ids]:
    """A code for each id (-1 for null), and the distinct ids in tie order."""
    distinct = ids.drop_nulls().unique()
    numbers = distinct.cast(pl.UInt64, strict=False)
    # Ids that are plain numbers, as most are, can be sorted without becoming Python objects.
    is_plain = not numbers.has_nulls() and numbers.cast(pl.String).equals(distinct)
    distinct = distinct.gather(numbers.arg_sort() if is_plain else tie_order(distinct.to_list()))
    return codes_among(ids, distinct), Ids(distinct.to_list())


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
