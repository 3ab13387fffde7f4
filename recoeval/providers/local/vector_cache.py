"""Model outputs on disk, by the hash of the model and of the input. Parallel jobs may share it."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from recoeval.core.arrays import Vectors

FORMAT = 2


class VectorCache:
    """It only saves time, so a cache that cannot be used is a warning."""

    def __init__(self, folder: Path, model_key: str) -> None:
        self._path = folder / f"vectors-{FORMAT}" / f"{model_key[:32]}.sqlite"
        self._is_usable = True

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Vectors]:
        found: dict[bytes, Vectors] = {}
        with self._tolerant():
            if self._is_usable:
                with closing(self._connect()) as database:
                    for key in keys:
                        for (blob,) in database.execute("SELECT v FROM vectors WHERE k = ?", [key]):
                            found[key] = np.frombuffer(blob, "<f4")
        return found

    def write(self, vectors: Mapping[bytes, Vectors]) -> None:
        rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
        with self._tolerant():
            if self._is_usable:
                with closing(self._connect()) as database, database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=60)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (k BLOB PRIMARY KEY, v BLOB)")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._is_usable = False
            logging.getLogger(__name__).warning(
                "Going on without the cache %s (%s). Delete it, or set provider.cache.",
                self._path,
                error,
            )
