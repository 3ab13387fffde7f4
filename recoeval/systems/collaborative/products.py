"""Products of many blocks of sparse rows with one sparse matrix."""

from typing import Any

import numpy as np

from recoeval.core.arrays import Ragged, offsets_from


class Multiplier:
    """SciPy's `@` spends a third of its time on counting the result, where a bound will do."""

    def __init__(self, right: Any) -> None:
        self._right, self._lengths = right, np.diff(right.indptr)

    def times(self, left: Any) -> Ragged:
        """`left @ right`, with each row's codes in no order. Both hold the same type of number."""
        right, kernel = self._right, _kernel()
        reached = np.diff(offsets_from(self._lengths.take(left.indices))[left.indptr])
        room = int(np.minimum(reached, right.shape[1]).sum())
        indices = left.indptr, left.indices, right.indptr, right.indices
        if kernel is None or room >= 2**31 or any(own.dtype != np.int32 for own in indices):
            product = left @ right
            return Ragged(product.indptr, product.indices, product.data)
        offsets = np.empty(left.shape[0] + 1, np.int32)
        codes, values = np.empty(room, np.int32), np.empty(room, right.dtype)
        kernel(
            *(left.shape[0], right.shape[1], left.indptr, left.indices, left.data),
            *(right.indptr, right.indices, right.data, offsets, codes, values),
        )
        return Ragged(offsets, codes[: offsets[-1]], values[: offsets[-1]])


def _kernel() -> Any:
    """What `@` calls. It is private, so a later SciPy may lack it."""
    try:
        from scipy.sparse._sparsetools import csr_matmat
    except ImportError:
        return None
    return csr_matmat
