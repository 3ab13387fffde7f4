"""The libraries of `case=synthetic` and of the built-in playlist cases.

The built-in ones follow the MusicSeed project's evaluation fixtures. Any change to a library's
content, or to what is drawn, needs a new `VERSION`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from recoeval.model.arrays import Floats, Ints, Ragged, Vectors
from recoeval.model.case import Queries
from recoeval.model.context import random_stream
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids

VERSION = 1
_DIMENSIONS = 50
_SCENES = 40
_STYLES = 240
_GENRES = 20
_TRACKS_PER_ARTIST = 12
_BLOCK_ROWS = _SCENES * 512
# The share of tracks that lack each value.
_GAPS = {"artist": 0.03, "year": 0.1, "popularity": 0.15, "plays": 0.4, "vector": 0.05}


@dataclass(frozen=True)
class _Track:
    """A track of a built-in library. Its vector is padded with zeros."""

    artist: int
    year: int | None = None
    popularity: int | None = None
    plays: int | None = None
    styles: Sequence[str] = ()
    genres: Sequence[str] = ()
    vector: Sequence[float] = ()


def built_in_library(name: str, seed: int) -> Corpus:
    library = _library(name)
    if name != "dense":
        return library
    return replace(library, vectors=_dense_vectors(len(library), seed))


def generated_library(size: int, seed: int) -> Corpus:
    """Draw a library whose tracks fall into scenes that share a sound, an era and tags."""
    try:
        return _generated_library(size, random_stream(seed, "synthetic library"))
    except MemoryError:
        raise InputError(
            f"{size:,} tracks do not fit in memory", "case.tracks", "ask for fewer"
        ) from None


def generated_requests(tracks: int, requests: int, seeds_each: int, seed: int) -> Queries:
    """Draw requests. A request's seeds come from one scene, where that is large enough."""
    if seeds_each > tracks:
        raise InputError(
            f"{seeds_each} seeds cannot be drawn from {tracks} tracks",
            "case.seeds_per_request",
            "lower it, or raise case.tracks",
        )
    random = random_stream(seed, "synthetic requests")
    rows = []
    for _ in range(requests):
        pool = range(random.integers(_SCENES), tracks, _SCENES)
        if len(pool) < 2 * seeds_each:
            pool = range(tracks)
        drawn = np.sort(random.choice(len(pool), seeds_each, replace=False))
        rows.append(pool.start + drawn * pool.step)
    return Queries(_numbered(requests), seed_items=Ragged.from_rows(rows))


@cache
def _library(name: str) -> Corpus:
    """Build a library once, so that the jobs of a sweep over seeds share it."""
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


def _dense() -> list[_Track]:
    """Six clusters, with every value present. The vectors are drawn by `_dense_vectors`."""
    return [
        _Track(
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


def _sparse() -> list[_Track]:
    return [
        _Track(
            number % 15,
            plays=None if number % 4 else number,
            vector=(1, number / 100) if 2 < number < 80 and number % 3 else (),
        )
        for number in range(1, 81)
    ]


def _two_eras() -> list[_Track]:
    old = [_Track(number, year=1980, vector=(1, 0)) for number in range(1, 72)]
    return old + [_Track(number, year=2001, vector=(1, number / 100)) for number in range(72, 84)]


def _bare() -> list[_Track]:
    return [_Track(number) for number in range(1, 81)]


def _one_style() -> list[_Track]:
    return [
        _Track(number, styles=("alternative", "art") if number in (1, 63) else ("alternative",))
        for number in range(1, 64)
    ]


def _one_artist() -> list[_Track]:
    return [_Track(1, vector=(1, 0))] * 20


_LIBRARIES: Mapping[str, Callable[[], list[_Track]]] = {
    "dense": _dense,
    "sparse": _sparse,
    "two_eras": _two_eras,
    "bare": _bare,
    "one_style": _one_style,
    "one_artist": _one_artist,
}


def _generated_library(size: int, random: np.random.Generator) -> Corpus:
    vectors = _vectors(size, random)
    scenes = np.arange(size) % _SCENES

    def numbers(name: str, values: Ints | Floats) -> Numbers:
        return Numbers(np.where(random.random(size) < _GAPS[name], np.nan, values.round()))

    per_scene = size // (_SCENES * _TRACKS_PER_ARTIST) + 1
    artists = random.integers(per_scene, size=size) * _SCENES + scenes
    artists[random.random(size) < _GAPS["artist"]] = -1
    years = random.uniform(1965, 2020, _SCENES)[scenes] + random.normal(0, 8, size)
    fields: dict[str, Numbers | Labels | Tags] = {
        "artist": Labels(artists.astype(np.int32), _numbered(per_scene * _SCENES)),
        "year": numbers("year", years.clip(1950, 2025)),
        "popularity": numbers("popularity", random.triangular(0, 30, 100, size)),
        "plays": numbers("plays", random.geometric(0.15, size) - 1),
        "styles": _tags("style", _STYLES, (0.8, 0.5, 0.25), scenes, random),
        "genres": _tags("genre", _GENRES, (0.9, 0.3), scenes, random),
    }
    return Corpus(_numbered(size), fields=fields, vectors=vectors)


def _numbered(count: int) -> Ids:
    return Ids(map(str, range(1, count + 1)))


def _vectors(size: int, random: np.random.Generator) -> Vectors:
    vectors = np.empty((size, _DIMENSIONS), np.float32)
    centres = np.resize(
        random.standard_normal((_SCENES, _DIMENSIONS), np.float32), (_BLOCK_ROWS, _DIMENSIONS)
    )
    for start in range(0, size, _BLOCK_ROWS):
        block = vectors[start : start + _BLOCK_ROWS]
        random.standard_normal(dtype=np.float32, out=block)
        block += centres[: len(block)]
    vectors[random.random(size) < _GAPS["vector"]] = 0
    return vectors


def _tags(
    kind: str, count: int, chances: tuple[float, ...], scenes: Ints, random: np.random.Generator
) -> Tags:
    """Draw up to one tag a track for each chance, most often one near its scene's own."""
    shape = (len(scenes), len(chances))
    spread = count // _SCENES + 2
    drawn = (scenes[:, None] * count // _SCENES + random.geometric(1 / spread, shape)) % count
    drawn[random.random(shape) >= chances] = count
    drawn.sort(axis=1)
    kept = drawn < count
    kept[:, 1:] &= drawn[:, 1:] != drawn[:, :-1]
    rows = Ragged(np.append(0, kept.sum(axis=1).cumsum()), drawn[kept].astype(np.int32))
    return Tags(rows, Ids(f"{kind}-{number:03}" for number in range(count)))
