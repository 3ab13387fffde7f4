"""Puts each query's entries in rank order, a block of queries at a time to keep memory low."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recoeval.core.arrays import Floats, Ints, Ragged, offsets_from, spans
from recoeval.formats.runs.entries import Entries, Order
from recoeval.formats.tables.threads import in_threads

BLOCK_ENTRIES = 1 << 16
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Agreement(NamedTuple):
    """Counts of neighbours in a list: whether the source has them the same way round."""

    same: int = 0
    reversed: int = 0
    equal_ranks: int = 0


def ordered(entries: Entries, rows: Ints, size: int, order: Order) -> tuple[Ragged, Agreement]:
    """`rows` has the output row of each of the entries' queries, or -1 to leave it out.

    A code is a position in `entries.items`; an item's repeats in a query share the first.
    """
    wanted = np.flatnonzero(rows[entries.owners] >= 0)
    starts, lengths = offsets_from(entries.lengths)[wanted], entries.lengths[wanted]
    owners = rows[entries.owners[wanted]]
    offsets = offsets_from(np.bincount(owners, lengths, size).astype(np.int64))
    items = entries.items
    if np.count_nonzero(np.diff(owners)) >= np.count_nonzero(np.diff(offsets)):
        # Queries are interleaved.
        together = np.argsort(owners.astype(np.min_scalar_type(size)), kind="stable")
        starts, lengths, owners = starts[together], lengths[together], owners[together]
        items = items.rechunk()
    codes = np.empty(offsets[-1], np.int32)
    values = None if entries.scores is None else np.empty(offsets[-1])

    def place(block: slice) -> Agreement:
        positions = spans(starts[block], lengths[block])
        firsts = np.flatnonzero(np.diff(owners[block], prepend=-1))
        sizes = np.add.reduceat(lengths[block], firsts)
        lists = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        ids = _gather(items, positions)
        arrangement, agreement = _arrangement(entries, positions, lists, ids, order)
        target = spans(offsets[owners[block][firsts]], sizes)
        codes[target] = _shared_by_repeats(positions, lists, ids)[arrangement]
        if values is not None and entries.scores is not None:
            scores = entries.scores[positions[arrangement]]
            values[target] = 0.0 - scores if order == "distance" else scores
        return agreement

    # Each block fills its own part of the arrays.
    counts = list(in_threads(place, _blocks(owners, lengths)))
    return Ragged(offsets, codes, values), Agreement(*map(sum, zip(*counts, strict=True)))


def _blocks(owners: Ints, lengths: Ints) -> Iterator[slice]:
    """Stretches that hold whole queries."""
    bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
    reached = offsets_from(lengths)[bounds] // BLOCK_ENTRIES
    cuts = np.union1d(bounds[np.flatnonzero(np.diff(reached, prepend=-1))], bounds[-1:]).tolist()
    return map(slice, cuts, cuts[1:])


def _gather(items: pl.Series, positions: Ints) -> pl.Series:
    first = int(positions.min())
    window = items.slice(first, int(positions.max()) + 1 - first)
    return window if (np.diff(positions) == 1).all() else window.gather(positions - first)


def _arrangement(
    entries: Entries,
    positions: Ints,
    lists: Ints,
    ids: pl.Series,
    order: Order,
) -> tuple[Ints, Agreement]:
    inside = lists[1:] == lists[:-1]
    ranks = positions if entries.ranks is None else entries.ranks[positions]
    if entries.scores is None or order == "rank":
        arrangement = _ascending(ranks.astype(np.float64), lists)
        equal = inside & (np.diff(ranks[arrangement]) == 0)
        return arrangement, Agreement(equal_ranks=int(equal.sum()))
    keys = entries.scores[positions] * (1 if order == "distance" else -1)
    keys[np.isnan(keys)] = np.inf
    if entries.unscored is not None:
        stretch = np.searchsorted(offsets_from(entries.lengths), positions, side="right") - 1
        keys = np.where(entries.unscored[entries.owners[stretch]], ranks, keys)
    arrangement = _ascending(keys, lists)
    keys, ranks = keys[arrangement], ranks[arrangement]
    tied = inside & (keys[1:] == keys[:-1])
    comparable = inside & ~tied & np.isfinite(keys[1:])
    same = np.count_nonzero(comparable & (ranks[1:] > ranks[:-1]))
    reversed_ = np.count_nonzero(comparable & (ranks[1:] < ranks[:-1]))
    if tied.any():
        follows = np.concatenate([[False], tied])
        places = np.flatnonzero(follows | np.concatenate([tied, [False]]))
        members = arrangement[places]
        ties = pl.DataFrame(
            {"tie": np.cumsum(~follows[places]), "id": ids.gather(members), "member": members}
        )
        arrangement[places] = ties.sort("tie", "id", descending=[False, True])["member"].to_numpy()
    return arrangement, Agreement(int(same), int(reversed_))


def _ascending(keys: Floats, lists: Ints) -> Ints:
    if ((keys[1:] >= keys[:-1]) | (lists[1:] != lists[:-1])).all():
        return np.arange(len(keys))
    frame = pl.DataFrame({"list": lists, "key": keys}).with_row_index()
    in_order = frame.sort("list", "key", maintain_order=True)
    return in_order["index"].to_numpy(writable=True)


def _shared_by_repeats(positions: Ints, lists: Ints, ids: pl.Series) -> Ints:
    hashes = ids.hash().to_numpy() + lists.astype(np.uint64) * _SPREAD
    in_order = np.sort(hashes)
    if not len(twice := in_order[1:][in_order[1:] == in_order[:-1]]):
        return positions
    # Equal hashes only find the suspects; the ids themselves decide.
    at = np.flatnonzero(np.isin(hashes, twice))
    frame = pl.DataFrame({"list": lists[at], "id": ids.gather(at), "position": positions[at]})
    shared = positions.copy()
    shared[at] = frame.select(pl.col("position").min().over("list", "id")).to_series().to_numpy()
    return shared
