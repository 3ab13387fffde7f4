"""The exact best tracks, found by scoring only those whose estimate is near the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Vectors
from recoeval.core.canonical import DECIMALS
from recoeval.core.context import Context
from recoeval.systems.playlist.estimates import Estimator
from recoeval.systems.playlist.index import index_of
from recoeval.systems.playlist.signals import signal_values, weighted_mean
from recoeval.systems.playlist.tracks import Profiles, library

_BLOCKS_PER_WANTED = 30
_WIDENING = 8
# Shortlists are scored together, which saves calls, unless ties have made them long.
_SCORED_TOGETHER = 1 << 16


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
        """Best first. Ties keep their order, so the codes must be ascending."""
        return (-self.scores.round(DECIMALS)).argsort(kind="stable")

    def best_first(self) -> Self:
        return self[self.order()]


class Ranker:
    """For each profile, ever longer beginnings of the exact order, up to the whole of it."""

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

        The first beginning holds at least `wanted` tracks. Read each order before taking the next.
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
