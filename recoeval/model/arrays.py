"""Array types, the ragged arrays that hold runs, seeds, tags and judgments, and stable sorts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of codes: row `i` is `codes[offsets[i]:offsets[i + 1]]`.

    `values`, where present, holds one number for each code: a score, a grade or a rating.
    """

    offsets: Ints
    codes: Ints
    values: Floats | None = None

    @classmethod
    def from_rows(
        cls,
        rows: Sequence[Sequence[int] | Ints],
        values: Iterable[Sequence[float] | Floats] | None = None,
    ) -> Self:
        codes = np.concatenate([np.empty(0, np.int32), *(np.asarray(r, np.int32) for r in rows)])
        flat = None
        if values is not None:
            flat = np.concatenate([np.empty(0), *(np.asarray(v, np.float64) for v in values)])
        return cls(offsets_from([len(row) for row in rows]), codes, flat)

    @classmethod
    def from_pairs(cls, size: int, rows: Ints, codes: Ints, values: Floats | None = None) -> Self:
        """Group (row, code) pairs into `size` rows, with codes ascending in each."""
        width = int(codes.max()) + 1 if len(codes) else 1
        order = stable_order(rows.astype(np.int64) * width + codes)
        return cls(
            offsets_from(np.bincount(rows, minlength=size)),
            codes[order].astype(np.int32),
            None if values is None else values[order],
        )

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.zeros(size + 1, np.int64), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def span(self, row: int) -> slice:
        return slice(self.offsets.item(row), self.offsets.item(row + 1))

    def row(self, row: int) -> Ints:
        return self.codes[self.span(row)]

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> Ints:
        """The row of each code."""
        return np.arange(len(self), dtype=np.int32).repeat(self.lengths)

    def owners_of(self, positions: Ints) -> Ints:
        return np.searchsorted(self.offsets, positions, side="right") - 1

    def take(self, rows: Ints) -> Self:
        lengths = self.lengths[rows]
        return self._gather(spans(self.offsets[rows], lengths), lengths)

    def block(self, start: int, stop: int) -> Self:
        """Rows `start` to `stop`, without a copy."""
        offsets = self.offsets[start : stop + 1]
        span = slice(int(offsets[0]), int(offsets[-1]))
        values = None if self.values is None else self.values[span]
        return type(self)(offsets - offsets[0], self.codes[span], values)

    def head(self, limit: int | None) -> Self:
        """Each row cut to its first `limit` codes."""
        if limit is None or not len(self) or self.lengths.max() <= limit:
            return self
        lengths = np.minimum(self.lengths, limit)
        return self._gather(spans(self.offsets[:-1], lengths), lengths)

    def where(self, keep: Mask) -> Self:
        positions = np.flatnonzero(keep)
        return self._gather(positions, self._count_by_row(positions))

    def locate(self, rows: Ints, codes: Ints) -> Ints:
        """The first position of each (row, code) pair, or -1 where the row lacks the code."""
        if not len(self.codes) or not len(codes):
            return np.full(len(codes), -1, np.int64)
        width = max(int(self.codes.max()), int(codes.max())) + 1
        # Only entries with a wanted code are sorted: a run is far larger than its judgments.
        is_wanted = np.zeros(width + 1, bool)
        is_wanted[codes] = True
        (positions,) = is_wanted.take(self.codes).nonzero()
        if not len(positions):
            return np.full(len(codes), -1, np.int64)
        owners = np.arange(len(self)).repeat(self._count_by_row(positions))
        keys = owners * width + self.codes[positions]
        order = stable_order(keys)
        keys = keys[order]
        wanted = rows.astype(np.int64) * width + codes
        found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        return np.where((keys[found] == wanted) & (codes >= 0), positions[order[found]], -1)

    def split(self, flat: list[Any]) -> list[list[Any]]:
        """Cut a list with one entry for each code into these rows."""
        bounds = self.offsets.tolist()
        return [flat[start:stop] for start, stop in pairwise(bounds)]

    def _count_by_row(self, positions: Ints) -> Ints:
        bounds = positions.searchsorted(self.offsets)
        return bounds[1:] - bounds[:-1]

    def _gather(self, positions: Ints, lengths: Ints) -> Self:
        values = None if self.values is None else self.values.take(positions)
        return type(self)(offsets_from(lengths), self.codes.take(positions), values)


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Rows that are the beginnings of other rows, as each step of a history is.

    Row `i` is the first `lengths[i]` codes of row `sources[i]` of `whole`. A history of n events
    has n prefixes, and copies of them would take n squared entries.
    """

    whole: Ragged
    sources: Ints
    lengths: Ints

    @classmethod
    def of(cls, rows: Ragged) -> Self:
        return cls(rows, np.arange(len(rows)), rows.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> Ints:
        return self.whole.offsets[self.sources]

    def span(self, row: int) -> slice:
        start = int(self.whole.offsets[self.sources[row]])
        return slice(start, start + int(self.lengths[row]))

    def row(self, row: int) -> Ints:
        return self.whole.codes[self.span(row)]

    def take(self, rows: Ints) -> Self:
        return replace(self, sources=self.sources[rows], lengths=self.lengths[rows])

    def head(self, limit: int | None) -> Ragged:
        """A copy of each row's first `limit` codes."""
        lengths = self.lengths if limit is None else np.minimum(self.lengths, limit)
        return Ragged(offsets_from(lengths), self.whole.codes[spans(self.starts, lengths)])

    def tail(self, limit: int) -> Ragged:
        """A copy of each row's last `limit` codes."""
        lengths = np.minimum(self.lengths, limit)
        positions = spans(self.starts + self.lengths - lengths, lengths)
        return Ragged(offsets_from(lengths), self.whole.codes[positions])

    def where(self, keep: Mask) -> Self:
        """Filter the codes by a mask that has an entry for each code of `whole`."""
        before, starts = offsets_from(keep.view(np.uint8)), self.starts
        lengths = before[starts + self.lengths] - before[starts]
        return replace(self, whole=self.whole.where(keep), lengths=lengths)

    def recoded(self, codes: Ints) -> Self:
        """Replace each code with `codes[code]`, and drop those that become -1."""
        whole = Ragged(self.whole.offsets, codes[self.whole.codes])
        recoded = replace(self, whole=whole)
        return recoded if (known := whole.codes >= 0).all() else recoded.where(known)

    def locate(self, rows: Ints, codes: Ints) -> Ints:
        """The first position in `whole` of each (row, code) pair, or -1 where the row lacks it."""
        found = self.whole.locate(self.sources[rows], codes)
        return np.where(found < (self.starts + self.lengths)[rows], found, -1)


