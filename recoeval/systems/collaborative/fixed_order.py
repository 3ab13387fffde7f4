"""One ranking for every user, less what each has seen."""

import numpy as np

from recoeval.core.arrays import Floats, Mask, Ragged, offsets_from, spans


class FixedOrder:
    def __init__(self, scores: Floats, allowed: Mask) -> None:
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        self._order = order[allowed[order]]
        self._scores = scores[self._order]
        self._ranks = np.full(len(scores), len(scores))
        self._ranks[self._order] = np.arange(len(self._order))

    def top(self, depth: int, excluded: Ragged) -> Ragged:
        """No user needs more than the first `depth` items and one for each that is excluded."""
        lengths = np.minimum(depth + excluded.lengths, len(self._order))
        offsets, ranks = offsets_from(lengths), spans(np.zeros_like(lengths), lengths)
        rows, barred = excluded.owners(), self._ranks[excluded.codes]
        keep = np.ones(len(ranks), bool)
        keep[(offsets[rows] + barred)[barred < lengths[rows]]] = False
        kept = Ragged(offsets, ranks).where(keep).head(depth)
        return Ragged(kept.offsets, self._order[kept.codes], self._scores[kept.codes])
