"""A temporary SQLite copy of the corpus and the training interactions, made on first use."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np
import orjson

from recoeval.core.corpus import Corpus, Numbers, Tags
from recoeval.core.plugin import Interaction
from recoeval.plugins.plain_objects import items_by_id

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


class Connection(sqlite3.Connection):
    """Also a path, for libraries that open the file themselves."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


class Database:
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
    """SQLite's column names ignore letter case, so `Title` beside `title` becomes `Title_`."""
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
