"""How built-in systems obey a request's constraints. Measures check them with code of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recoeval.model.arrays import Ints, Mask, Ragged, spans
from recoeval.model.case import (
    Exclusion,
    GroupCap,
    Inclusion,
    Queries,
    Range,
    Request,
    UserMatch,
    UserRange,
)
from recoeval.model.corpus import Corpus, Field, Labels, Numbers, Periods, Tags, as_number, as_tags

_NO_VALUE = -1
_LARGEST_STEP = 4096


def allowed_items(corpus: Corpus, request: Request) -> Mask:
    """Mark the items that meet the rules for everyone. The caller handles seeds, caps and users."""
    allowed = np.ones(len(corpus), bool)
    for rule in request.constraints:
        if isinstance(rule, Range):
            allowed &= _within(corpus.column(rule.field), rule)
        elif isinstance(rule, Exclusion):
            allowed &= ~_matching(corpus.column(rule.field), rule.exclude)
        elif isinstance(rule, Inclusion):
            allowed &= _matching(corpus.column(rule.field), rule.include)
    return allowed


# Marks those of some items that suit an audience, given what the audience has for one rule.
_Test = Callable[[Any, Ints], Mask]


@dataclass(frozen=True, eq=False)
class Audiences:
    """Queries grouped by what the rules read of them: their users' values, and their times.

    `numbers` has each query's audience, and `wanted` what each audience has for each of `tests`.
    """

    numbers: Ints
    tests: Sequence[_Test]
    wanted: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, corpus: Corpus, request: Request, queries: Queries) -> "Audiences | None":
        """Group the queries, or return None where the rules are the same for everyone."""
        if not (rules := list(_rules_by_query(corpus, request, queries))):
            return None
        tests, values = zip(*rules, strict=True)
        met: dict[tuple[Any, ...], int] = {}
        numbers = [met.setdefault(own, len(met)) for own in zip(*values, strict=True)]
        return cls(np.array(numbers), tests, list(met))

    def allowed(self, number: int, items: Ints) -> Mask:
        pairs = zip(self.tests, self.wanted[number], strict=True)
        met: Mask = np.all([test(wanted, items) for test, wanted in pairs], axis=0)
        return met

    def members(self) -> Iterator[tuple[int, Ints]]:
        """Each audience's number and query rows."""
        rows = Ragged.from_pairs(len(self.wanted), self.numbers, np.arange(len(self.numbers)))
        return ((number, rows.row(number)) for number in range(len(rows)))

    def allow(self, lists: Ragged) -> Mask:
        """Mark the entries of `lists` that suit their users. All must be in the corpus."""
        allowed = np.zeros(len(lists.codes), bool)
        for number, rows in self.members():
            at = spans(lists.offsets[rows], lists.lengths[rows])
            allowed[at] = self.allowed(number, lists.codes[at])
        return allowed


def _rules_by_query(
    corpus: Corpus, request: Request, queries: Queries
) -> Iterator[tuple[_Test, Iterable[Any]]]:
    """Yield a test for each rule that differs among queries, and each query's value for it."""
    for rule in request.constraints:
        if isinstance(rule, UserMatch):
            users = as_tags(queries.user_fields[rule.match_user])
            values = map(tuple, users.rows.split(users.names.take(users.rows.codes)))
            yield partial(_has_one_of, corpus.column(rule.field)), values
        elif isinstance(rule, UserRange):
            # A user without a value gets a bound that no item meets.
            ends = (rule.min_user, -np.inf), (rule.max_user, np.inf)
            low, high = (_bounds(queries, name, none) for name, none in ends)
            yield partial(_is_between, corpus.column(rule.field)), zip(low, high, strict=True)
    if (periods := corpus.available) is not None:
        assert queries.times is not None
        # The same items are available from one change to the next.
        changes = np.unique([-np.inf, *periods.starts, *periods.stops])
        since = changes[np.searchsorted(changes, queries.times, side="right") - 1]
        yield partial(_is_available, periods), since.tolist()


def _bounds(queries: Queries, name: str | None, unbounded: float) -> list[float]:
    if name is None:
        return [unbounded] * len(queries)
    column = queries.user_fields[name]
    assert isinstance(column, Numbers)
    bounds: list[float] = np.where(np.isnan(column.values), -unbounded, column.values).tolist()
    return bounds


