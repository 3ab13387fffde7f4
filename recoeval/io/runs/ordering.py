"""Puts each query's entries in rank order, a block of queries at a time to keep memory low."""

from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.io.runs.entries import Entries, Order
from recoeval.io.tables.cells import in_threads
from recoeval.model.arrays import Floats, Ints, Mask, Ragged, offsets_from, spans
from recoeval.model.progress import progress

_SPREAD = np.uint64(0x9E3779B97F4A7C15)

BLOCK_ENTRIES = 1 << 16
_LINES_AT_ONCE = 1 << 18
Words = NDArray[np.uint64]


class Agreement(NamedTuple):
    """How many neighbours in the lists the source has in the same order, reversed or tied."""

    same: int = 0
    reversed: int = 0
    equal_ranks: int = 0


class _Block(NamedTuple):
    """Whole lists, one after the other, each in the order of the source.

    `rows` and `sizes` describe the lists. `positions` and `hashes` of the ids describe their lines.
    """

    rows: Ints
    sizes: Ints
    positions: Ints
    hashes: Words


class _LinesByQuery(Protocol):
    """A run's lines grouped by query. `offsets` bound the output's rows; each part is a block."""

    offsets: Ints
    parts: list[slice]

    def block(self, part: slice) -> _Block: ...

    def room_for_scores(self) -> Floats:
        """Return an array for the scores. Write a block's rows only after fetching the block."""


def ordered(entries: Entries, rows: Ints, size: int, order: Order) -> tuple[Ragged, Agreement]:
    """Return each query's list in rank order, and how well that agrees with the source's order.

    `rows` has the output row of each of the entries' queries, or -1 to leave it out. A code is a
    position in `entries.items`; an item's repeats in a query share the first.
    """
    grouping = _lines_by_query(entries, rows, size)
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
    """Sort each list by ascending key. Ranks decide where there are no keys, and in `by_rank`."""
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
        ids = _ids_at(entries.items, positions[members])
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


def _shared_by_repeats(block: _Block, lists: Ints, items: pl.Series) -> Ints:
    """Return each line's position, or the first one's where its list repeats an item."""
    positions, hashes = block.positions, block.hashes + lists.astype(np.uint64) * _SPREAD
    in_order = np.sort(hashes)
    if not len(twice := in_order[1:][in_order[1:] == in_order[:-1]]):
        return positions
    # Equal hashes only find the suspects; the ids themselves decide.
    at = np.flatnonzero(np.isin(hashes, twice))
    ids = _ids_at(items, positions[at])
    frame = pl.DataFrame({"list": lists[at], "id": ids, "position": positions[at]})
    shared = positions.copy()
    shared[at] = frame.select(pl.col("position").min().over("list", "id")).to_series().to_numpy()
    return shared


def _lines_by_query(entries: Entries, rows: Ints, size: int) -> _LinesByQuery:
    """Group the lines by query, without sorting if each query's lines already stand together."""
    owners = entries.owners
    if np.count_nonzero(owners[1:] != owners[:-1]) < len(entries.queries):
        firsts = np.flatnonzero(np.diff(owners.astype(np.int64), prepend=-1))
        if np.bincount(owners[firsts]).max(initial=0) <= 1:
            bounds = offsets_from(entries.lengths)[np.append(firsts, len(owners))]
            return _Together(entries.items, rows[owners[firsts]], bounds, size)
    return _Scattered(entries, rows, size)


def _ids_at(items: pl.Series, positions: Ints) -> pl.Series:
    first = int(positions.min())
    window = items.slice(first, int(positions.max()) + 1 - first)
    return window if (np.diff(positions) == 1).all() else window[positions - first]


class _Together:
    """The lines of a run in which each query's stand together, between two of `bounds`."""

    def __init__(self, items: pl.Series, rows: Ints, bounds: Ints, size: int) -> None:
        wanted = rows >= 0
        self._items, self._rows = items, rows[wanted]
        self._starts, self._sizes = bounds[:-1][wanted], np.diff(bounds)[wanted]
        self.offsets = offsets_from(np.bincount(self._rows, self._sizes, size).astype(np.int64))
        self.parts = _parts(self._sizes)

    def block(self, part: slice) -> _Block:
        positions = spans(self._starts[part], self._sizes[part])
        hashes = _ids_at(self._items, positions).hash().to_numpy()
        return _Block(self._rows[part], self._sizes[part], positions, hashes)

    def room_for_scores(self) -> Floats:
        return np.empty(self.offsets[-1])


class _Scattered:
    """The lines of a run in which the queries are mixed.

    Each line becomes one 64-bit word: its row, its position, and as much of its id's hash as fits.
    Sorting the words groups the lines without moving an id, and the scores then take their place.
    """

    def __init__(self, entries: Entries, rows: Ints, size: int) -> None:
        lines = len(entries.items)
        self._position_bits = lines.bit_length()
        self._hash_bits = 64 - self._position_bits - size.bit_length()
        row_shift = self._position_bits + self._hash_bits
        # Lines that are left out get the row after the last.
        high = np.where(rows < 0, size, rows).astype(np.uint64) << row_shift
        words, start = np.empty(lines, np.uint64), 0
        for at in range(0, len(entries.owners), _LINES_AT_ONCE):
            part = slice(at, at + _LINES_AT_ONCE)
            own = high[entries.owners[part]].repeat(entries.lengths[part])
            words[start : start + len(own)] = own
            start += len(own)
        for start in range(0, lines, _LINES_AT_ONCE):
            hashes = entries.items.slice(start, _LINES_AT_ONCE).hash().to_numpy()
            positions = np.arange(start, start + len(hashes), dtype=np.uint64)
            words[start : start + len(hashes)] |= (positions << self._hash_bits) | (
                hashes >> (64 - self._hash_bits)
            )
        words.sort()
        self.offsets: Ints = words.searchsorted(np.arange(size + 1, dtype=np.uint64) << row_shift)
        self._words, self._sizes = words[: self.offsets[-1]], np.diff(self.offsets)
        self._rows = np.flatnonzero(self._sizes)
        self.parts = _parts(self._sizes[self._rows])

    def block(self, part: slice) -> _Block:
        rows = self._rows[part]
        words = self._words[self.offsets[rows[0]] : self.offsets[rows[-1] + 1]]
        positions = (words >> self._hash_bits) & ((1 << self._position_bits) - 1)
        hashes = words & np.uint64((1 << self._hash_bits) - 1)
        return _Block(rows, self._sizes[rows], positions.view(np.int64), hashes)

    def room_for_scores(self) -> Floats:
        return self._words.view(np.float64)


def _parts(sizes: Ints) -> list[slice]:
    reached = offsets_from(sizes)[:-1] // BLOCK_ENTRIES
    cuts = [*np.flatnonzero(np.diff(reached, prepend=-1)).tolist(), len(sizes)]
    return list(map(slice, cuts, cuts[1:]))
