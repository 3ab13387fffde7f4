"""A case's columns as the plain objects that the user's own code sees. Each is a fresh copy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from recoeval.model.arrays import Floats, Ints
from recoeval.model.case import Queries, Request
from recoeval.model.columns import FILES, Items
from recoeval.model.corpus import Corpus, Events
from recoeval.model.ids import Ids, decode
from recoeval.model.plugin import FURTHER_NAMES, Event, Query


def query_at(row: int, queries: Queries, item_ids: Ids, request: Request) -> Query:
    given = queries.given(row, Items(item_ids))
    further = {name: given.pop(name) for name in FURTHER_NAMES if name in given}
    seed_items, user_id = list[str](), None
    if queries.conversation is not None:
        given["history"] = list(map(Event, queries.messages_before(row)))
    if queries.history is not None:
        events, span = queries.history.events, queries.history.items.span(row)
        given["history"] = UserHistory(events, span, item_ids)
        seed_items = decode(events.rows.codes[span], item_ids, events.extra_ids)
        user_id = queries.ids[row] if queries.users is None else queries.users[row]
    elif queries.seed_items is not None:
        seed_items = item_ids.take(queries.seed_items.row(row))
    return Query(
        seed_items=tuple(dict.fromkeys(seed_items)),
        limit=request.limit,
        constraints=tuple(dict(vars(rule)) for rule in request.constraints),
        allow_seen=request.allow_seen,
        min_score=request.min_score,
        user_id=user_id,
        further=further,
        **given,
    )


def with_absolute_paths(queries: Queries) -> Queries:
    """Make the queries' paths absolute, because the user's code may run in another folder."""
    paths: dict[str, Any] = {
        name: [path and path.absolute() for path in getattr(queries, name)]
        for name, column in queries.filled().items()
        if column.type is FILES
    }
    return replace(queries, **paths)


def items_by_id(corpus: Corpus | None) -> dict[str, dict[str, Any]]:
    if corpus is None:
        return {}
    columns: dict[str, Any] = {"id": corpus.ids.tolist()}
    if corpus.titles is not None:
        columns["title"] = corpus.titles
    if corpus.texts is not None:
        columns["text"] = corpus.texts
    if corpus.vectors is not None:
        columns["vector"] = corpus.vectors.copy()
    for name, field in corpus.fields.items():
        columns.setdefault(name, map(field.value_of, range(len(corpus))))
    rows = zip(*columns.values(), strict=True)
    return {row[0]: dict(zip(columns, row, strict=True)) for row in rows}


def numbers_at(values: Floats | None, positions: Ints) -> list[float | None]:
    if values is None:
        return [None] * len(positions)
    return [None if value != value else value for value in values[positions].tolist()]


class UserHistory(Sequence[Event]):
    """The value of `query.history`, which compares, copies and pickles as a tuple of its rows.

    Rows are made as they are read, so a system that ignores them pays nothing.
    """

    def __init__(self, events: Events, span: slice, item_ids: Ids) -> None:
        self._events, self._item_ids = events, item_ids
        self._positions = range(span.start, span.stop)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, at: int) -> Event: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[Event, ...]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if not isinstance(at, slice):
            return self._rows(np.array([self._positions[at]]))[0]
        part = self._positions[at]
        return self._rows(np.arange(part.start, part.stop, part.step))

    def __iter__(self) -> Iterator[Event]:
        return iter(self[:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == tuple(other)

    def __hash__(self) -> int:
        return len(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self[:],)

    def __repr__(self) -> str:
        return repr(self[:])

    def _rows(self, positions: Ints) -> tuple[Event, ...]:
        events = self._events
        columns: dict[str, Any] = {
            "item": decode(events.rows.codes[positions], self._item_ids, events.extra_ids),
            "time": numbers_at(events.times, positions),
            "rating": numbers_at(events.rows.values, positions),
        }
        for name, column in events.columns.items():
            columns.setdefault(name, map(column.value_of, positions.tolist()))
        rows = zip(*columns.values(), strict=True)
        return tuple(Event(zip(columns, row, strict=True)) for row in rows)
