"""Rows that are the beginnings of other rows, as each step of a history is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged, offsets_from, spans


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Row `i` is the first `lengths[i]` codes of row `sources[i]` of `whole`.

    A history of n events has n prefixes, and copies of them would take n squared entries.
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
        """`keep` has an entry for each code of `whole`."""
        before, starts = offsets_from(keep.view(np.uint8)), self.starts
        lengths = before[starts + self.lengths] - before[starts]
        return replace(self, whole=self.whole.where(keep), lengths=lengths)

    def recoded(self, codes: Ints) -> Self:
        """With `codes[code]` in place of each code, and without those that become -1."""
        whole = Ragged(self.whole.offsets, codes[self.whole.codes])
        recoded = replace(self, whole=whole)
        return recoded if (known := whole.codes >= 0).all() else recoded.where(known)

    def locate(self, rows: Ints, codes: Ints) -> Ints:
        """The first position in `whole` of each (row, code) pair, or -1 where the row lacks it."""
        found = self.whole.locate(self.sources[rows], codes)
        return np.where(found < (self.starts + self.lengths)[rows], found, -1)


def as_prefixes(rows: Ragged | Prefixes) -> Prefixes:
    return rows if isinstance(rows, Prefixes) else Prefixes.of(rows)
