"""The rows of a log as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.ids import Ids


@dataclass(frozen=True, eq=False)
class Log:
    """`users` and `items` are codes into ids in tie order. A missing rating or time is NaN.

    `dropped` counts the rows that the reader left out, by cause, and `observations` are its own.
    """

    origin: str
    user_ids: Ids
    item_ids: Ids
    users: Ints
    items: Ints
    ratings: Floats | None = None
    times: Floats | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    observations: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            ratings=None if self.ratings is None else self.ratings[rows],
            times=None if self.times is None else self.times[rows],
        )

    def recoded(self, user_ids: Ids, item_ids: Ids) -> Self:
        """The same rows under ids that include their own."""
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=self.user_ids.codes_in(user_ids)[self.users],
            items=self.item_ids.codes_in(item_ids)[self.items],
        )

    def pairs(self) -> Ints:
        """One number for each row's user and item, which sorts by user and then by item."""
        return self.users.astype(np.int64) * len(self.item_ids) + self.items

    def order(self) -> Ints:
        """By user, item and time. Of rows that agree in all three, the later line comes first."""
        pairs = self.pairs()
        order = np.argsort(pairs)
        is_repeat = np.diff(pairs[order], prepend=-1, append=-1) == 0
        repeated = np.flatnonzero(is_repeat[1:] | is_repeat[:-1])
        rows = order[repeated]
        clock = () if self.times is None else (self.times[rows],)
        order[repeated] = rows[np.lexsort((-rows, *clock, pairs[rows]))]
        return order

    @cached_property
    def opens_pair(self) -> Mask:
        """In an ordered log, which rows are the first of their user and item."""
        return np.diff(self.pairs(), prepend=-1) > 0

    def merged(self) -> Self:
        """An ordered log with one row for each pair: its first time and its highest rating."""
        if self.opens_pair.all():
            return self
        firsts = np.flatnonzero(self.opens_pair)
        ratings = None if self.ratings is None else np.fmax.reduceat(self.ratings, firsts)
        return replace(self.take(firsts), ratings=ratings)
