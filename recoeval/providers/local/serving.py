"""The local provider. A model is loaded at its first call, and kept for the jobs that follow."""

import hashlib
import logging
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from recoeval.model.arrays import Floats, Vectors
from recoeval.model.progress import progress, stage
from recoeval.model.provider import Provider, Role
from recoeval.providers.local.conventions import SIMILARITIES, for_dot_product, unit_rows
from recoeval.providers.local.encoders import (
    CrossEncoder,
    Embedder,
    Encoder,
    EntailmentModel,
    Inputs,
)
from recoeval.providers.local.model_files import ModelName
from recoeval.providers.local.whisper import Whisper

T = TypeVar("T")
_WAITING_FOR_EACH_THREAD = 4

_SAVE_EVERY_SECONDS = 2.0

_CACHE_FORMAT = 2


class Local(Provider):
    mode = "local"

    def __init__(
        self,
        models: Mapping[str, ModelName],
        prefixes: Mapping[Role, str],
        language: str | None,
        cache: Path,
    ) -> None:
        self._models, self._prefixes = models, prefixes
        self._language, self._cache = language, cache
        self._caches: dict[str, VectorCache] = {}
        self._notes: list[str] = []
        stamps = [(name.text, _stamp(name)) for name in models.values()]
        self.cache_key = repr(["local", prefixes.get("passage"), *stamps])

    @cached_property
    def _embedder(self) -> Embedder:
        name = self._models["embeddings"]
        embedder = _embedder(name, _stamp(name))
        if embedder.guesses_pooling:
            self._notes.append(
                "Pooling was guessed: the embedding model does not say how its tokens become one "
                "vector, so their mean was taken. If it was trained otherwise, these results are "
                "wrong. Put its 1_Pooling/config.json into its folder."
            )
        return embedder

    @cached_property
    def _cross_encoder(self) -> CrossEncoder:
        name = self._models["reranking"]
        return _cross_encoder(name, _stamp(name))

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not len(texts):
            return self.embed([""])[:0]
        return unit_rows(self._vectors(self._embedder, "", texts))

    def embed_as(self, role: Role, texts: Sequence[str]) -> Vectors:
        if not len(texts):
            return self.embed_as(role, [""])[:0]
        stated = self._embedder.conventions
        if stated.similarity not in SIMILARITIES:
            raise self._embedder.name.unusable(
                f"its similarity is {stated.similarity}, which provider=local lacks",
                f"name a model whose similarity is one of: {', '.join(SIMILARITIES)}",
            )
        prefix = self._prefixes.get(role, stated.prefixes[role])
        vectors = self._vectors(self._embedder.for_role(role), prefix, texts)
        return for_dot_product(vectors, role, stated.similarity)

    def window_share(self, passage: str) -> float:
        prefix = self._prefixes.get("passage", self._embedder.conventions.prefixes["passage"])
        return self._embedder.window_share(prefix, passage)

    def rerank(self, query: str, passages: Sequence[str]) -> Floats:
        scores = self._encoded(self._cross_encoder, [(query, passage) for passage in passages])
        return np.array(scores, np.float64).reshape(-1)

    def entail(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        name = self._models["entailment"]
        scores = self._encoded(_entailment_model(name, _stamp(name)), pairs)
        return np.array(scores, np.float64).reshape(-1)

    def transcribe(self, audio: Path) -> str:
        name = self._models["transcription"]
        return _whisper(name, self._cache, _stamp(name)).transcribe(audio, self._language)

    def observations(self) -> list[str]:
        return self._notes

    def _vectors(self, embedder: Embedder, prefix: str, texts: Sequence[str]) -> Vectors:
        return np.stack(self._encoded(embedder, [(prefix, text) for text in texts]))

    def _encoded(self, encoder: Encoder, inputs: Sequence[tuple[str, str]]) -> list[Vectors]:
        cache = self._caches.setdefault(encoder.key, VectorCache(self._cache, encoder.key))
        keys = [hashlib.sha256(orjson.dumps(texts)).digest() for texts in inputs]
        by_key = dict(zip(keys, inputs, strict=True))
        known = cache.read(list(by_key))
        if missing := {key: texts for key, texts in by_key.items() if key not in known}:
            known |= _computed(encoder, missing, cache)
        return [known[key] for key in keys]


class VectorCache:
    """Model outputs on disk, by the hash of the model and the input. Parallel jobs may share it.

    It only saves time, so a cache that cannot be used causes a warning and no error.
    """

    def __init__(self, folder: Path, model_key: str) -> None:
        self._path = folder / f"vectors-{_CACHE_FORMAT}" / f"{model_key[:32]}.sqlite"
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


def _computed(encoder: Encoder, inputs: Inputs, cache: VectorCache) -> dict[bytes, Vectors]:
    """Encode the inputs in threads. Finished results are cached even if the run is interrupted."""
    results: dict[bytes, Vectors] = {}
    unsaved: dict[bytes, Vectors] = {}
    saved_at = time.monotonic()

    def take(finished: dict[bytes, Vectors]) -> None:
        nonlocal saved_at
        results.update(finished)
        unsaved.update(finished)
        advance(len(finished))
        if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
            cache.write(unsaved)
            unsaved.clear()
            saved_at = time.monotonic()

    with threadpool_limits(1, "blas"), progress(encoder.service, len(inputs)) as advance:
        try:
            _run_in_threads(encoder.tasks(inputs), _cores(), take, encoder.stopping)
        finally:
            cache.write(unsaved)
    return results


def _run_in_threads(
    tasks: Iterable[Callable[[], T]],
    threads: int,
    take: Callable[[T], None],
    stopping: Callable[[], AbstractContextManager[None]],
) -> None:
    """Run tasks and pass each result to `take`. On an interrupt, `stopping` ends running tasks."""
    pool, running = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > threads * _WAITING_FOR_EACH_THREAD:
                take(running.popleft().result())
        while running:
            take(running.popleft().result())
    except KeyboardInterrupt:
        with stopping():
            pool.shutdown(cancel_futures=True)
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@lru_cache(maxsize=2)
@stage("loading the embedding model")
def _embedder(name: ModelName, stamp: str) -> Embedder:
    return Embedder(name)


@lru_cache(maxsize=2)
@stage("loading the reranking model")
def _cross_encoder(name: ModelName, stamp: str) -> CrossEncoder:
    return CrossEncoder(name)


@lru_cache(maxsize=1)
@stage("loading the entailment model")
def _entailment_model(name: ModelName, stamp: str) -> EntailmentModel:
    return EntailmentModel(name)


@lru_cache(maxsize=1)
@stage("loading the speech model")
def _whisper(name: ModelName, cache: Path, stamp: str) -> Whisper:
    # Its threads wait by spinning, so taking every core of a busy machine is many times slower.
    return Whisper(name, cache, max(1, min(8, _cores() // 2)))


def _stamp(name: ModelName) -> str:
    """Return a text that changes whenever a file in the model's folder does."""
    if name.folder is None:
        return ""
    files = sorted(name.folder.resolve().rglob("*"))
    statuses = {file: file.stat() for file in files if file.is_file()}
    # A copy can keep the time of modification, but not the time of change.
    return repr([(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in statuses.items()])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
