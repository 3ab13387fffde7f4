"""The training side as models see it. A column is an item that has a training row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.core.context import Context
from recoeval.core.ids import Ids


@dataclass(frozen=True, eq=False)
class Training:
    """`items` has each column's corpus code, ascending, and `columns` each code's column or -1."""

    users: Ids
    histories: Ragged
    items: Ints
    columns: Ints
    counts: Floats

    @cached_property
    def matrix(self) -> Any:
        """Users by columns, with 1 for each interaction, whatever its rating."""
        return as_matrix(self.histories, len(self.items))


def training_of(context: Context) -> Training:
    def build() -> Training:
        assert context.interactions is not None
        histories = context.interactions.histories
        counts = np.bincount(histories.codes, minlength=len(context.items))
        items = np.flatnonzero(counts).astype(np.int32)
        columns = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1).astype(np.int32)
        own = Ragged(histories.offsets, columns[histories.codes])
        users = context.interactions.users
        return Training(users, own, items, columns, counts[items].astype(np.float64))

    return context.memo("training", build)


def as_matrix(rows: Ragged, width: int, value: ArrayLike = 1.0) -> Any:
    from scipy.sparse import csr_array

    # SciPy would widen the indices of both sides of each product to match 64-bit offsets.
    index = np.int32 if len(rows.codes) < 2**31 else np.int64
    parts = np.full(len(rows.codes), value), rows.codes.astype(index), rows.offsets.astype(index)
    return csr_array(parts, shape=(len(rows), width))


def as_rows(matrix: Any) -> Ragged:
    """The rows of a CSR matrix, without a copy. Those of a product have their codes in no order."""
    return Ragged(matrix.indptr, matrix.indices, matrix.data)
