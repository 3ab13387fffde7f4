"""Puts each query's entries in rank order, a block of queries at a time to keep memory low."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recoeval.core.arrays import Floats, Ints, Mask, Ragged, spans
from recoeval.core.progress import progress
from recoeval.formats.runs.entries import Entries, Order
from recoeval.formats.runs.grouping import Block, grouped, ids_at
from recoeval.formats.tables.threads import in_threads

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
    grouping = grouped(entries, rows, size)
    offsets = grouping.offsets
    codes = np.empty(offsets[-1], np.int32)
    values = None if entries.scores is None else grouping.room_for_scores()
    unscored = None
    if entries.unscored is not None:
        unscored = np.isin(np.arange(size), rows[entries.unscored])

    def place(part: slice) -> tuple[int, Agreement]:
        block = grouping.block(part)
        lists = np.repeat(np.arange(len(block.sizes), dtype=np.int32), block.sizes)
        scores = None if entries.scores is None else entries.scores[block.positions]
        keys = None
        if scores is not None and order != "rank":
            keys = scores * (1 if order == "distance" else -1)
        by_rank = None if unscored is None else unscored[block.rows][lists]
        arrangement, agreement = _arrangement(entries, block.positions, lists, keys, by_rank)
        target = spans(offsets[block.rows], block.sizes)
        codes[target] = _shared_by_repeats(block, lists, entries.items)[arrangement]
        if values is not None and scores is not None:
            values[target] = (0.0 - scores if order == "distance" else scores)[arrangement]
        return len(lists), agreement

    counts = []
    with progress("ordering the run", len(codes)) as advance:
        # Each block fills its own part of the arrays.
        for lines, agreement in in_threads(place, grouping.parts):
            counts.append(agreement)
            advance(lines)
    return Ragged(offsets, codes, values), Agreement(*map(sum, zip(*counts, strict=True)))


def _arrangement(
    entries: Entries, positions: Ints, lists: Ints, keys: Floats | None, by_rank: Mask | None
) -> tuple[Ints, Agreement]:
    """The lowest key comes first. Ranks decide where there are no keys, and in `by_rank`."""
    inside = lists[1:] == lists[:-1]
    ranks = positions if entries.ranks is None else entries.ranks[positions]
    if keys is None:
        arrangement = _ascending(ranks.astype(np.float64), lists)
        equal = inside & (np.diff(ranks[arrangement]) == 0)
        return arrangement, Agreement(equal_ranks=int(equal.sum()))
    keys[np.isnan(keys)] = np.inf
    if by_rank is not None:
        keys = np.where(by_rank, ranks, keys)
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
        ids = ids_at(entries.items, positions[members])
        ties = pl.DataFrame({"tie": np.cumsum(~follows[places], dtype=np.int32), "id": ids})
        by_id = pl.arg_sort_by(
            "tie", "id", descending=[False, True], multithreaded=False, maintain_order=True
        )
        arrangement[places] = members[ties.select(by_id).to_series().to_numpy()]
    return arrangement, Agreement(int(same), int(reversed_))


def _ascending(keys: Floats, lists: Ints) -> Ints:
    """A stable order within each list."""
    if _is_ascending(keys, lists):
        return np.arange(len(keys))
    # The fastest sort is of plain words: here of the list, the key's first bits and the place.
    keys = np.where(np.isnan(keys), np.inf, keys + 0.0)
    bits = keys.view(np.int64)
    words = (bits ^ ((bits >> 63) | np.int64(-1 << 63))).view(np.uint64)
    list_bits, places = max(1, int(lists[-1]).bit_length()), (1 << len(keys).bit_length()) - 1
    words >>= list_bits
    words &= ~np.uint64(places)
    words |= (lists.astype(np.uint64) << (64 - list_bits)) | np.arange(len(keys), dtype=np.uint64)
    words.sort()
    order = (words & places).view(np.int64)
    if _is_ascending(keys := keys[order], lists):
        return order
    # Some keys differ in their last bits alone. A stable sort is quick on what is nearly sorted.
    pairs = lists.astype(np.complex128)
    pairs.imag = keys
    return order[np.argsort(pairs, kind="stable")]


def _is_ascending(keys: Floats, lists: Ints) -> bool:
    return bool(((keys[1:] >= keys[:-1]) | (lists[1:] != lists[:-1])).all())


def _shared_by_repeats(block: Block, lists: Ints, items: pl.Series) -> Ints:
    positions, hashes = block.positions, block.hashes + lists.astype(np.uint64) * _SPREAD
    in_order = np.sort(hashes)
    if not len(twice := in_order[1:][in_order[1:] == in_order[:-1]]):
        return positions
    # Equal hashes only find the suspects; the ids themselves decide.
    at = np.flatnonzero(np.isin(hashes, twice))
    ids = ids_at(items, positions[at])
    frame = pl.DataFrame({"list": lists[at], "id": ids, "position": positions[at]})
    shared = positions.copy()
    shared[at] = frame.select(pl.col("position").min().over("list", "id")).to_series().to_numpy()
    return shared
