"""The local provider. A model is loaded at its first call, and kept for the jobs that follow."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from recoeval.core.arrays import Floats, Vectors
from recoeval.core.progress import progress
from recoeval.core.provider import Provider
from recoeval.providers.local.encoders import Encoder
from recoeval.providers.local.model_files import ModelName
from recoeval.providers.local.vector_cache import VectorCache
from recoeval.providers.local.whisper import Whisper

_BLOCK = 64  # Inputs between two writes to the cache, which is what an interrupted run loses.


@lru_cache(maxsize=3)
def _encoder(name: ModelName, service: str, stamp: str) -> Encoder:
    return Encoder(name, service)


@lru_cache(maxsize=1)
def _whisper(name: ModelName, cache: Path, stamp: str) -> Whisper:
    # Its threads wait by spinning, so taking every core of a busy machine is many times slower.
    return Whisper(name, cache, max(1, min(8, _cores() // 2)))


def _stamp(name: ModelName) -> str:
    """Changes when a model's folder does."""
    if name.folder is None:
        return ""
    files = sorted(name.folder.resolve().rglob("*"))
    return repr([(file, file.stat().st_mtime_ns) for file in files if file.is_file()])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Local(Provider):
    mode = "local"

    def __init__(self, models: Mapping[str, ModelName], language: str | None, cache: Path) -> None:
        self._models, self._language, self._cache = models, language, cache
        self._loaded: dict[str, tuple[Encoder, VectorCache]] = {}
        self.cache_key = repr(["local", *((name.text, _stamp(name)) for name in models.values())])

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not len(texts):
            return self.embed([""])[:0]
        return np.stack(self._encoded("embeddings", [(text,) for text in texts]))

    def rerank(self, query: str, passages: Sequence[str]) -> Floats:
        scores = self._encoded("reranking", [(query, passage) for passage in passages])
        return np.array(scores, np.float64).reshape(-1)

    def transcribe(self, audio: Path) -> str:
        name = self._models["transcription"]
        return _whisper(name, self._cache, _stamp(name)).transcribe(audio, self._language)

    def _encoded(self, service: str, inputs: Sequence[tuple[str, ...]]) -> list[Vectors]:
        if service not in self._loaded:
            name = self._models[service]
            encoder = _encoder(name, service, _stamp(name))
            self._loaded[service] = encoder, VectorCache(self._cache, encoder.key)
        encoder, cache = self._loaded[service]
        keys = [hashlib.sha256(orjson.dumps(texts)).digest() for texts in inputs]
        by_key = dict(zip(keys, inputs, strict=True))
        known = cache.read(list(by_key))
        missing = [key for key in by_key if key not in known]
        if missing:
            with (
                threadpool_limits(1, "blas"),
                ThreadPoolExecutor(_cores()) as pool,
                progress(service, len(missing)) as advance,
            ):
                for start in range(0, len(missing), _BLOCK):
                    block = missing[start : start + _BLOCK]
                    computed = dict(
                        zip(block, pool.map(encoder, [by_key[key] for key in block]), strict=True)
                    )
                    cache.write(computed)
                    known |= computed
                    advance(len(block))
        return [known[key] for key in keys]
