"""The context that a plugin's `prepare` is given."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.context import random_stream
from recoeval.core.corpus import Corpus, Interactions
from recoeval.core.ids import Ids
from recoeval.core.plugin import Interaction
from recoeval.core.provider import Provider
from recoeval.plugins.histories import numbers_at
from recoeval.plugins.plain_objects import items_by_id
from recoeval.systems.adapters.database import Database

if TYPE_CHECKING:
    import sqlite3

_BLOCK = 1 << 16


class InteractionRows(Sequence[Interaction]):
    """Made as they are read, since a log can have more rows than fit in memory as objects."""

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


class JobContext:
    """Implements `PluginContext`. It keeps no reference to the job's own context or its memo."""

    def __init__(
        self,
        role: str,
        corpus: Corpus | None,
        log: Interactions | None,
        seed: int,
        provider: Provider,
        database_folder: Path,
    ) -> None:
        self._corpus, self._seed, self._role = corpus, seed, role
        self._items: dict[str, dict[str, Any]] | None = None
        self._rng: np.random.Generator | None = None
        self._query_id: str | None = None
        self.gave_a_generator = False
        self.provider = provider
        self.interactions: Sequence[Interaction] = ()
        if log is not None and corpus is not None:
            self.interactions = InteractionRows(log, corpus.ids)
        self._database = Database(corpus, self.interactions, database_folder)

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

    def database(self) -> "sqlite3.Connection":
        return self._database.connect()

    def close(self) -> None:
        self._database.interrupt()

    def begin_call(self, query_id: str) -> None:
        """A query's draws then do not depend on which queries came before it."""
        self._query_id = query_id
        if self._rng is not None:
            self._rng.bit_generator.state = self._stream_of_this_call().bit_generator.state

    def _stream_of_this_call(self) -> np.random.Generator:
        if self._query_id is None:
            return random_stream(self._seed, f"own {self._role}")
        return self.rng_for(self._query_id)
