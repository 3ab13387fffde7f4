"""The exact best tracks, found by scoring only those whose estimate is near the top."""

from collections.abc import Iterator

import numpy as np

from recoeval.core.arrays import Floats, Ints, Vectors
from recoeval.core.canonical import rounded
from recoeval.systems.playlist.signals import Weights, score
from recoeval.systems.playlist.tracks import Profile, Tracks

_BLOCKS_PER_WANTED = 32
_WIDENING = 8


def best_first(
    tracks: Tracks, codes: Ints, profile: Profile, weights: Weights
) -> tuple[Ints, Floats]:
    """`codes`, which are ascending, in the order of selection, and their exact scores."""
    scores = score(tracks.take(codes), profile, weights)
    order = np.argsort(-rounded(scores), kind="stable")
    return codes[order], scores[order]


def prefixes(
    tracks: Tracks,
    profile: Profile,
    weights: Weights,
    estimates: Vectors,
    margin: float,
    wanted: int,
) -> Iterator[tuple[Ints, Floats]]:
    """Ever longer beginnings of the exact order, from `wanted` tracks to all of them.

    Tracks with an estimate of minus infinity are left out.
    """
    while (bar := _reached_by(estimates, wanted)) > -np.inf:
        shortlist = np.flatnonzero(estimates >= np.float32(bar - 2 * margin))
        codes, scores = best_first(tracks, shortlist, profile, weights)
        # A track that reaches the bar beats all that were left off, and so do those ahead of it.
        certain = np.flatnonzero(estimates[codes] >= bar)[-1] + 1
        yield codes[:certain], scores[:certain]
        wanted = max(wanted, int(certain)) * _WIDENING
    yield best_first(tracks, np.flatnonzero(estimates > -np.inf), profile, weights)


def _reached_by(estimates: Vectors, wanted: int) -> float:
    """A value that at least `wanted` estimates reach, and seldom many more."""
    if wanted >= len(estimates):
        return -np.inf
    blocks = min(len(estimates), wanted * _BLOCKS_PER_WANTED)
    maxima = estimates[: len(estimates) // blocks * blocks].reshape(-1, blocks).max(axis=0)
    maxima.partition(blocks - wanted)
    return float(maxima[blocks - wanted])
