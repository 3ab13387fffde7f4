"""The production selector: a float32 pass over the library, then exact scores for a shortlist."""

from collections.abc import Iterator, Mapping

import numpy as np

from recoeval.core.arrays import Floats, Ints
from recoeval.core.canonical import DECIMALS
from recoeval.core.context import Context
from recoeval.systems.eligibility import GroupCaps, allowed_items, passed_over
from recoeval.systems.playlist.responses import Picks
from recoeval.systems.playlist.shortlist import Ranker, ScoredItems
from recoeval.systems.playlist.signals import SIGNALS, shares_of
from recoeval.systems.playlist.tracks import Profiles, library

# Caps usually pass over a few tracks, and a longer first shortlist is cheaper than a second one.
_HEADROOM = 3
# Scoring a track exactly costs about as much as estimating this many.
_ESTIMATES_PER_SCORE = 40
_NOTHING = ScoredItems(np.empty(0, np.int64), np.empty(0), np.empty((len(SIGNALS), 0)))


class FastSelector:
    def __init__(self, context: Context, weights: Mapping[str, float]) -> None:
        assert context.request.playlist is not None
        self._tracks, self._ranker = library(context), Ranker(context, shares_of(weights))
        self._request, self._controls = context.request, context.request.playlist
        self._limit = context.request.limit or len(self._tracks)
        self._caps = GroupCaps(context.items, context.request)
        self._allowed = allowed_items(context.items, context.request)
        self._penalty = None
        if not self._allowed.all():
            self._penalty = np.where(self._allowed, np.float32(0), np.float32(-np.inf))

    def __call__(self, seed_items: Ints, pool: Ints | None) -> Picks:
        if pool is not None:
            pool = np.setdiff1d(pool[pool < len(self._tracks)], seed_items)
            pool = pool[self._allowed[pool]]
        if self._controls.mode == "frequency":
            return self._by_votes(seed_items, pool)
        profile = self._tracks.profile(seed_items)
        order = next(self._orders(profile, seed_items, pool, self._limit))
        chosen, passed = self._choose(order, self._limit, self._request.min_score)
        positions, voters = np.arange(len(chosen)), np.zeros(len(chosen), np.int64)
        return Picks(chosen.codes, chosen.scores, profile, positions, voters, chosen.values, passed)

    def _by_votes(self, seed_items: Ints, pool: Ints | None) -> Picks:
        profiles, each = self._tracks.each_profile(seed_items), self._controls.per_seed_limit
        orders = self._orders(profiles, seed_items, pool, each)
        ballots = [self._choose(order, each, None)[0] for order in orders]
        voters = np.arange(len(ballots)).repeat([len(ballot) for ballot in ballots])
        ballots.append(_NOTHING)
        voted = np.concatenate([ballot.codes for ballot in ballots])
        codes, track_of, votes = np.unique(voted, return_inverse=True, return_counts=True)
        means = np.bincount(track_of, np.concatenate([ballot.scores for ballot in ballots])) / votes
        order = np.lexsort((-votes, -means.round(DECIMALS)))
        order = order[: _reaching(means[order], self._request.min_score)]
        places = self._caps.select(codes[order], self._limit)
        taken, passed = order[places], passed_over(codes[order], places)
        position_of = np.full(len(codes), -1)
        position_of[taken] = np.arange(len(taken))
        counted = position_of[track_of] >= 0
        values = np.concatenate([ballot.values for ballot in ballots], axis=1)[:, counted]
        positions = position_of[track_of][counted]
        return Picks(
            codes[taken], means[taken], profiles, positions, voters[counted], values, passed
        )

    def _orders(
        self, profiles: Profiles, seed_items: Ints, pool: Ints | None, limit: int
    ) -> Iterator[Iterator[ScoredItems]]:
        penalty = self._penalty
        if pool is not None:
            if len(pool) * _ESTIMATES_PER_SCORE < len(self._tracks):
                return self._ranker.among(profiles, pool)
            penalty = np.full(len(self._tracks), -np.inf, np.float32)
            penalty[pool] = 0
        wanted = limit * _HEADROOM if self._caps else limit
        return self._ranker.search(profiles, penalty, seed_items, wanted)

    def _choose(
        self, order: Iterator[ScoredItems], limit: int, least: float | None
    ) -> tuple[ScoredItems, Ints]:
        """Select from the first beginning of the order that is long enough to settle the list."""
        for ranked in order:
            reaching = _reaching(ranked.scores, least)
            taken = self._caps.select(ranked.codes[:reaching], limit)
            if len(taken) == limit or reaching < len(ranked):
                break
        return ranked[taken], passed_over(ranked.codes, taken)


def _reaching(scores: Floats, least: float | None) -> int:
    return len(scores) if least is None else int((scores.round(DECIMALS) >= least).sum())
