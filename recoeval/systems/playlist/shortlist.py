"""Finds the exact best tracks by scoring only those whose float32 estimate is near the top."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recoeval.model.arrays import Floats, Ints, Ragged, Vectors, offsets_from
from recoeval.model.context import Context
from recoeval.model.hashing import DECIMALS
from recoeval.systems.playlist.signals import (
    ERA_SPAN,
    NEUTRAL,
    POPULARITY_SPAN,
    SIGNALS,
    Profiles,
    Tracks,
    library,
    novelty,
    row_blocks,
    signal_values,
    weighted_mean,
)

_BLOCKS_PER_WANTED = 30
_WIDENING = 8
# Shortlists are scored together, which saves calls, unless ties have made them long.
_SCORED_TOGETHER = 1 << 16

_BATCH_VALUES = 1 << 25
_BATCH_PROFILES = 32
# The most that popularity or era may cost. Twice this many steps still fit 16 bits.
_STEPS = 16000
# Float32 roundings outside the dot product: of its two factors, the other terms and their sum.
_OTHER_ROUNDINGS = 24

_Counts = NDArray[np.unsignedinteger[Any]]

# Above these shares of the library, a pass over all of it beats following posting lists.
_COMMON_TAG = 1 / 64
_MANY_POSTINGS = 1 / 16


@dataclass(frozen=True, eq=False)
class ScoredItems:
    """Tracks with their exact scores, and a column of signal values for each."""

    codes: Ints
    scores: Floats
    values: Floats

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, at: Ints | slice) -> Self:
        return type(self)(self.codes[at], self.scores[at], self.values[:, at])

    def order(self) -> Ints:
        """Return the positions, best first. Ties keep their order, so codes must be ascending."""
        return (-self.scores.round(DECIMALS)).argsort(kind="stable")

    def best_first(self) -> Self:
        return self[self.order()]


class TrackRanker:
    """Yields for each profile ever longer prefixes of the exact ranking, up to all of it."""

    def __init__(self, context: Context, shares: Floats) -> None:
        self._tracks, self._shares = library(context), shares
        self._estimator = Estimator(self._tracks, index_of(context), shares)

    def among(self, profiles: Profiles, pool: Ints) -> Iterator[Iterator[ScoredItems]]:
        """Scores every track of `pool`, which is ascending."""
        for who in range(len(profiles)):
            yield iter([self._score(profiles, who, pool).best_first()])

    def search(
        self, profiles: Profiles, penalty: Vectors | None, barred: Ints, wanted: int
    ) -> Iterator[Iterator[ScoredItems]]:
        """Searches the library, less `barred` and the tracks with a penalty of minus infinity.

        The first prefix holds at least `wanted` tracks. Read each order before taking the next.
        """
        for batch, estimates in self._estimator.batches(profiles):
            if penalty is not None:
                estimates += penalty
            estimates[:, barred] = -np.inf
            bars = [_reached_by(row, wanted) for row in estimates]
            shortlists = list(map(self._near, estimates, bars))
            for who, scored in enumerate(self._score_each(batch, shortlists)):
                yield self._widening(batch, who, estimates[who], bars[who], scored)

    def _widening(
        self, profiles: Profiles, who: int, estimates: Vectors, bar: float, shortlist: ScoredItems
    ) -> Iterator[ScoredItems]:
        while bar > -np.inf:
            order = shortlist.order()
            # A track that reaches the bar beats all that were left off, as do those ahead of it.
            certain = (estimates[shortlist.codes[order]] >= bar).nonzero()[0].item(-1) + 1
            yield shortlist[order[:certain]]
            bar = _reached_by(estimates, certain * _WIDENING)
            shortlist = self._score(profiles, who, self._near(estimates, bar))
        yield shortlist.best_first()

    def _near(self, estimates: Vectors, bar: float) -> Ints:
        return (estimates > np.float32(bar - 2 * self._estimator.margin)).nonzero()[0]

    def _score_each(self, profiles: Profiles, lists: Sequence[Ints]) -> Iterator[ScoredItems]:
        lengths = list(map(len, lists))
        if len(lists) == 1 or sum(lengths) > _SCORED_TOGETHER:
            yield from (self._score(profiles, who, codes) for who, codes in enumerate(lists))
            return
        scored = self._score(profiles, np.arange(len(lists)).repeat(lengths), np.concatenate(lists))
        for end, length in zip(np.cumsum(lengths).tolist(), lengths, strict=True):
            yield scored[end - length : end]

    def _score(self, profiles: Profiles, who: Ints | int, codes: Ints) -> ScoredItems:
        values = signal_values(self._tracks, codes, profiles, who)
        return ScoredItems(codes, weighted_mean(values, self._shares), values)


def _reached_by(estimates: Vectors, wanted: int) -> float:
    """A value that at least `wanted` estimates reach, and seldom many more."""
    if wanted >= len(estimates):
        return -np.inf
    # A block is every nth track. With a round n, ids that follow a pattern would crowd few blocks.
    blocks = min(len(estimates), wanted * _BLOCKS_PER_WANTED + 1)
    maxima = np.maximum.reduce(estimates[: len(estimates) // blocks * blocks].reshape(-1, blocks))
    maxima.partition(blocks - wanted)
    return float(maxima[blocks - wanted])


class Index:
    """The library laid out for one quick pass. Jobs with other weights or requests share it.

    `linear` has a column for each track: its unit vector, then its novelty.
    """

    def __init__(self, tracks: Tracks) -> None:
        self.linear = np.empty((tracks.vectors.shape[1] + 1, len(tracks)), np.float32)
        norms = np.where(tracks.norms > 0, tracks.norms, 1)
        for rows in row_blocks(tracks.vectors):
            self.linear[:-1, rows] = tracks.vectors[rows].T / norms[rows]
        self.linear[-1] = novelty(tracks.plays)
        self.styles, self.genres = _TagIndex(tracks.styles), _TagIndex(tracks.genres)


def index_of(context: Context) -> Index:
    return context.memo("playlist index", lambda: Index(library(context)))


class Estimator:
    """Estimates every track's score in float32.

    An estimate is the score times a positive factor, plus a constant, to within `margin`.
    """

    def __init__(self, tracks: Tracks, index: Index, shares: Floats) -> None:
        share = dict(zip(SIGNALS, shares.tolist(), strict=True))
        nearness = [
            (tracks.popularity, POPULARITY_SPAN, share["popularity"]),
            (tracks.year, ERA_SPAN, share["era"]),
        ]
        losses = [part * np.ptp(np.array(_bounds(of), float)) / span for of, span, part in nearness]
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
        """Yield batches of profiles with a row of estimates for each. The rows are reused."""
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


class _Distance:
    """The whole steps that each track loses by its distance from a target, right to within one.

    A distance of `span` loses `steps`, and with `floored` none loses more.
    """

    def __init__(self, values: Floats, span: float, steps: float, *, floored: bool) -> None:
        self._lowest, self._slope = _bounds(values)[0], steps / span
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


def _bounds(values: Floats) -> tuple[int, int]:
    """Return whole numbers that bound all values, and so any mean of them, rounded or not."""
    known = values[~np.isnan(values)]
    return (math.floor(known.min()), math.ceil(known.max())) if len(known) else (0, 0)


class _TagIndex:
    """An inverted index of tags. `postings` holds each tag's tracks, ascending."""

    def __init__(self, tags: Ragged) -> None:
        counts = np.bincount(tags.codes)
        # NumPy sorts 16-bit keys by radix.
        order = np.argsort(tags.codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        self.postings = Ragged(offsets_from(counts), tags.owners()[order].astype(np.intp))
        self._sizes = tags.lengths.astype(np.min_scalar_type(2 * int(tags.lengths.max(initial=0))))
        self._common = {}
        for tag in np.flatnonzero(counts > len(tags) * _COMMON_TAG).tolist():
            self._common[tag] = np.zeros(len(tags), np.uint8)
            self._common[tag][self.postings.row(tag)] = 1

    def add_jaccard(self, total: Vectors, wanted: Ints, weight: float, scratch: Vectors) -> None:
        """Add each track's weighted Jaccard similarity to `total`. `scratch` is as long."""
        tags = wanted.tolist()
        postings = [self.postings.row(tag) for tag in tags]
        if sum(map(len, postings)) >= len(total) * _MANY_POSTINGS:
            counts = self._counts(tags)
            total += _jaccard(counts, self._sizes, len(tags), weight, scratch)
        elif len(tags) == 1:
            np.add.at(total, postings[0], np.float32(weight) / self._sizes.take(postings[0]))
        else:
            touched = np.concatenate(postings)
            counts = np.zeros(len(total), self._sizes.dtype)
            np.add.at(counts, touched, counts.dtype.type(1))
            counts, sizes = counts.take(touched), self._sizes.take(touched)
            sums = _jaccard(counts, sizes, len(tags), weight, scratch[: len(touched)])
            sums += total.take(touched)
            # A track that stands in several postings is given the same sum each time.
            total[touched] = sums

    def _counts(self, tags: list[int]) -> _Counts:
        counts = np.zeros(len(self._sizes), self._sizes.dtype)
        for tag in tags:
            if tag in self._common:
                counts += self._common[tag]
            else:
                np.add.at(counts, self.postings.row(tag), counts.dtype.type(1))
        return counts


def _jaccard(shared: _Counts, sizes: _Counts, wanted: int, weight: float, out: Vectors) -> Vectors:
    either = sizes - shared
    # A track has at most half as many tags as its type can count.
    either = either.astype(
        np.promote_types(either.dtype, np.min_scalar_type(2 * wanted)), copy=False
    )
    either += wanted
    np.divide(shared, either, out=out, dtype=np.float32)
    out *= weight
    return out
