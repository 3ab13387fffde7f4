"""The columns that the signals read, and the profiles of groups of seeds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, Vectors
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags

_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row for each profile. A direction has length 1, or is zero where no seed has a vector."""

    directions: Floats
    popularity: Floats
    year: Floats
    styles: Ragged
    genres: Ragged

    def __len__(self) -> int:
        return len(self.year)

    def block(self, start: int, stop: int) -> Self:
        if start == 0 and stop >= len(self):
            return self
        return type(self)(
            self.directions[start:stop],
            self.popularity[start:stop],
            self.year[start:stop],
            self.styles.block(start, stop),
            self.genres.block(start, stop),
        )


@dataclass(frozen=True, eq=False)
class Tracks:
    """A missing number is NaN, and a missing vector is zero."""

    vectors: Vectors
    norms: Floats
    popularity: Floats
    year: Floats
    plays: Floats
    styles: Ragged
    genres: Ragged

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        vectors = corpus.vectors
        if vectors is None:
            vectors = np.zeros((len(corpus), 0), np.float32)
        norms = np.empty(len(corpus))
        for rows in row_blocks(vectors):
            norms[rows] = _lengths(np.ascontiguousarray(vectors[rows], np.float64))
        if (broken := ~np.isfinite(norms)).any():
            vectors, norms[broken] = np.where(broken[:, None], np.float32(0), vectors), 0
        return cls(
            vectors,
            norms,
            _numbers(corpus, "popularity"),
            _numbers(corpus, "year"),
            _numbers(corpus, "plays"),
            _tags(corpus, "styles"),
            _tags(corpus, "genres"),
        )

    def __len__(self) -> int:
        return len(self.year)

    def take(self, codes: Ints) -> Self:
        return type(self)(
            self.vectors.take(codes, axis=0),
            self.norms[codes],
            self.popularity[codes],
            self.year[codes],
            self.plays[codes],
            self.styles.take(codes),
            self.genres.take(codes),
        )

    def profile(self, seed_items: Ints) -> Profiles:
        """One profile of all these seeds. Each part is taken over those that have a value."""
        return Profiles(
            _unit(np.add.reduce(self.vectors.take(seed_items, 0), 0, np.float64, keepdims=True)),
            _mean(self.popularity[seed_items]),
            np.rint(_mean(self.year[seed_items])),
            _union(self.styles, seed_items),
            _union(self.genres, seed_items),
        )

    def each_profile(self, seed_items: Ints) -> Profiles:
        """A profile for each seed alone."""
        own = self.take(seed_items)
        directions = _unit(own.vectors.astype(np.float64))
        return Profiles(directions, own.popularity, np.rint(own.year), own.styles, own.genres)


def library(context: Context) -> Tracks:
    return context.memo("playlist tracks", lambda: Tracks.of(context.items))


def block_rows(vectors: Vectors) -> int:
    """A few rows at a time, so that a float64 copy of them stays in the cache."""
    return max(1, _BLOCK_VALUES // max(1, vectors.shape[1]))


def row_blocks(vectors: Vectors) -> Iterator[slice]:
    step = block_rows(vectors)
    return (slice(start, start + step) for start in range(0, len(vectors), step))


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return lengths


def _unit(vectors: Floats) -> Floats:
    lengths = _lengths(vectors)
    lengths[lengths == 0] = 1
    return vectors / lengths[:, None]


def _mean(values: Floats) -> Floats:
    known = [value for value in values.tolist() if not math.isnan(value)]
    return np.array([math.fsum(known) / len(known) if known else math.nan])


def _union(tags: Ragged, seed_items: Ints) -> Ragged:
    offsets, codes = tags.offsets.data, tags.codes.data
    rows = (codes[offsets[seed] : offsets[seed + 1]] for seed in seed_items.tolist())
    united = sorted(set[int]().union(*rows))
    return Ragged(np.array([0, len(united)]), np.array(united, np.int32))


def _numbers(corpus: Corpus, name: str) -> Floats:
    column = corpus.fields.get(name)
    if not isinstance(column, Numbers):
        return np.full(len(corpus), np.nan)
    return np.where(np.isfinite(column.values), column.values, np.nan)


def _tags(corpus: Corpus, name: str) -> Ragged:
    column = corpus.fields.get(name)
    if isinstance(column, Labels):
        return Ragged(np.arange(len(corpus) + 1), column.codes).where(column.codes >= 0)
    return column.rows if isinstance(column, Tags) else Ragged.empty(len(corpus))
