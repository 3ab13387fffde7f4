"""`query.history`. Rows are made as they are read, so a system that ignores them pays nothing."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.events import Events
from recoeval.core.ids import Ids, decode
from recoeval.core.plugin import Event


def numbers_at(values: Floats | None, positions: Ints) -> list[float | None]:
    if values is None:
        return [None] * len(positions)
    return [None if value != value else value for value in values[positions].tolist()]


class History(Sequence[Event]):
    """It compares, copies and pickles as a tuple of its rows."""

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
