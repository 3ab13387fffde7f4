"""The context that a plugin's `prepare` is given: corpus, log, random streams and SQLite copy."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakSet

import numpy as np
import orjson

from recoeval.hosting.plain_objects import items_by_id, numbers_at
from recoeval.model.arrays import Ints
from recoeval.model.context import random_stream
from recoeval.model.corpus import Corpus, Interactions, Numbers, Tags
from recoeval.model.ids import Ids
from recoeval.model.plugin import Interaction
from recoeval.model.provider import Provider

if TYPE_CHECKING:
    import polars as pl

_BLOCK = 1 << 16

_TABLES = """
pragma journal_mode = off;
pragma synchronous = off;
create table item_tags (item_id text, field text, tag text);
create table interactions (user_id text, item_id text, rating real, time real);
"""
_INDEXES = """
create index item_tags_by_tag on item_tags (field, tag);
create index item_tags_by_item on item_tags (item_id);
create index interactions_by_user on interactions (user_id);
create index interactions_by_item on interactions (item_id);
"""


class JobContext:
    """The implementation of `PluginContext`. It keeps no reference to the job's context or memo."""

    def __init__(
        self,
        role: str,
        corpus: Corpus | None,
        log: Interactions | None,
        seed: int,
        provider: Provider,
        folder: Path,
        write_events: Callable[[], Path],
    ) -> None:
        self._write_events = write_events
        self._corpus, self._seed, self._role = corpus, seed, role
        self._items: dict[str, dict[str, Any]] | None = None
        self._rng: np.random.Generator | None = None
        self._query_id: str | None = None
        self.gave_a_generator = False
        self.provider = provider
        self.interactions: Sequence[Interaction] = ()
        if log is not None and corpus is not None:
            self.interactions = InteractionRows(log, corpus.ids)
        self._database = _Database(corpus, self.interactions, folder)

    @property
    def corpus(self) -> dict[str, dict[str, Any]]:
        if self._items is None:
            self._items = items_by_id(self._corpus)
        return self._items

    @property
    def rng(self) -> np.random.Generator:
        self.gave_a_generator = True
        if self._rng is None:
            self._rng = self._stream_of_this_call()
        return self._rng

    def rng_for(self, name: str) -> np.random.Generator:
        self.gave_a_generator = True
        return random_stream(self._seed, f"own {self._role}/{name}")

    def available_at(self, time: float | None) -> frozenset[str]:
        if (corpus := self._corpus) is None or corpus.available is None or time is None:
            return frozenset(self.corpus)
        return frozenset(corpus.ids.take(np.flatnonzero(corpus.available.include(time))))

    def scan(self) -> "pl.LazyFrame":
        import polars as pl

        return pl.scan_parquet(self._write_events(), glob=False, hive_partitioning=False)

    def database(self) -> "sqlite3.Connection":
        return self._database.connect()

    def close(self) -> None:
        self._database.interrupt()

    def begin_call(self, query_id: str) -> None:
        """Reseed `rng` for a query, so that its draws do not depend on earlier queries."""
        self._query_id = query_id
        if self._rng is not None:
            self._rng.bit_generator.state = self._stream_of_this_call().bit_generator.state

    def _stream_of_this_call(self) -> np.random.Generator:
        if self._query_id is None:
            return random_stream(self._seed, f"own {self._role}")
        return self.rng_for(self._query_id)


class InteractionRows(Sequence[Interaction]):
    """The log's rows, oldest first. They are made on demand, as all may not fit in memory."""

    def __init__(self, log: Interactions, item_ids: Ids) -> None:
        self._log, self._item_ids = log, item_ids

    def __len__(self) -> int:
        return len(self._log.histories.codes)

    @overload
    def __getitem__(self, at: int) -> Interaction: ...
    @overload
    def __getitem__(self, at: slice) -> list[Interaction]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return list(self._rows(np.arange(*at.indices(len(self)))))
        return next(self._rows(np.array([range(len(self))[at]])))

    def __iter__(self) -> Iterator[Interaction]:
        for start in range(0, len(self), _BLOCK):
            yield from self[start : start + _BLOCK]

    def _rows(self, at: Ints) -> Iterator[Interaction]:
        at = self._order[at]
        histories = self._log.histories
        users = self._log.users.take(histories.owners_of(at))
        items = self._item_ids.take(histories.codes[at])
        ratings, times = numbers_at(histories.values, at), numbers_at(self._log.times, at)
        return map(Interaction, users, items, ratings, times)

    @cached_property
    def _order(self) -> Ints:
        return self._log.oldest_first()


class Connection(sqlite3.Connection):
    """A connection that is also a path, for libraries that open the file themselves."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


class _Database:
    """A temporary SQLite copy of the corpus and the training interactions, made on first use."""

    def __init__(
        self, corpus: Corpus | None, interactions: Sequence[Interaction], folder: Path
    ) -> None:
        self._corpus, self._interactions, self._folder = corpus, interactions, folder
        # Weak, since a plugin may connect for each query and leave the closing to Python.
        self._connections: WeakSet[Connection] = WeakSet()
        self._lock = Lock()

    def connect(self) -> Connection:
        with self._lock:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            path = self._folder / "case.sqlite"
            if not path.exists():
                self._write(self._folder / "unfinished").replace(path)
        connection = sqlite3.connect(path, factory=Connection, check_same_thread=False)
        connection.path = path
        self._connections.add(connection)
        return connection

    def interrupt(self) -> None:
        # A statement that hung is stopped. Closing under it instead could crash the process.
        for connection in list(self._connections):
            with suppress(sqlite3.Error):
                connection.interrupt()

    def _write(self, path: Path) -> Path:
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(_TABLES)
            _write_items(database, self._corpus)
            database.executemany("insert into interactions values (?,?,?,?)", self._interactions)
            database.executescript(_INDEXES)
        return path


def _write_items(database: sqlite3.Connection, corpus: Corpus | None) -> None:
    items = list(items_by_id(corpus).values())
    fields = {} if corpus is None else corpus.fields
    names = list(items[0]) if items else ["id"]
    types = {name: "numeric" for name, field in fields.items() if isinstance(field, Numbers)}
    types |= {"id": "text primary key", "vector": "blob"}
    columns = [
        f"{quoted} {types.get(name, 'text')}"
        for name, quoted in zip(names, _quoted(names), strict=True)
    ]
    database.execute(f"create table items ({', '.join(columns)})")
    database.executemany(
        f"insert into items values ({','.join('?' * len(names))})",
        (list(map(_cell, item.values())) for item in items),
    )
    for name, field in fields.items():
        if isinstance(field, Tags):
            tags = (
                (item["id"], name, tag)
                for code, item in enumerate(items)
                for tag in field.value_of(code)
            )
            database.executemany("insert into item_tags values (?,?,?)", tags)


def _quoted(names: Iterable[str]) -> list[str]:
    """Quote column names. SQLite ignores their case, so `Title` beside `title` becomes `Title_`."""
    taken: dict[str, str] = {}
    for name in names:
        while name.lower() in taken:
            name += "_"
        taken[name.lower()] = '"' + name.replace('"', '""') + '"'
    return list(taken.values())


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype("<f4").tobytes()
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(value)
    return orjson.dumps(value).decode() if isinstance(value, list) else value
