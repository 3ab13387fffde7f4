"""Finds each query's lines, wherever they stand in a run, a block of queries at a time."""

from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.core.arrays import Floats, Ints, offsets_from, spans
from recoeval.formats.runs.entries import Entries

BLOCK_ENTRIES = 1 << 16
_LINES_AT_ONCE = 1 << 18
Words = NDArray[np.uint64]


class Block(NamedTuple):
    """Whole lists, one after the other, each in the order of the source.

    `rows` and `sizes` describe the lists. `positions` and `hashes` of the ids describe their lines.
    """

    rows: Ints
    sizes: Ints
    positions: Ints
    hashes: Words


class Grouping(Protocol):
    """`offsets` are those of the output's rows, and each of `parts` gives a block."""

    offsets: Ints
    parts: list[slice]

    def block(self, part: slice) -> Block: ...

    def room_for_scores(self) -> Floats:
        """A block's rows may be written there once the block has been fetched."""


def grouped(entries: Entries, rows: Ints, size: int) -> Grouping:
    """`rows` has the output row of each of the entries' queries, or -1 to leave it out."""
    owners = entries.owners
    if np.count_nonzero(owners[1:] != owners[:-1]) < len(entries.queries):
        firsts = np.flatnonzero(np.diff(owners.astype(np.int64), prepend=-1))
        if np.bincount(owners[firsts]).max(initial=0) <= 1:
            bounds = offsets_from(entries.lengths)[np.append(firsts, len(owners))]
            return _Together(entries.items, rows[owners[firsts]], bounds, size)
    return _Scattered(entries, rows, size)


def ids_at(items: pl.Series, positions: Ints) -> pl.Series:
    first = int(positions.min())
    window = items.slice(first, int(positions.max()) + 1 - first)
    return window if (np.diff(positions) == 1).all() else window[positions - first]


class _Together:
    """Each query's lines stand together, between two of `bounds`."""

    def __init__(self, items: pl.Series, rows: Ints, bounds: Ints, size: int) -> None:
        wanted = rows >= 0
        self._items, self._rows = items, rows[wanted]
        self._starts, self._sizes = bounds[:-1][wanted], np.diff(bounds)[wanted]
        self.offsets = offsets_from(np.bincount(self._rows, self._sizes, size).astype(np.int64))
        self.parts = _parts(self._sizes)

    def block(self, part: slice) -> Block:
        positions = spans(self._starts[part], self._sizes[part])
        hashes = ids_at(self._items, positions).hash().to_numpy()
        return Block(self._rows[part], self._sizes[part], positions, hashes)

    def room_for_scores(self) -> Floats:
        return np.empty(self.offsets[-1])


class _Scattered:
    """Each line becomes one word: its row, its position, and as much of its id's hash as fits.

    Sorting the words groups the lines, without moving an id, and the scores then take their place.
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

    def block(self, part: slice) -> Block:
        rows = self._rows[part]
        words = self._words[self.offsets[rows[0]] : self.offsets[rows[-1] + 1]]
        positions = (words >> self._hash_bits) & ((1 << self._position_bits) - 1)
        hashes = words & np.uint64((1 << self._hash_bits) - 1)
        return Block(rows, self._sizes[rows], positions.view(np.int64), hashes)

    def room_for_scores(self) -> Floats:
        return self._words.view(np.float64)


def _parts(sizes: Ints) -> list[slice]:
    reached = offsets_from(sizes)[:-1] // BLOCK_ENTRIES
    cuts = [*np.flatnonzero(np.diff(reached, prepend=-1)).tolist(), len(sizes)]
    return list(map(slice, cuts, cuts[1:]))
