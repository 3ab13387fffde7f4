"""How strongly each item leads to each other, from how near they stand in users' histories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, offsets_from, spans
from recoeval.core.progress import progress
from recoeval.core.sorting import stable_order
from recoeval.systems.blocks import in_blocks, parts_by_width, stacked
from recoeval.systems.collaborative.sparse_scores import COPIES
from recoeval.systems.collaborative.training import as_matrix, as_rows
from recoeval.systems.top_k import top_in_rows

# Pairs of events that are held at once.
_BLOCK_PAIRS = 1 << 20


@dataclass(frozen=True)
class Weighting:
    """conf/retriever/next_item.yaml says what each means."""

    window: int
    distance_decay: float
    backward: float
    source_damping: float
    target_damping: float
    shrink: float
    neighbors: int

    def by_distance(self) -> Floats:
        """The weight of the event at each distance from -window to window."""
        forward = np.arange(1.0, self.window + 1) ** -self.distance_decay
        return np.concatenate([self.backward * forward[::-1], [0.0], forward])


def transitions(sequences: Ragged, counts: Floats, weighting: Weighting) -> Any:
    """A sparse matrix in which each item's row holds its strongest successors.

    `sequences` are in columns, oldest first, and `counts` has the users of each column.
    """
    counter = _PairCounter(sequences, len(counts), weighting)
    of_source = (counts + weighting.shrink) ** -weighting.source_damping
    of_target = (counts + weighting.shrink) ** -weighting.target_damping

    def top(block: slice) -> Ragged:
        items = np.arange(block.start, block.stop)
        near = counter.near(items)
        assert near.values is not None
        damped = replace(near, values=near.values * of_target.take(near.codes))
        best = top_in_rows(damped, weighting.neighbors)
        assert best.values is not None
        return Ragged(best.offsets, best.codes, best.values * of_source[items][best.owners()])

    with progress("counting transitions", len(counts)) as advance:
        rows = in_blocks(top, parts_by_width(COPIES * counter.pairs), advance)
    assert rows.values is not None
    return as_matrix(rows, len(counts), rows.values)


def _added_up(rows: Any) -> Ragged:
    """A product adds up a row's repeated columns without sorting them, and drops the zeros."""
    size = rows.shape[0]
    # With the identity on the left, the rows are read in order, whatever the catalogue's size.
    return as_rows(as_matrix(Ragged(np.arange(size + 1), np.arange(size)), size) @ rows)


class _PairCounter:
    def __init__(self, sequences: Ragged, width: int, weighting: Weighting) -> None:
        self._codes, self._width = sequences.codes, width
        self._window = window = min(weighting.window, int(sequences.lengths.max(initial=1)))
        self._weights = weighting.by_distance()[weighting.window - window :]
        starts = np.repeat(sequences.offsets[:-1], sequences.lengths)
        earlier = np.arange(len(starts)) - starts
        later = np.repeat(sequences.lengths, sequences.lengths) - earlier - 1
        self._before = np.minimum(earlier, window if weighting.backward else 0).astype(np.int16)
        self._lengths = self._before + 1 + np.minimum(later, window).astype(np.int16)
        self._places = Ragged(
            offsets_from(np.bincount(self._codes, minlength=width)), stable_order(self._codes)
        )
        self.pairs: Ints = np.bincount(self._codes, self._lengths, width).astype(np.int64)

    def near(self, items: Ints) -> Ragged:
        """For each of `items`, the summed weight of each item that stands near it."""
        places = self._places.take(items)
        # One very popular item can have more pairs than a block should hold.
        step = max(1, 2 * _BLOCK_PAIRS // (2 * self._window + 1))
        if len(items) > 1 or len(places.codes) <= step:
            return self._summed(places)
        parts = np.split(places.codes, range(step, len(places.codes), step))
        sums = stacked([self._summed(Ragged(np.array([0, len(own)]), own)) for own in parts])
        assert sums.values is not None
        as_one_row = Ragged(sums.offsets[[0, -1]], sums.codes)
        return _added_up(as_matrix(as_one_row, self._width, sums.values))

    def _summed(self, places: Ragged) -> Ragged:
        before, lengths = self._before[places.codes], self._lengths[places.codes]
        targets = self._codes.take(spans(places.codes - before, lengths))
        weights = self._weights.take(spans(self._window - before.astype(np.int64), lengths))
        pairs = Ragged(offsets_from(lengths)[places.offsets], targets)
        return _added_up(as_matrix(pairs, self._width, weights))
