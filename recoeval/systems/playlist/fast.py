"""The production selector: a float32 pass over the library, then exact scores for a shortlist."""

from collections.abc import Iterator, Sequence

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.canonical import rounded
from recoeval.core.context import Context
from recoeval.systems.eligibility import GroupCaps, allowed_items
from recoeval.systems.playlist.index import index_of
from recoeval.systems.playlist.responses import Picks
from recoeval.systems.playlist.shortlist import best_first, prefixes
from recoeval.systems.playlist.signals import Weights
from recoeval.systems.playlist.tracks import Profile, library

# Caps usually pass over a few tracks, and a longer first shortlist is cheaper than a second one.
_HEADROOM = 3
# Scoring a track exactly costs about as much as estimating this many.
_ESTIMATES_PER_SCORE = 40


class FastSelector:
    def __init__(self, context: Context, weights: Weights) -> None:
        assert context.request.playlist is not None
        self._tracks, self._index, self._weights = library(context), index_of(context), weights
        self._request, self._controls = context.request, context.request.playlist
        self._caps = GroupCaps(context.items, context.request)
        self._allowed = allowed_items(context.items, context.request)
        self._penalty = None
        if not self._allowed.all():
            self._penalty = np.where(self._allowed, np.float32(0), np.float32(-np.inf))

    def __call__(self, seeds: Ints, pool: Ints | None) -> Picks:
        barred = seeds[:0] if self._request.allow_seen else seeds
        if pool is not None:
            pool = np.setdiff1d(pool[pool < len(self._tracks)], barred)
            pool = pool[self._allowed[pool]]
        if self._controls.mode == "frequency":
            return self._by_votes(seeds, barred, pool)
        profile = self._tracks.profile(seeds)
        limit = self._request.limit or len(self._tracks)
        (orders,) = self._orders([profile], barred, pool, limit)
        codes, scores = self._first(orders, limit, self._request.min_score)
        return Picks(codes, scores, [(profile, np.arange(len(codes)))])

    def _by_votes(self, seeds: Ints, barred: Ints, pool: Ints | None) -> Picks:
        profiles = [self._tracks.profile(seed) for seed in seeds[:, None]]
        each = self._controls.per_seed_limit
        ballots = [
            self._first(orders, each, None) for orders in self._orders(profiles, barred, pool, each)
        ]
        voted = np.concatenate([seeds[:0], *(codes for codes, _ in ballots)])
        given = np.concatenate([np.empty(0), *(scores for _, scores in ballots)])
        codes, track_of, votes = np.unique(voted, return_inverse=True, return_counts=True)
        means = np.bincount(track_of, given) / votes
        order = np.lexsort((-votes, -rounded(means)))
        taken, scores = self._first(
            iter([(codes[order], means[order])]),
            self._request.limit or len(codes),
            self._request.min_score,
        )
        position_of = np.full(len(codes), -1)
        position_of[np.searchsorted(codes, taken)] = np.arange(len(taken))
        ends = np.cumsum([len(ballot) for ballot, _ in ballots], dtype=np.int64)
        positions = np.split(position_of[track_of], ends)[:-1]
        voters = [(who, at[at >= 0]) for who, at in zip(profiles, positions, strict=True)]
        return Picks(taken, scores, voters)

    def _orders(
        self, profiles: Sequence[Profile], barred: Ints, pool: Ints | None, limit: int
    ) -> Iterator[Iterator[tuple[Ints, Floats]]]:
        """For each profile, ever longer beginnings of the eligible tracks' order."""
        tracks, weights, penalty = self._tracks, self._weights, self._penalty
        if pool is not None:
            if len(pool) * _ESTIMATES_PER_SCORE < len(tracks):
                yield from (iter([best_first(tracks, pool, one, weights)]) for one in profiles)
                return
            penalty = np.full(len(tracks), -np.inf, np.float32)
            penalty[pool] = 0
        wanted = limit * _HEADROOM if self._caps else limit
        for profile, rough in zip(profiles, self._index.estimates(profiles, weights), strict=True):
            if penalty is not None:
                rough += penalty
            rough[barred] = -np.inf
            yield prefixes(tracks, profile, weights, rough, self._index.margin, wanted)

    def _first(
        self, orders: Iterator[tuple[Ints, Floats]], limit: int, least: float | None
    ) -> tuple[Ints, Floats]:
        """Select from the first beginning that is long enough to settle the list."""
        for codes, scores in orders:
            reaching = len(codes) if least is None else np.count_nonzero(rounded(scores) >= least)
            taken = self._caps.select(codes[:reaching], limit)
            if len(taken) == limit or reaching < len(codes):
                break
        return codes[taken], scores[taken]
