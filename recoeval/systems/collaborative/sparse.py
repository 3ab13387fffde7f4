"""Sparse item-to-item models: neighbours, transitions, and ranking by the sum of their rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask, Ragged, offsets_from, spans, stable_order
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.systems.collaborative.recommender import (
    FixedOrder,
    Ranker,
    Task,
    Training,
    as_matrix,
    as_rows,
)
from recoeval.systems.top_k import in_blocks, parts_by_width, stacked, top_in_rows

# A block of sparse scores is held several times over, and is quickest where it fits in the cache.
COPIES = 8

# Pairs of events that are held at once.
_BLOCK_PAIRS = 1 << 20


class SparseScores:
    """Scores items by the product of users' histories with a sparse item-to-item matrix."""

    def __init__(self, weights: Any) -> None:
        from scipy.sparse import diags_array, vstack

        self._width = weights.shape[1]
        # SciPy would copy the weights in each product to match a history of more digits.
        self.one = weights.dtype.type(1)
        self._longest = int(np.diff(weights.indptr).max(initial=0))
        # The lower half bars the excluded items within the one product, which saves a sparse sum.
        barring = diags_array(np.full(self._width, -np.inf, weights.dtype), format="csr")
        self._weights = vstack([weights, barring], "csr")

    def widths(self, used: Ints, excluded: Ints) -> Ints:
        """Bound the scores held for each user, from the numbers of used and excluded items."""
        held: Ints = np.minimum(self._width, used * self._longest) + excluded
        return COPIES * held

    def top(self, history: Any, depth: int, excluded: Ragged, allowed: Mask) -> Ragged:
        """The best of the columns that the history reaches. A list may stay short."""
        from scipy.sparse import hstack

        barred = as_matrix(excluded, self._width, self.one)
        scores = _product(hstack([history, barred], "csr"), self._weights)
        assert scores.values is not None
        values = scores.values.astype(np.float64, copy=False)
        if not allowed.all():
            values = np.where(allowed[scores.codes], values, -np.inf)
        return top_in_rows(replace(scores, values=values), depth)


def _product(left: Any, right: Any) -> Ragged:
    """Return `left @ right`. The operator spends a third of its time on counting the result."""
    from scipy.sparse import _sparsetools

    lengths = right.indptr.take(left.indices + 1) - right.indptr.take(left.indices)
    room = int(np.minimum(np.diff(offsets_from(lengths)[left.indptr]), right.shape[1]).sum())
    # The operator's kernel is private, so a later SciPy may lack it.
    if room >= 2**31 or not hasattr(_sparsetools, "csr_matmat"):
        return as_rows(left @ right)
    index, number = np.result_type(left.indptr, right.indptr), np.result_type(left.data, right.data)
    offsets = np.empty(left.shape[0] + 1, index)
    codes, values = np.empty(room, index), np.empty(room, number)
    parts = (part for own in (left, right) for part in (own.indptr, own.indices, own.data))
    _sparsetools.csr_matmat(left.shape[0], right.shape[1], *parts, offsets, codes, values)
    return Ragged(offsets, codes[: offsets[-1]], values[: offsets[-1]])


def filled(found: Ragged, rest: FixedOrder, depth: int, excluded: Ragged) -> Ragged:
    """Fill short lists from `rest`, whose scores must lie below those that were found."""
    if not len(short := np.flatnonzero(found.lengths < depth)):
        return found
    more = rest.top(depth, excluded.take(short))
    rows = short[more.owners()]
    is_new = found.locate(rows, more.codes) < 0
    assert found.values is not None
    assert more.values is not None
    owners = np.concatenate([found.owners(), rows[is_new]])
    places = Ragged.from_pairs(len(found), owners, np.arange(len(owners))).head(depth)
    codes = np.concatenate([found.codes, more.codes[is_new]])
    values = np.concatenate([found.values, more.values[is_new]])
    return Ragged(places.offsets, codes[places.codes], values[places.codes])


def ranker_by_sums(scores: SparseScores, task: Task) -> Ranker:
    """Return a ranker in which every item of the history has the same weight."""
    width = len(task.allowed)
    # Items without a positive score tie at zero.
    by_id = FixedOrder(np.zeros(width), task.allowed)

    def top(rows: Ints, depth: int, excluded: Ragged) -> Ragged:
        found = scores.top(
            as_matrix(task.seen(rows), width, scores.one), depth, excluded, task.allowed
        )
        assert found.values is not None
        return filled(found.where(rounded(found.values) > 0), by_id, depth, excluded)

    return Ranker(top, widths=scores.widths(task.histories.lengths, task.histories.lengths))


def nearest_items(training: Training, neighbors: int, shrink: float) -> Any:
    """Return a sparse matrix with each item's nearest items, by the users whom they share."""
    size, counts = len(training.items), training.counts
    by_user = as_matrix(training.histories, size, np.int32(1))
    by_item = by_user.T.tocsr()
    users = Ragged(by_item.indptr, by_item.indices)

    def top(rows: slice) -> Ragged:
        own = as_matrix(users.block(rows.start, rows.stop), by_user.shape[0], np.int32(1))
        shared = _product(own, by_user)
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


@dataclass(frozen=True)
class Weighting:
    """How transitions are weighted. conf/retriever/next_item.yaml explains each field."""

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
    """Return a sparse matrix with each item's strongest successors in users' histories.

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


def _added_up(rows: Any) -> Ragged:
    """Sum each row's repeated columns and drop zeros. A product does that without sorting."""
    size = rows.shape[0]
    # With the identity on the left, the rows are read in order, whatever the catalogue's size.
    return as_rows(as_matrix(Ragged(np.arange(size + 1), np.arange(size)), size) @ rows)
