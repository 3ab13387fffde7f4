"""What the user's own code is given and returns. These public types hold ids, not codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from recoeval.model.case import Queries

if TYPE_CHECKING:
    import sqlite3

    import numpy as np
    import polars as pl

    from recoeval.model.provider import Provider


class Event(dict[str, Any]):
    """A row of a history: `item`, `time` in epoch seconds, `rating`, and the log's other columns.

    In a conversation it is a message, with `role` and `content`. `event.item` is `event["item"]`.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a history has no column {name!r}, only {', '.join(self)}")
        return self[name]


class _QuerySlots:
    """Keeps a query's larger fields in slots, so that `vars(query)` can be sent as JSON."""

    __slots__ = ("further", "history", "user_fields", "user_id")


@dataclass(frozen=True)
class Query(_QuerySlots):
    """All that a system is told about one query. What the case lacks is None or empty.

    seed_items   A playlist's seeds, or the distinct items of a user's history, oldest first.
    limit        The longest list allowed.
    constraints  As in YAML: `field` with `min` and `max`, `exclude`, `include`, `match_user`,
                 `min_user` and `max_user`, or `max_per_value`.
    allow_seen   Whether seed items may be returned.
    profiles     A protocol's people and occasion, as JSON data.
    history      The user's rows, oldest first and with repeats, or a conversation's messages.
    user_id      The user or session, as `context.interactions` names it.
    user_fields  The user's row of `case.users`, or the question's `case.fields`, by column. A
                 missing value is None, or no tags.
    further      The case's other columns for systems, by name. Each is an attribute too.
    """

    id: str
    text: str | None = None
    seed_items: tuple[str, ...] = ()
    limit: int | None = None
    constraints: tuple[Mapping[str, Any], ...] = ()
    allow_seen: bool = False
    min_score: float | None = None
    profiles: Mapping[str, Any] | None = None
    audio: Path | None = None
    # A plain default would hide the slot.
    history: Sequence[Event] = field(default_factory=tuple, repr=False, compare=False)
    user_id: str | None = field(default_factory=lambda: None, repr=False, compare=False)
    user_fields: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    further: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    # Hidden from type checkers, which would otherwise accept any misspelt attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in FURTHER_NAMES:
                return self.further.get(name)
            return object.__getattribute__(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle through the constructor, since a frozen class forbids setting the slots."""
        return type(self), tuple(getattr(self, own.name) for own in fields(self))

    def __hash__(self) -> int:
        """Hash by id and text, so that a query with dicts in it works with `functools.cache`."""
        return hash((self.id, self.text))


_FIELD_NAMES = tuple(own.name for own in fields(Query) if own.name != "further")
FURTHER_NAMES = tuple(name for name in Queries.given_names() if name not in _FIELD_NAMES)
QUERY_NAMES = _FIELD_NAMES + FURTHER_NAMES


@dataclass(frozen=True)
class Response:
    """A list, best first, with a score for each item, a text and JSON evidence; or some of them."""

    items: Iterable[Any] = ()
    scores: Iterable[float] | None = None
    text: str | None = None
    evidence: Mapping[str, Any] | None = None


class Interaction(NamedTuple):
    """One row of the training data. `time` is in epoch seconds."""

    user: str
    item: str
    rating: float | None
    time: float | None


class PluginContext(Protocol):
    """What `prepare` is given: copies of the data, and never judgments or test interactions."""

    @property
    def corpus(self) -> Mapping[str, dict[str, Any]]:
        """By id, each item's `id` and fields, and its `title`, `text` and `vector` if any."""

    @property
    def interactions(self) -> Sequence[Interaction]:
        """The training side of the split: each user's distinct items, oldest first."""

    @property
    def rng(self) -> "np.random.Generator":
        """Seeded by the job's seed, and again for each call by its query's id."""

    @property
    def provider(self) -> "Provider":
        """The job's provider, under the job's budget."""

    def rng_for(self, name: str) -> "np.random.Generator":
        """A new generator from the job's seed and a name, for calls that run at the same time."""

    def available_at(self, time: float | None) -> frozenset[str]:
        """The ids of the items that are available at `query.time`. Without such a rule, all."""

    def scan(self) -> "pl.LazyFrame":
        """Every training event, with repeats. Each user's events are oldest first.

        The columns are `user_id` and `item_id` as text, `rating` and `timestamp` in epoch seconds
        where the log has them, and the log's other columns.
        """

    def database(self) -> "sqlite3.Connection":
        """A connection to a temporary SQLite copy of the data. It also serves as its path."""
