"""Float32 estimates of every track's score, each within a known margin of the exact one."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from recoeval.core.arrays import Floats, Vectors
from recoeval.systems.playlist.index import Index
from recoeval.systems.playlist.signals import ERA_SPAN, NEUTRAL, POPULARITY_SPAN, SIGNALS
from recoeval.systems.playlist.tracks import Profiles, Tracks

_BATCH_VALUES = 1 << 25
_BATCH_PROFILES = 32
# The most that popularity or era may cost. Twice this many steps still fit 16 bits.
_STEPS = 16000
# Float32 roundings outside the dot product: of its two factors, the other terms and their sum.
_OTHER_ROUNDINGS = 24


def _ends(values: Floats) -> tuple[int, int]:
    """Whole numbers around all values, so also around any mean of them, rounded or not."""
    known = values[~np.isnan(values)]
    return (math.floor(known.min()), math.ceil(known.max())) if len(known) else (0, 0)


class _Distance:
    """The whole steps that each track loses by its distance from a target, right to within one.

    A distance of `span` loses `steps`, and with `floored` none loses more.
    """

    def __init__(self, values: Floats, span: float, steps: float, *, floored: bool) -> None:
        self._lowest, self._slope = _ends(values)[0], steps / span
        missing = np.isnan(values)
        # A track without a value is put out of reach, so that it always loses its cap.
        places = np.where(missing, 2 * _STEPS, np.rint((values - self._lowest) * self._slope))
        caps = np.where(missing, round(steps * (1 - NEUTRAL)), round(steps) if floored else _STEPS)
        self._places, self._caps = places.astype(np.int16), caps.astype(np.int16)

    def applies(self, target: float) -> bool:
        return bool(self._slope) and not math.isnan(target)

    def lost(self, target: float, out: NDArray[np.int16]) -> NDArray[np.int16]:
        np.subtract(self._places, round((target - self._lowest) * self._slope), out=out)
        return np.minimum(np.abs(out, out=out), self._caps, out=out)


class Estimator:
    """An estimate is the score times a positive factor, plus a constant, to within `margin`."""

    def __init__(self, tracks: Tracks, index: Index, shares: Floats) -> None:
        share = dict(zip(SIGNALS, shares.tolist(), strict=True))
        nearness = [
            (tracks.popularity, POPULARITY_SPAN, share["popularity"]),
            (tracks.year, ERA_SPAN, share["era"]),
        ]
        losses = [part * np.ptp(np.array(_ends(of), float)) / span for of, span, part in nearness]
        scale = _STEPS / float(max(1, *losses))
        self._index, self._steps = index, {name: part * scale for name, part in share.items()}
        self._popularity = _Distance(
            tracks.popularity, POPULARITY_SPAN, self._steps["popularity"], floored=False
        )
        self._era = _Distance(tracks.year, ERA_SPAN, self._steps["era"], floored=True)
        # In any order of summation, n float32 operations err by at most n x eps / 2 times the sum
        # of the terms' sizes, which here is below 3 x _STEPS. Each distance adds one step.
        roundings = len(index.linear) + _OTHER_ROUNDINGS
        distances = bool(share["popularity"]) + bool(share["era"])
        self.margin = roundings * float(np.finfo(np.float32).eps) / 2 * 3 * _STEPS + distances
        # Fresh memory for each request would cost more in page faults than a pass over it.
        self._buffer = np.empty((0, len(tracks)), np.float32)
        # Every pass works in the same memory, which then stays in the processor's cache.
        self._scratch = np.empty(len(tracks), np.float32)
        self._halves = list(self._scratch.view(np.int16).reshape(2, len(tracks)))

    def batches(self, profiles: Profiles) -> Iterator[tuple[Profiles, Vectors]]:
        """Some profiles at a time, and a row of estimates for each that lasts until the next."""
        linear = self._index.linear
        size = linear.shape[1]
        step = max(1, min(len(profiles), _BATCH_PROFILES, _BATCH_VALUES // max(1, size)))
        if len(self._buffer) < step:
            self._buffer = np.empty((step, size), np.float32)
        for start in range(0, len(profiles), step):
            batch = profiles.block(start, start + step)
            factors = np.empty((len(batch), len(linear)), np.float32)
            factors[:, -1] = self._steps["novelty"]
            factors[:, :-1] = batch.directions * (self._steps["sonic"] / 2)
            totals = np.matmul(factors, linear, out=self._buffer[: len(batch)])
            for who, total in enumerate(totals):
                self._add_metadata(total, batch, who)
            yield batch, totals

    def _add_metadata(self, total: Vectors, profiles: Profiles, who: int) -> None:
        lost = None
        for distance, target in (
            (self._popularity, profiles.popularity.item(who)),
            (self._era, profiles.year.item(who)),
        ):
            if not distance.applies(target):
                continue
            if lost is None:
                lost = distance.lost(target, self._halves[0])
            else:
                lost += distance.lost(target, self._halves[1])
        if lost is not None:
            total -= lost
        for tags, wanted, steps in (
            (self._index.styles, profiles.styles.row(who), self._steps["style"]),
            (self._index.genres, profiles.genres.row(who), self._steps["genre"]),
        ):
            if steps and len(wanted):
                tags.add_jaccard(total, wanted, steps, self._scratch)
