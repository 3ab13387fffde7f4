"""The libraries of the built-in playlist cases, after the MusicSeed project's evaluation fixtures.

Any change to their content needs a new `VERSION`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from recoeval.core.arrays import Vectors
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags
from recoeval.core.ids import Ids

VERSION = 1
_DIMENSIONS = 50


@dataclass(frozen=True)
class Track:
    """A vector's remaining dimensions are zero."""

    artist: int
    year: int | None = None
    popularity: int | None = None
    plays: int | None = None
    styles: Sequence[str] = ()
    genres: Sequence[str] = ()
    vector: Sequence[float] = ()


def _dense() -> list[Track]:
    """Six clusters, with every value present. The vectors are drawn by `_dense_vectors`."""
    return [
        Track(
            artist=(number - 1) % 24 + 1,
            year=1980 + number % 40,
            popularity=number % 101,
            plays=number % 17,
            styles=(f"style-{(number - 1) % 6}", "shared"),
            genres=(f"genre-{(number - 1) % 3}",),
        )
        for number in range(1, 121)
    ]


def _dense_vectors(size: int, seed: int) -> Vectors:
    vectors = np.random.default_rng(seed).normal(0, 0.03, (size, _DIMENSIONS))
    vectors[np.arange(size), np.arange(size) % 6] += 1
    return vectors.astype(np.float32)


def _sparse() -> list[Track]:
    return [
        Track(
            number % 15,
            plays=None if number % 4 else number,
            vector=(1, number / 100) if 2 < number < 80 and number % 3 else (),
        )
        for number in range(1, 81)
    ]


def _two_eras() -> list[Track]:
    old = [Track(number, year=1980, vector=(1, 0)) for number in range(1, 72)]
    return old + [Track(number, year=2001, vector=(1, number / 100)) for number in range(72, 84)]


def _bare() -> list[Track]:
    return [Track(number) for number in range(1, 81)]


def _one_style() -> list[Track]:
    return [
        Track(number, styles=("alternative", "art") if number in (1, 63) else ("alternative",))
        for number in range(1, 64)
    ]


def _one_artist() -> list[Track]:
    return [Track(1, vector=(1, 0))] * 20


_LIBRARIES: Mapping[str, Callable[[], list[Track]]] = {
    "dense": _dense,
    "sparse": _sparse,
    "two_eras": _two_eras,
    "bare": _bare,
    "one_style": _one_style,
    "one_artist": _one_artist,
}


def built_in_library(name: str, seed: int) -> Corpus:
    library = _library(name)
    if name != "dense":
        return library
    return replace(library, vectors=_dense_vectors(len(library), seed))


@cache
def _library(name: str) -> Corpus:
    """The jobs of a sweep over seeds share it."""
    tracks = _LIBRARIES[name]()
    vectors = np.zeros((len(tracks), _DIMENSIONS), np.float32)
    for row, track in zip(vectors, tracks, strict=True):
        row[: len(track.vector)] = track.vector
    return Corpus(
        Ids(str(number) for number in range(1, len(tracks) + 1)),
        fields={
            "artist": Labels.of([str(track.artist) for track in tracks]),
            "year": Numbers(np.array([track.year for track in tracks], float)),
            "popularity": Numbers(np.array([track.popularity for track in tracks], float)),
            "plays": Numbers(np.array([track.plays for track in tracks], float)),
            "styles": Tags.of([track.styles for track in tracks]),
            "genres": Tags.of([track.genres for track in tracks]),
        },
        vectors=vectors,
    )
