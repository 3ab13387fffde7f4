"""The six signals and their weighted mean, in float64.

Each track is compared with the profile that `who` names for it; one index stands for all tracks.
A value never depends on which other tracks are scored with it, and nothing here calls BLAS, whose
sums change with the number of threads.
"""

from collections.abc import Mapping

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.systems.playlist.tracks import Profiles, Tracks, row_blocks

SIGNALS = ("sonic", "popularity", "style", "genre", "era", "novelty")
NEUTRAL = 0.5
POPULARITY_SPAN = 100
ERA_SPAN = 50
_DECAY_PER_PLAY = 0.2


def sonic(tracks: Tracks, directions: Floats, who: Ints | int) -> Floats:
    """(cosine + 1) / 2. A missing vector on either side has cosine 0."""
    cosines = np.empty(len(tracks))
    for rows in row_blocks(tracks.vectors):
        block = np.ascontiguousarray(tracks.vectors[rows], np.float64)
        theirs = directions[who if isinstance(who, int) else who[rows]]
        np.einsum("...j,...j->...", block, theirs, out=cosines[rows])
    np.divide(cosines, tracks.norms, out=cosines, where=tracks.norms > 0)
    np.minimum(np.maximum(cosines, -1), 1, out=cosines)
    return (cosines + 1) / 2


def popularity(values: Floats, targets: Floats | float) -> Floats:
    """1 - distance / 100."""
    return _or_neutral(1 - abs(values - targets) / POPULARITY_SPAN)


def era(years: Floats, targets: Floats | float) -> Floats:
    """1 - distance in years / 50, at least 0."""
    return _or_neutral(np.maximum(1 - abs(years - targets) / ERA_SPAN, 0))


def _or_neutral(values: Floats) -> Floats:
    values[np.isnan(values)] = NEUTRAL
    return values


def jaccard(tags: Ragged, wanted: Ragged, who: Ints | int) -> Floats:
    """Shared tags over all tags of the two. It is neutral where the profile has none."""
    values = np.full(len(tags), NEUTRAL)
    if not len(wanted.codes):
        return values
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


def novelty(plays: Floats) -> Floats:
    """1 / (1 + 0.2 x plays). No count means no plays."""
    return 1 / (1 + _DECAY_PER_PLAY * np.fmax(plays, 0))


def signal_values(tracks: Tracks, profiles: Profiles, who: Ints | int) -> Floats:
    """A row for each of `SIGNALS`, and a column for each track."""
    return np.array(
        [
            sonic(tracks, profiles.directions, who),
            popularity(tracks.popularity, profiles.popularity[who]),
            jaccard(tracks.styles, profiles.styles, who),
            jaccard(tracks.genres, profiles.genres, who),
            era(tracks.year, profiles.year[who]),
            novelty(tracks.plays),
        ]
    )


def shares_of(weights: Mapping[str, float]) -> Floats:
    """The weight of each of `SIGNALS`, scaled to sum to 1."""
    scaled = np.array([weights.get(name, 0.0) for name in SIGNALS]) / max(weights.values())
    shares: Floats = scaled / scaled.sum()
    return shares


def weighted_mean(values: Floats, shares: Floats) -> Floats:
    first, *others = values * shares[:, None]
    total: Floats = sum(others, first)
    return total