def as_prefixes(rows: Ragged | Prefixes) -> Prefixes:
    return rows if isinstance(rows, Prefixes) else Prefixes.of(rows)


def offsets_from(lengths: Ints | Sequence[int]) -> Ints:
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.asarray(lengths).cumsum(out=offsets[1:])
    return offsets


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `range(start, start + length)` for each pair."""
    offsets = offsets_from(lengths)
    positions: Ints = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return positions


def stable_order(values: Ints | Floats) -> Ints:
    """A stable argsort. Whole numbers are packed with their positions, which sorts far faster."""
    size = len(values)
    if (values[1:] >= values[:-1]).all():
        return np.arange(size)
    lowest, bits = values.min(), size.bit_length()
    fits = float(values.max()) - float(lowest) < 2.0 ** min(53, 62 - bits)
    if not fits or (values.dtype.kind == "f" and (values != np.floor(values)).any()):
        return np.argsort(values, kind="stable")
    packed: Ints = (values - lowest).astype(np.int64, copy=False)
    packed <<= bits
    positions: Ints = np.arange(size, dtype=np.int32) if bits < 32 else np.arange(size)
    packed |= positions
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def oldest_first(users: Ints, times: Floats | None) -> Ints:
    """Return the positions sorted by user and then by time.

    Ties keep their order, and a row without a time comes last.
    """
    if times is None or (times[1:] >= times[:-1]).all():
        return stable_order(users)
    by_time = stable_order(times)
    return by_time.take(stable_order(users.take(by_time)))


def first_positions(users: Ints, items: Ints) -> Ints:
    """Return the first position of each (user, item) pair, sorted by user and then item."""
    pairs = users.astype(np.int64) * (int(items.max(initial=0)) + 1) + items
    order = stable_order(pairs)
    return order[np.diff(pairs[order], prepend=-1) > 0]


def is_first(users: Ints, items: Ints) -> Mask:
    firsts = np.zeros(len(users), bool)
    firsts[first_positions(users, items)] = True
    return firsts
