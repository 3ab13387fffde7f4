"""A seeded library whose tracks fall into scenes that share a sound, an era and tags.

Any change to what is drawn needs a new `VERSION`.
"""

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, Vectors
from recoeval.core.case import Queries
from recoeval.core.context import random_stream
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids

VERSION = 1
_DIMENSIONS = 50
_SCENES = 40
_STYLES = 240
_GENRES = 20
_TRACKS_PER_ARTIST = 12
_BLOCK_ROWS = _SCENES * 512
# The share of tracks that lack each value.
_GAPS = {"artist": 0.03, "year": 0.1, "popularity": 0.15, "plays": 0.4, "vector": 0.05}


def generated_library(size: int, seed: int) -> Corpus:
    try:
        return _library(size, random_stream(seed, "synthetic library"))
    except MemoryError:
        raise InputError(
            f"{size:,} tracks do not fit in memory", "case.tracks", "ask for fewer"
        ) from None


def _library(size: int, random: np.random.Generator) -> Corpus:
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


def generated_requests(tracks: int, requests: int, seeds_each: int, seed: int) -> Queries:
    """A request's seeds come from one scene where it is large enough."""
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
    """A track has up to one tag for each chance, most often one near its scene's own."""
    shape = (len(scenes), len(chances))
    spread = count // _SCENES + 2
    drawn = (scenes[:, None] * count // _SCENES + random.geometric(1 / spread, shape)) % count
    drawn[random.random(shape) >= chances] = count
    drawn.sort(axis=1)
    kept = drawn < count
    kept[:, 1:] &= drawn[:, 1:] != drawn[:, :-1]
    rows = Ragged(np.append(0, kept.sum(axis=1).cumsum()), drawn[kept].astype(np.int32))
    return Tags(rows, Ids(f"{kind}-{number:03}" for number in range(count)))
