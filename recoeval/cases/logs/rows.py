"""The rows of a log as columns, and warnings about users that may not be one person."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask, offsets_from, oldest_first, stable_order
from recoeval.model.corpus import Field
from recoeval.model.ids import Ids

if TYPE_CHECKING:
    import polars as pl

    from recoeval.cases.logs.further import Further
    from recoeval.io.tables.table import Table


logger = logging.getLogger(__name__)

# In these spellings alone, because Na and Nan are also names.
MARKERS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "n.a.", "NaN", "nan", "NAN", "NaT", "\\N"),
    *("null", "NULL", "Null", "(null)", "<null>", "None", "none", "NONE", "nil", "undefined"),
    *("(not set)", "-", "?"),
)
# A user is outsized with this share of the rows, and this many times those of the median user.
_OUTSIZED_SHARE, _OUTSIZED_TIMES, _LEAST_ROWS = 0.05, 10, 10
_COLUMNS = ("users", "items", "ratings", "times", "targets", "unclicked", "positions")


@dataclass(frozen=True, eq=False)
class Log:
    """An interaction log, as one array for each column.

    `users` and `items` are codes into ids in tie order. A missing rating or time is NaN. `dropped`
    counts the rows that the reader left out, by cause, and `observations` are the reader's.
    `targets` marks the rows of the types in `case.events`. `further` has the other columns of all
    rows that were read, and `positions` has each row's place in it. Where the users are sessions,
    `people` maps each session to its user. `last` is the time that `-7d` counts from. In a log
    of impressions, `unclicked` marks the rows without a click. Rows before `first` are a history
    without times, and a cutoff's share does not count them. `is_ordered` says that the rows are
    known to be in `order`.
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
    targets: Mask | None = None
    further: "Further | None" = None
    positions: Ints | None = None
    people: Mapping[str, str] = field(default_factory=dict)
    last: float | None = None
    unclicked: Mask | None = None
    first: float = -np.inf
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.users)

    @property
    def lines(self) -> Ints:
        """Each row's position among those that were read."""
        return np.arange(len(self), dtype=np.int32) if self.positions is None else self.positions

    def take(self, rows: Ints | Mask) -> Self:
        is_mask = rows.dtype == bool
        at = np.flatnonzero(rows) if is_mask else rows
        columns = {name: getattr(self, name) for name in _COLUMNS}
        columns["positions"] = self.lines
        taken = {name: own.take(at) for name, own in columns.items() if own is not None}
        return replace(self, **taken, is_ordered=self.is_ordered and is_mask)

    def ordered(self) -> Self:
        return self if self.is_ordered else replace(self.take(self.order()), is_ordered=True)

    def of_users(self, is_kept: Mask) -> Self:
        """Keep the rows and the ids of the marked users."""
        log, codes = self.take(is_kept.take(self.users)), np.cumsum(is_kept, dtype=np.int32) - 1
        ids = Ids(self.user_ids.take(np.flatnonzero(is_kept)))
        return replace(log, user_ids=ids, users=codes[log.users])

    def by_user_and_time(self) -> Ints:
        """Return the order by user and time. Without times, and on ties, it is the file's."""
        by_line = stable_order(self.lines)
        times = None if self.times is None else self.times.take(by_line)
        return by_line.take(oldest_first(self.users.take(by_line), times))

    def oldest_first(self) -> Self:
        return self.take(self.by_user_and_time())

    def further_columns(self) -> Mapping[str, Field]:
        if self.further is None:
            return {}
        from recoeval.cases.logs.further import FurtherColumns

        return FurtherColumns(self.further, self.lines)

    def frame(self) -> "pl.DataFrame":
        """Return the users, items, ratings and times, under the names that users are given."""
        import polars as pl

        from recoeval.cases.logs.further import number_column
        from recoeval.io.tables.cells import series_of

        numbers = {"rating": self.ratings, "timestamp": self.times}
        return pl.DataFrame(
            {
                "user_id": series_of(self.user_ids).gather(self.users),
                "item_id": series_of(self.item_ids).gather(self.items),
                **{name: number_column(own) for name, own in numbers.items() if own is not None},
            }
        )

    def scan(self) -> "pl.LazyFrame":
        """Return `frame` with the further columns."""
        from recoeval.cases.logs.further import with_further_columns

        if self.further is None:
            return self.frame().lazy()
        return with_further_columns(self.frame(), self.further.take(self.lines)).lazy()

    def followed_by(self, other: Self, *, is_another_file: bool) -> Self:
        """Append a log that has the same ids. Times are kept only if this log has them."""

        def joined(first: Floats | None, second: Floats | None) -> Floats:
            parts = (first, len(self)), (second, len(other))
            return np.concatenate([np.full(n, np.nan) if own is None else own for own, n in parts])

        further, shift = self.further, 0
        if is_another_file:
            from recoeval.cases.logs.further import stacked

            first, second = (cast("Table | None", log.further) for log in (self, other))
            shift = self._rows_read(first)
            further = stacked(first, second, (shift, other._rows_read(second)))
        targets = [own for own in (self.targets, other.targets) if own is not None]
        is_rated = self.ratings is not None or other.ratings is not None
        return replace(
            self,
            users=np.concatenate([self.users, other.users]),
            items=np.concatenate([self.items, other.items]),
            ratings=joined(self.ratings, other.ratings) if is_rated else None,
            times=None if self.times is None else joined(self.times, other.times),
            targets=np.concatenate(targets) if targets else None,
            unclicked=None,
            is_ordered=False,
            further=further,
            positions=np.concatenate([self.lines, other.lines + shift]),
        )

    def _rows_read(self, further: "Table | None") -> int:
        return int(self.lines.max(initial=0)) + 1 if further is None else len(further)

    def recoded(self, user_ids: Ids, item_ids: Ids) -> Self:
        """Return the same rows under other ids, which must include those of every row."""
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=self.user_ids.codes_in(user_ids)[self.users],
            items=self.item_ids.codes_in(item_ids)[self.items],
        )

    def item_counts(self) -> Ints:
        return np.bincount(self.items, minlength=len(self.item_ids))

    def pairs(self) -> Ints:
        """Return one number for each row's user and item, which sorts by user and then item."""
        return self.users.astype(np.int64) * len(self.item_ids) + self.items

    def order(self) -> Ints:
        """Return the order by user, item and time. On a tie, the later line comes first."""
        pairs = self.pairs()
        order = stable_order(pairs)
        is_repeat, ordered = np.zeros(len(self) + 1, bool), pairs.take(order)
        is_repeat[1:-1] = ordered[1:] == ordered[:-1]
        repeated = np.flatnonzero(is_repeat[1:] | is_repeat[:-1])
        rows = order[repeated]
        rows = rows[stable_order(self.lines[rows])[::-1]]
        times = None if self.times is None else self.times[rows]
        order[repeated] = rows[oldest_first(pairs[rows], times)]
        return order

    @cached_property
    def opens_pair(self) -> Mask:
        """In an ordered log, which rows are the first of their user and item."""
        opens = np.ones(len(self), bool)
        opens[1:] = (self.items[1:] != self.items[:-1]) | (self.users[1:] != self.users[:-1])
        return opens

    def merged(self) -> Self:
        """Reduce an ordered log to one row a pair, with its first time and highest rating."""
        if self.opens_pair.all():
            return self
        firsts = np.flatnonzero(self.opens_pair)
        ratings = None if self.ratings is None else np.fmax.reduceat(self.ratings, firsts)
        return replace(self.take(self.opens_pair), ratings=ratings)


