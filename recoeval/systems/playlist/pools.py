"""Candidate pools from six sources that are each cut short: a deliberately lossy retriever."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.core.canonical import rounded
from recoeval.core.case import Queries
from recoeval.core.context import Context
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.systems.eligibility import allowed_items
from recoeval.systems.playlist.index import index_of
from recoeval.systems.playlist.shortlist import Ranker
from recoeval.systems.playlist.signals import shares_of
from recoeval.systems.playlist.tracks import Profiles, library

_SMALLEST_CUT = 50
_CUT_PER_ITEM = 4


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


class BoundedPools:
    def __init__(self, context: Context) -> None:
        request, controls = context.request, context.request.playlist
        assert controls is not None and request.limit is not None
        self._tracks, index = library(context), index_of(context)
        self._by_sound = Ranker(context, shares_of({"sonic": 1}))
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
        """The sources take turns, so that a cut to some depth draws on them all."""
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
