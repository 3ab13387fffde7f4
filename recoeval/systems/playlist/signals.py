"""The six signals and their weighted mean, in float64.

Each track is compared with the profile that `who` names for it; one index stands for all tracks.
A value never depends on which other tracks are scored with it, and nothing here calls BLAS, whose
sums change with the number of threads.
"""

from collections.abc import Mapping

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.systems.playlist.tracks import Profiles, Tracks, block_rows

SIGNALS = ("sonic", "popularity", "style", "genre", "era", "novelty")
NEUTRAL = 0.5
POPULARITY_SPAN = 100
ERA_SPAN = 50
_DECAY_PER_PLAY = 0.2
# Up to here a loop over sets takes less time than the calls into NumPy.
_FEW_TRACKS = 100


def sonic(tracks: Tracks, codes: Ints, directions: Floats, who: Ints | int) -> Floats:
    """(cosine + 1) / 2. A missing vector on either side has cosine 0."""
    cosines, step = np.empty(len(codes)), block_rows(tracks.vectors)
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
