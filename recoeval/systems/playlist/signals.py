"""The six signals and their weighted mean, in float64.

A track's value never depends on which other tracks are scored with it, and nothing here calls
BLAS, whose sums change with the number of threads.
"""

from collections.abc import Callable, Mapping

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged
from recoeval.systems.playlist.tracks import Profile, Tracks

NEUTRAL = 0.5
_POPULARITY_SPAN = 100
_ERA_SPAN = 50
_DECAY_PER_PLAY = 0.2

Weights = Mapping[str, float]


def sonic(tracks: Tracks, direction: Floats | None) -> Floats:
    """(cosine + 1) / 2."""
    if direction is None:
        return np.full(len(tracks), NEUTRAL)
    products = np.empty(len(tracks))
    for rows, block in tracks.vector_blocks():
        np.einsum("ij,j->i", block, direction, out=products[rows])
    cosines = np.divide(products, tracks.norms, out=np.zeros(len(tracks)), where=tracks.has_vector)
    return (np.minimum(np.maximum(cosines, -1), 1) + 1) / 2


def popularity(values: Floats, target: float | None) -> Floats:
    """1 - distance / 100."""
    if target is None:
        return np.full(len(values), NEUTRAL)
    return np.where(np.isnan(values), NEUTRAL, 1 - abs(values - target) / _POPULARITY_SPAN)


def era(years: Floats, target: float | None) -> Floats:
    """1 - distance in years / 50, at least 0."""
    if target is None:
        return np.full(len(years), NEUTRAL)
    return np.where(np.isnan(years), NEUTRAL, np.maximum(1 - abs(years - target) / _ERA_SPAN, 0))


def jaccard(tags: Ragged, wanted: Ints) -> Floats:
    """Shared tags over all tags of the two. `wanted` is ascending."""
    if not len(wanted):
        return np.full(len(tags), NEUTRAL)
    is_wanted = np.zeros(wanted[-1] + 2, np.int32)
    is_wanted[wanted] = 1
    running = np.zeros(len(tags.codes) + 1, np.int64)
    is_wanted.take(tags.codes, mode="clip").cumsum(out=running[1:])
    at_bounds = running[tags.offsets]
    shared = at_bounds[1:] - at_bounds[:-1]
    return shared / (tags.lengths + len(wanted) - shared)


def novelty(plays: Floats) -> Floats:
    """1 / (1 + 0.2 x plays). No count means no plays."""
    return 1 / (1 + _DECAY_PER_PLAY * np.fmax(plays, 0))


SIGNALS: Mapping[str, Callable[[Tracks, Profile], Floats]] = {
    "sonic": lambda tracks, profile: sonic(tracks, profile.direction),
    "popularity": lambda tracks, profile: popularity(tracks.popularity, profile.popularity),
    "style": lambda tracks, profile: jaccard(tracks.styles, profile.styles),
    "genre": lambda tracks, profile: jaccard(tracks.genres, profile.genres),
    "era": lambda tracks, profile: era(tracks.year, profile.year),
    "novelty": lambda tracks, _profile: novelty(tracks.plays),
}


def shares(weights: Weights) -> dict[str, float]:
    """A weight for every signal, summing to 1."""
    largest = max(weights.values())
    scaled = {name: weights.get(name, 0) / largest for name in SIGNALS}
    total = sum(scaled.values())
    return {name: weight / total for name, weight in scaled.items()}


def score(tracks: Tracks, profile: Profile, weights: Weights) -> Floats:
    total = np.zeros(len(tracks))
    for name, share in shares(weights).items():
        if share:
            total += share * SIGNALS[name](tracks, profile)
    return total


def availability(tracks: Tracks, profile: Profile) -> dict[str, list[str]]:
    """For each signal and track, whether the value rests on data."""

    def compared(has_value: Mask, target: object) -> list[str]:
        known = target is not None
        return ["observed" if has and known else "neutral_missing" for has in has_value.tolist()]

    def tagged(tags: Ragged, wanted: Ints) -> list[str]:
        if not len(wanted):
            return ["not_applicable"] * len(tags)
        return ["observed" if count else "missing" for count in tags.lengths.tolist()]

    return {
        "sonic": compared(tracks.has_vector, profile.direction),
        "popularity": compared(~np.isnan(tracks.popularity), profile.popularity),
        "style": tagged(tracks.styles, profile.styles),
        "genre": tagged(tracks.genres, profile.genres),
        "era": compared(~np.isnan(tracks.year), profile.year),
        "novelty": ["observed"] * len(tracks),
    }