def joined(logs: Sequence[Log]) -> Log:
    """Join logs that have the same items, and users that follow each other in tie order."""
    starts = offsets_from([len(log.user_ids) for log in logs]).tolist()
    logs = [replace(log, users=log.users + at) for log, at in zip(logs, starts, strict=False)]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(log, name) for log in logs])
        for name in _COLUMNS
        if getattr(logs[0], name) is not None
    }
    return replace(logs[0], user_ids=Ids(user for log in logs for user in log.user_ids), **columns)


def busy_marker(users: Ints, ids: Ids) -> str | None:
    """Find a missing-value marker that has too many rows to be one person's name.

    Such a marker is the busiest user, or has over twice the rows of the median user.
    """
    if frozenset(MARKERS).isdisjoint(ids.tolist()):
        return None
    counts, marked = np.bincount(users, minlength=len(ids)), ids.find(MARKERS)
    marked = marked[marked >= 0]
    busiest, others = int(marked[counts[marked].argmax()]), np.delete(counts, marked)
    usual = min(others.max(), 2 * np.median(others)) if len(others) else 0
    return ids[busiest] if counts[busiest] > usual else None


class UserSizes(NamedTuple):
    """How many users have each number of rows, and the id of the busiest."""

    users: Mapping[int, int]
    busiest: str

    @classmethod
    def of(cls, users: Ints, ids: Ids) -> Self:
        counts = np.bincount(users)
        sizes, tally = np.unique(counts[counts > 0], return_counts=True)
        busiest = ids[int(counts.argmax())] if len(users) else ""
        return cls(dict(zip(sizes.tolist(), tally.tolist(), strict=True)), busiest)


def outsized_notes(
    parts: Iterable[UserSizes], origin: str, rows: str, share: float = _OUTSIZED_SHARE
) -> list[str]:
    """Warn of a user who has at least `share` of the rows, and far more than the others."""
    parts = list(parts)
    users = sum((Counter(part.users) for part in parts), Counter[int]())
    sizes, others = sorted(users), users.total() - 1
    largest, total = sizes[-1], sum(size * users[size] for size in sizes)
    if not others or largest < max(_LEAST_ROWS, share * total):
        return []
    median = sizes[np.searchsorted(np.cumsum([users[s] for s in sizes]), others // 2, "right")]
    has_most = others > 2 and largest * 2 > total
    if not has_most and largest < _OUTSIZED_TIMES * median:
        return []
    note = (
        f"One user has {largest:,} of the {total:,} {rows} "
        f"({largest / total:.0%}), and may stand for anonymous visitors or a robot."
    )
    busiest = next(part.busiest for part in parts if largest in part.users)
    logger.warning("%s: %s The user is %r.", origin, note, busiest)
    return [note]
