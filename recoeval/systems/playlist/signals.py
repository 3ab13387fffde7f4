"""The track columns, the seeds' profiles, and the six signals with their mean, in float64.

Each track is compared with the profile that `who` names for it; one index stands for all tracks.
A value never depends on which other tracks are scored with it, and nothing here calls BLAS, whose
sums change with the number of threads.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from recoeval.model.arrays import Floats, Ints, Ragged, Vectors
from recoeval.model.context import Context
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags

SIGNALS = ("sonic", "popularity", "style", "genre", "era", "novelty")
NEUTRAL = 0.5
POPULARITY_SPAN = 100
ERA_SPAN = 50
_DECAY_PER_PLAY = 0.2
# Up to here a loop over sets takes less time than the calls into NumPy.
_FEW_TRACKS = 100

_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Profiles:
    """What groups of seeds are like, with a row for each group.

    A direction has length 1, or is zero where no seed has a vector.
    """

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
    """The columns that the signals read. A missing number is NaN, and a missing vector is zero."""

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


def signal_values(tracks: Tracks, codes: Ints, profiles: Profiles, who: Ints | int) -> Floats:
    """A row for each of `SIGNALS`, and a column for each of `codes`."""
    return np.array(
        [
            sonic(tracks, codes, profiles.directions, who),
            popularity(tracks.popularity[codes], profiles.popularity[who]),
            jaccard(tracks.styles, codes, profiles.styles, who),
            jaccard(tracks.genres, codes, profiles.genres, who),
            era(tracks.year[codes], profiles.year[who]),
            novelty(tracks.plays[codes]),
        ]
    )


def shares_of(weights: Mapping[str, float]) -> Floats:
    """The weight of each of `SIGNALS`, scaled to sum to 1."""
    scaled = np.array([weights.get(name, 0.0) for name in SIGNALS]) / max(weights.values())
    shares: Floats = scaled / scaled.sum()
    return shares


def weighted_mean(values: Floats, shares: Floats) -> Floats:
    # Unlike `sum`, this adds in the same order for any number of tracks.
    total: Floats = np.add.accumulate(values * shares[:, None])[-1]
    return total


def sonic(tracks: Tracks, codes: Ints, directions: Floats, who: Ints | int) -> Floats:
    """(cosine + 1) / 2. A missing vector on either side has cosine 0."""
    cosines, step = np.empty(len(codes)), _block_rows(tracks.vectors)
    for start in range(0, len(codes), step):
        rows = slice(start, start + step)
        block = tracks.vectors.take(codes[rows], axis=0).astype(np.float64)
        theirs = directions[who if isinstance(who, int) else who[rows]]
        np.einsum("...j,...j->...", block, theirs, out=cosines[rows])
    norms = tracks.norms[codes]
    np.divide(cosines, norms, out=cosines, where=norms > 0)
    np.minimum(np.maximum(cosines, -1.0), 1.0, out=cosines)
    return (cosines + 1.0) / 2.0


def popularity(values: Floats, targets: Floats | float) -> Floats:
    """1 - distance / 100."""
    return _or_neutral(1 - abs(values - targets) / POPULARITY_SPAN)


def era(years: Floats, targets: Floats | float) -> Floats:
    """1 - distance in years / 50, at least 0."""
    return _or_neutral(np.maximum(1 - abs(years - targets) / ERA_SPAN, 0))


def _or_neutral(values: Floats) -> Floats:
    values[np.isnan(values)] = NEUTRAL
    return values


def jaccard(tags: Ragged, codes: Ints, wanted: Ragged, who: Ints | int) -> Floats | list[float]:
    """Shared tags over all tags of the two. It is neutral where the profile has none."""
    if isinstance(who, int) and len(codes) <= _FEW_TRACKS:
        return _jaccard_of_few(tags, codes, set(wanted.row(who).tolist()))
    values = np.full(len(codes), NEUTRAL)
    if not len(wanted.codes):
        return values
    tags = tags.take(codes)
    if isinstance(who, int):
        theirs, keys = wanted.row(who), tags.codes
        sizes: Ints | int = len(theirs)
    else:
        theirs = wanted.owners().astype(np.int64) << 32 | wanted.codes
        keys = who.astype(np.int64).repeat(tags.lengths) << 32 | tags.codes
        sizes = wanted.lengths[who]
    if len(theirs):
        matches = (theirs.take(theirs.searchsorted(keys), mode="clip") == keys).nonzero()[0]
        shared = np.bincount(tags.owners()[matches], minlength=len(tags))
        np.divide(shared, tags.lengths + sizes - shared, out=values, where=sizes > 0)
    return values


def _jaccard_of_few(tags: Ragged, codes: Ints, wanted: set[int]) -> list[float]:
    if not wanted:
        return [NEUTRAL] * len(codes)
    values, flat, size = [], tags.codes.data, len(wanted)
    for start, length in zip(
        tags.offsets[codes].tolist(), tags.lengths[codes].tolist(), strict=True
    ):
        shared = len(wanted.intersection(flat[start : start + length]))
        values.append(shared / (length + size - shared))
    return values


def novelty(plays: Floats) -> Floats:
    """1 / (1 + 0.2 x plays). No count means no plays."""
    return 1 / (1 + _DECAY_PER_PLAY * np.fmax(plays, 0))


def _block_rows(vectors: Vectors) -> int:
    """Return how many rows to take at a time, so that a float64 copy stays in the cache."""
    return max(1, _BLOCK_VALUES // max(1, vectors.shape[1]))


def row_blocks(vectors: Vectors) -> Iterator[slice]:
    step = _block_rows(vectors)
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
