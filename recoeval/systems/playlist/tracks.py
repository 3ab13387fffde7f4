"""The columns that the signals read, and the profile of a set of seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged, Vectors
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags

_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Profile:
    """`direction` has length 1. None, or no tags, means that no seed has a value."""

    direction: Floats | None
    popularity: float | None
    year: float | None
    styles: Ints
    genres: Ints


@dataclass(frozen=True, eq=False)
class Tracks:
    """A missing number is NaN. A vector that is zero or not finite is missing."""

    vectors: Vectors
    popularity: Floats
    year: Floats
    plays: Floats
    styles: Ragged
    genres: Ragged

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        return cls(
            np.zeros((len(corpus), 0), np.float32) if corpus.vectors is None else corpus.vectors,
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
            self.vectors[codes],
            self.popularity[codes],
            self.year[codes],
            self.plays[codes],
            self.styles.take(codes),
            self.genres.take(codes),
        )

    def vector_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The vectors as float64, a few rows at a time."""
        step = max(1, _BLOCK_VALUES // max(1, self.vectors.shape[1]))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield rows, np.ascontiguousarray(self.vectors[rows], np.float64)

    @cached_property
    def norms(self) -> Floats:
        squares = np.empty(len(self))
        for rows, block in self.vector_blocks():
            np.einsum("ij,ij->i", block, block, out=squares[rows])
        return np.sqrt(squares)

    @cached_property
    def has_vector(self) -> Mask:
        return (self.norms > 0) & (self.norms < np.inf)

    def profile(self, seeds: Ints) -> Profile:
        """Each part is taken over the seeds that have a value."""
        total = self.vectors[seeds[self.has_vector[seeds]]].sum(axis=0, dtype=np.float64)
        length = np.sqrt((total * total).sum())
        year = _mean(self.year[seeds])
        return Profile(
            total / length if length > 0 else None,
            _mean(self.popularity[seeds]),
            None if year is None else float(round(year)),
            _union(self.styles, seeds),
            _union(self.genres, seeds),
        )


def library(context: Context) -> Tracks:
    return context.memo("playlist tracks", lambda: Tracks.of(context.items))


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.sum()) / len(known) if len(known) else None


def _union(tags: Ragged, seeds: Ints) -> Ints:
    return tags.row(seeds[0]) if len(seeds) == 1 else np.unique(tags.take(seeds).codes)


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
