"""What users did, in the order in which they did it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.core.corpus import Field
from recoeval.core.ids import Ids
from recoeval.core.prefixes import Prefixes


@dataclass(frozen=True, eq=False)
class Events:
    """Each user's rows, oldest first and with repeats. `rows.values` holds the ratings.

    `times` and the log's further `columns` have an entry for each code. A code beyond the corpus
    points into `extra_ids`.
    """

    rows: Ragged
    times: Floats | None = None
    columns: Mapping[str, Field] = field(default_factory=dict)
    extra_ids: Ids = field(default_factory=Ids)


@dataclass(frozen=True, eq=False)
class Histories:
    """For each query, the first `lengths` events of the user whose row is in `users`.

    Where a user has several queries, one's history holds another's answer. `turns` then ranks the
    queries by the time of the event that each predicts.
    """

    events: Events
    users: Ints
    lengths: Ints
    turns: Ints | None = None

    @classmethod
    def of(cls, events: Events) -> Self:
        return cls(events, np.arange(len(events.rows)), events.rows.lengths)

    @property
    def items(self) -> Prefixes:
        return Prefixes(self.events.rows, self.users, self.lengths)

    def take(self, rows: Ints) -> Self:
        turns = None if self.turns is None else self.turns[rows]
        return replace(self, users=self.users[rows], lengths=self.lengths[rows], turns=turns)

    def batches(self, size: int) -> list[tuple[int, ...]]:
        """Query rows in the order of time. No batch holds two queries of one user."""
        assert self.turns is not None
        batches: list[dict[int, int]] = [{}]
        order = np.argsort(self.turns)
        for row, user in zip(order.tolist(), self.users[order].tolist(), strict=True):
            if len(batches[-1]) == size or user in batches[-1]:
                batches.append({})
            batches[-1][user] = row
        return [tuple(batch.values()) for batch in batches if batch]
