"""Columns of ids as codes, without a Python object for each row."""

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.core.ids import Ids, tie_order


def codes_among(ids: pl.Series, distinct: pl.Series) -> Ints:
    """The position of each id in `distinct`, or -1."""
    if distinct.is_empty():
        return np.full(len(ids), -1, np.int32)
    found = ids.cast(pl.Enum(distinct), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def series_of(ids: Ids) -> pl.Series:
    return pl.Series(ids.tolist(), dtype=pl.String)


def encoded(ids: pl.Series) -> tuple[Ints, Ids]:
    """A code for each id (-1 for null), and the distinct ids in tie order."""
    distinct = ids.drop_nulls().unique()
    distinct = distinct.gather(tie_order(distinct.to_list()))
    return codes_among(ids, distinct), Ids(distinct.to_list())