def _has_one_of(column: Field, values: Iterable[str], items: Ints) -> Mask:
    return _matching(column.take(items), values)


def _is_between(column: Field, bounds: tuple[float, float], items: Ints) -> Mask:
    return _within(column.take(items), Range("", *bounds))


def _is_available(periods: Periods, time: float, items: Ints) -> Mask:
    return periods.take(items).include(time)


class GroupCaps:
    """Greedy selection under all of a request's caps. It is false where there are none."""

    def __init__(self, corpus: Corpus, request: Request) -> None:
        self._caps = [
            (_groups(corpus.column(rule.field)), rule.max_per_value)
            for rule in request.constraints
            if isinstance(rule, GroupCap)
        ]

    def __bool__(self) -> bool:
        return bool(self._caps)

    def select(self, ranked: Ints, limit: int | None) -> Ints:
        """The positions in `ranked` (corpus codes, best first) that are taken, up to `limit`."""
        limit = len(ranked) if limit is None else min(limit, len(ranked))
        if not self._caps:
            return np.arange(limit)
        taken: list[int] = []
        counts: list[dict[int, int]] = [{} for _ in self._caps]
        start, step = 0, 2 * limit
        while start < len(ranked) and len(taken) < limit:
            items = ranked[start : start + step]
            offered: Iterable[tuple[int, int]] = enumerate(items.tolist(), start)
            if start:
                (fitting,) = self.has_room(ranked[taken], items).nonzero()
                offered = zip((fitting + start).tolist(), items[fitting].tolist(), strict=True)
            for position, item in offered:
                if self._admit(item, counts):
                    taken.append(position)
                    if len(taken) == limit:
                        break
            start, step = start + step, max(step, min(4 * step, _LARGEST_STEP))
        return np.array(taken, np.int64)

    def has_room(self, taken: Ints, items: Ints) -> Mask:
        """Which of `items` could each join a list that holds `taken`."""
        room = np.ones(len(items), bool)
        for groups, most in self._caps:
            if most == 0:
                return np.zeros(len(items), bool)
            used, counts = np.unique(groups.take(taken).codes, return_counts=True)
            theirs = groups.take(items)
            room &= theirs.where(np.isin(theirs.codes, used[counts >= most])).lengths == 0
        return room

    def _admit(self, item: int, counts: list[dict[int, int]]) -> bool:
        joined = []
        for (groups, most), count in zip(self._caps, counts, strict=True):
            for group in groups.row(item).tolist():
                if count.get(group, 0) >= most:
                    return False
                joined.append((count, group))
        for count, group in joined:
            count[group] = count.get(group, 0) + 1
        return True


def passed_over(ranked: Ints, taken: Ints) -> Ints:
    """Return the items that were skipped before the last of the positions `taken`."""
    if not len(taken) or taken[-1] == len(taken) - 1:
        return ranked[:0]
    is_passed = np.ones(taken[-1], bool)
    is_passed[taken[:-1]] = False
    passed: Ints = ranked[: taken[-1]][is_passed]
    return passed


def _within(column: Field, rule: Range) -> Mask:
    assert isinstance(column, Numbers)
    low = -np.inf if rule.min is None else rule.min
    high = np.inf if rule.max is None else rule.max
    return (column.values >= low) & (column.values <= high)


def _matching(column: Field, values: Iterable[str]) -> Mask:
    if isinstance(column, Numbers):
        return np.isin(column.values, list(map(as_number, values)))
    folded = {value.casefold() for value in values}
    # The last entry answers for code -1.
    is_named = np.array([*(name.casefold() in folded for name in column.names), False])
    if isinstance(column, Labels):
        return is_named[column.codes]
    return column.rows.where(is_named[column.rows.codes]).lengths > 0


def _groups(column: Field) -> Ragged:
    """The groups that each item counts towards: at least one."""
    if isinstance(column, Tags):
        untagged = np.flatnonzero(column.rows.lengths == 0)
        codes = np.insert(column.rows.codes, column.rows.offsets[untagged], _NO_VALUE)
        return Ragged(np.append(0, np.maximum(column.rows.lengths, 1).cumsum()), codes)
    if isinstance(column, Numbers):
        codes = np.unique(column.values, return_inverse=True, equal_nan=True)[1]
    else:
        codes = column.codes
    return Ragged(np.arange(len(codes) + 1), codes)
