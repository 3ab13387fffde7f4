"""Each item's nearest items, by the users whom they share."""

from dataclasses import replace
from typing import Any

import numpy as np

from recoeval.core.arrays import Ragged
from recoeval.core.progress import progress
from recoeval.systems.blocks import in_blocks, parts_by_width
from recoeval.systems.collaborative.sparse_scores import COPIES
from recoeval.systems.collaborative.training import Training, as_matrix, as_rows
from recoeval.systems.top_k import top_in_rows


def nearest_items(training: Training, neighbors: int, shrink: float) -> Any:
    """A sparse matrix in which each item's row holds its neighbours."""
    size, counts = len(training.items), training.counts
    by_user = as_matrix(training.histories, size, np.int32(1))
    by_item = by_user.T.tocsr()
    users = Ragged(by_item.indptr, by_item.indices)

    def top(rows: slice) -> Ragged:
        own = as_matrix(users.block(rows.start, rows.stop), by_user.shape[0], np.int32(1))
        shared = as_rows(own @ by_user)
        assert shared.values is not None
        similarity = counts.take(shared.codes)
        similarity *= np.repeat(counts[rows], shared.lengths)
        np.sqrt(similarity, out=similarity)
        similarity += shrink
        np.divide(shared.values, similarity, out=similarity)
        found = top_in_rows(replace(shared, values=similarity), neighbors + 1)
        return found.where(found.codes != rows.start + found.owners()).head(neighbors)

    widths = COPIES * np.minimum(size, by_item @ training.histories.lengths)
    with progress("finding neighbours", size) as advance:
        nearest = in_blocks(top, parts_by_width(widths), advance)
    assert nearest.values is not None
    return as_matrix(nearest, size, nearest.values)
