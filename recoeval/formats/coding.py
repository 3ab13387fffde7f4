"""Columns of ids as codes, without a Python object for each row."""

from functools import cached_property

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints, offsets_from
from recoeval.core.ids import Ids, tie_order


def codes_among(ids: pl.Series, distinct: pl.Series) -> Ints:
    """The position of each id in `distinct`, or -1."""
    if distinct.is_empty():
        return np.full(len(ids), -1, np.int32)
    return _enum_codes(ids, pl.Enum(distinct))


def series_of(ids: Ids) -> pl.Series:
    return pl.Series(ids.tolist(), dtype=pl.String)


def encoded(ids: pl.Series) -> tuple[Ints, Ids]:
    """A code for each id (-1 for null), and the distinct ids in tie order."""
    distinct = ids.drop_nulls().unique()
    distinct = distinct.gather(tie_order(distinct.to_list()))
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
        owners = np.searchsorted(self._offsets, codes, side="right") - 1
        taken = np.empty(len(codes), object)
        for at in np.unique(owners).tolist():
            own = owners == at
            taken[own] = self._chunks[at].gather(codes[own] - self._offsets[at]).to_list()
        ids: list[str] = taken.tolist()
        return ids

    def codes_in(self, other: Ids) -> Ints:
        codes = np.full(len(self), -1, np.int32)
        if len(other):
            known = pl.Enum(series_of(other))
            for start, chunk in zip(self._offsets[:-1].tolist(), self._chunks, strict=True):
                codes[start : start + len(chunk)] = _enum_codes(chunk, known)
        return codes

    @cached_property
    def _list(self) -> list[str]:
        return [identifier for chunk in self._chunks for identifier in chunk.to_list()]


def _enum_codes(ids: pl.Series, known: pl.Enum) -> Ints:
    found = ids.cast(known, strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
