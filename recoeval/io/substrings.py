"""Exact search for a string in many texts."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

_WIDTHS = (16, 8, 4)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 1 << 16
# Reading this many bytes takes as long as one look-up in an index.
_FEW_BYTES = 50_000
# An index takes 8 bytes for each byte of text, and as long to build as this many scans.
_SCANS_PER_INDEX = 50


class Substrings:
    """Exact search in texts, which scans them until an index is the cheaper way.

    An index has one sorted number for each window of bytes: its hash, and its position in the low
    bits. A string can only stand where its rarest window does, and is compared there.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        encoded = [text.encode() for text in texts]
        # UTF-8 never uses this byte, so no match spans two texts.
        self._bytes = b"\xff".join(encoded)
        self._starts = [0, *accumulate(len(text) + 1 for text in encoded)]
        self._low_bits = np.uint64((1 << len(self._bytes).bit_length()) - 1)
        self._scanned = dict.fromkeys(_WIDTHS, 0)
        self._indexes: dict[int, NDArray[np.uint64]] = {}

    def holding(self, string: str, among: Sequence[int] | None = None) -> list[int]:
        """Return the numbers of the texts that contain it, rising or in the order of `among`."""
        wanted, starts = string.encode(), self._starts
        size = starts[-1] if among is None else sum(starts[n + 1] - starts[n] for n in among)
        width = next((width for width in _WIDTHS if width <= len(wanted)), None)
        if width and size > _FEW_BYTES:
            self._scanned[width] += size
            if self._scanned[width] > _SCANS_PER_INDEX * starts[-1]:
                found = self._looked_up(wanted, width)
                return sorted(found) if among is None else [n for n in among if n in found]
        if among is None:
            return self._scanned_for(wanted)
        return [n for n in among if self._bytes.find(wanted, starts[n], starts[n + 1]) >= 0]

    def _scanned_for(self, wanted: bytes) -> list[int]:
        found, start = [], 0
        while (at := self._bytes.find(wanted, start)) >= 0:
            found.append(bisect_right(self._starts, at) - 1)
            start = self._starts[found[-1] + 1]
        return found

    def _looked_up(self, wanted: bytes, width: int) -> set[int]:
        if width not in self._indexes:
            self._indexes[width] = self._index(width)
        index, hashes = self._indexes[width], _window_hashes(wanted, width) & ~self._low_bits
        firsts, ends = index.searchsorted(hashes), index.searchsorted(hashes | self._low_bits)
        rarest = int((ends - firsts).argmin())
        positions = (index[firsts[rarest] : ends[rarest]] & self._low_bits).tolist()
        return {
            bisect_right(self._starts, at) - 1
            for at in positions
            if at >= rarest and self._bytes.startswith(wanted, at - rarest)
        }

    def _index(self, width: int) -> NDArray[np.uint64]:
        index = np.arange(len(self._bytes) - width + 1, dtype=np.uint64)
        for at in range(0, len(index), _BLOCK):
            block = self._bytes[at : at + _BLOCK + width - 1]
            index[at : at + _BLOCK] |= _window_hashes(block, width) & ~self._low_bits
        index.sort()
        return index


def _window_hashes(data: bytes, width: int) -> NDArray[np.uint64]:
    """A hash of each run of `width` bytes."""
    hashes = np.zeros(len(data) - width + 1, np.uint64)
    for offset in range(0, width, 4):
        hashes += np.ndarray(len(hashes), np.uint32, data, offset, strides=(1,))
        hashes *= _MULTIPLIER
    return hashes
