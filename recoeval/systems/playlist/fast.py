"""The fast playlist selector, and the lossy retriever behind `retriever=bounded`."""

from collections.abc import Iterator, Mapping
from time import perf_counter

import numpy as np

from recoeval.model.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.model.case import Queries, Run
from recoeval.model.context import Context
from recoeval.model.hashing import DECIMALS, rounded
from recoeval.model.progress import progress
from recoeval.systems.eligibility import GroupCaps, allowed_items, passed_over
from recoeval.systems.playlist.oracle import Picks
from recoeval.systems.playlist.shortlist import ScoredItems, TrackRanker, index_of
from recoeval.systems.playlist.signals import SIGNALS, Profiles, library, shares_of

# Caps usually pass over a few tracks, and a longer first shortlist is cheaper than a second one.
_HEADROOM = 3
# Scoring a track exactly costs about as much as estimating this many.
_ESTIMATES_PER_SCORE = 40
_NOTHING = ScoredItems(np.empty(0, np.int64), np.empty(0), np.empty((len(SIGNALS), 0)))

_SMALLEST_CUT = 50
_CUT_PER_ITEM = 4


class FastSelector:
    """The production selector: a float32 pass over the library, then exact shortlist scores."""

    def __init__(self, context: Context, weights: Mapping[str, float]) -> None:
        assert context.request.playlist is not None
        self._tracks, self._ranker = library(context), TrackRanker(context, shares_of(weights))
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
        """Select from the first prefix of the ranking that is long enough to settle the list."""
        for ranked in order:
            reaching = _reaching(ranked.scores, least)
            taken = self._caps.select(ranked.codes[:reaching], limit)
            if len(taken) == limit or reaching < len(ranked):
                break
        return ranked[taken], passed_over(ranked.codes, taken)


def _reaching(scores: Floats, least: float | None) -> int:
    return len(scores) if least is None else int((scores.round(DECIMALS) >= least).sum())


class BoundedPools:
    """A deliberately lossy retriever: the union of six sources that are each cut short.

    They are the nearest vectors, a shared style, a shared genre, the nearest year, the nearest
    popularity and the fewest plays. Each is cut before the seeds are removed, and the first also
    before the constraints apply.
    """

    def __init__(self, context: Context) -> None:
        request, controls = context.request, context.request.playlist
        assert controls is not None and request.limit is not None
        self._tracks, index = library(context), index_of(context)
        self._by_sound = TrackRanker(context, shares_of({"sonic": 1}))
        self._per_seed = controls.mode == "frequency"
        length = controls.per_seed_limit if self._per_seed else request.limit
        self._cut = min(max(_SMALLEST_CUT, _CUT_PER_ITEM * length), len(self._tracks))
        self._allowed = allowed_items(context.items, request)
        self._no_vector = np.flatnonzero(self._tracks.norms == 0)
        allowed = np.flatnonzero(self._allowed)
        self._styles = self._first_allowed(index.styles.postings)
        self._genres = self._first_allowed(index.genres.postings)
        self._years = _Nearest(self._tracks.year, allowed, self._cut)
        self._popularities = _Nearest(self._tracks.popularity, allowed, self._cut)
        self._least_played = _Nearest(np.fmax(self._tracks.plays, 0), allowed, self._cut).to(0)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        seed_items = (
            Ragged.empty(len(queries)) if queries.seed_items is None else queries.seed_items
        )
        pools, seconds = [], []
        with progress("gathering candidates", len(queries)) as advance:
            for row in range(len(queries)):
                started = perf_counter()
                pools.append(self._pool(seed_items.row(row))[:depth])
                seconds.append(perf_counter() - started)
                advance(1)
        return Run(Ragged.from_rows(pools), latency_ms=np.array(seconds) * 1000)

    def _pool(self, seed_items: Ints) -> Ints:
        """Interleave the sources, so that a cut to any depth draws on them all."""
        profiles = (self._tracks.each_profile if self._per_seed else self._tracks.profile)(
            seed_items
        )
        sources = [seed_items[:0], *self._sources(profiles)]
        ranks = np.concatenate([np.arange(len(source)) for source in sources])
        codes = np.concatenate(sources)[np.argsort(ranks, kind="stable")]
        codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
        pool: Ints = codes[self._allowed[codes] & ~np.isin(codes, seed_items)]
        return pool

    def _sources(self, profiles: Profiles) -> Iterator[Ints]:
        orders = self._by_sound.search(profiles, None, self._no_vector, self._cut)
        for who, order in enumerate(orders):
            if profiles.directions[who].any():
                yield next(order).codes[: self._cut]
            yield np.unique(self._styles.take(profiles.styles.row(who)).codes)[: self._cut]
            yield np.unique(self._genres.take(profiles.genres.row(who)).codes)[: self._cut]
            yield self._years.to(profiles.year[who])
            yield self._popularities.to(profiles.popularity[who])
            yield self._least_played

    def _first_allowed(self, postings: Ragged) -> Ragged:
        return postings.where(self._allowed[postings.codes]).head(self._cut)


class _Nearest:
    """The allowed tracks whose number is nearest a target, ties by id."""

    def __init__(self, values: Floats, allowed: Ints, cut: int) -> None:
        known = allowed[~np.isnan(values[allowed])]
        counts = np.unique(values[known], return_counts=True)[1]
        by_value = Ragged(offsets_from(counts), known[np.argsort(values[known], kind="stable")])
        # No more than `cut` tracks with one value can ever be taken.
        self._codes = np.sort(by_value.head(cut).codes)
        self._values, self._cut = values[self._codes], cut

    def to(self, target: float) -> Ints:
        if np.isnan(target):
            return self._codes[:0]
        distances = rounded(abs(self._values - target))
        return self._codes[np.argsort(distances, kind="stable")[: self._cut]]
