"""Candidate pools from six sources that are each cut short: a deliberately lossy retriever."""

from collections.abc import Iterator, Sequence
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
from recoeval.systems.playlist.shortlist import prefixes
from recoeval.systems.playlist.tracks import Profile, library

_SMALLEST_CUT = 50
_CUT_PER_ITEM = 4
_SONIC_ALONE = {"sonic": 1.0}


class _Nearest:
    """The allowed tracks whose number is nearest a target, ties by id."""

    def __init__(self, values: Floats, allowed: Ints, cut: int) -> None:
        known = allowed[~np.isnan(values[allowed])]
        counts = np.unique(values[known], return_counts=True)[1]
        by_value = Ragged(offsets_from(counts), known[np.argsort(values[known], kind="stable")])
        # No more than `cut` tracks with one value can ever be taken.
        self._codes = np.sort(by_value.head(cut).codes)
        self._values, self._cut = values[self._codes], cut

    def to(self, target: float | None) -> Ints:
        if target is None:
            return self._codes[:0]
        distances = rounded(abs(self._values - target))
        return self._codes[np.argsort(distances, kind="stable")[: self._cut]]


class BoundedPools:
    def __init__(self, context: Context) -> None:
        request, controls = context.request, context.request.playlist
        assert controls is not None and request.limit is not None
        self._tracks, self._index = library(context), index_of(context)
        self._per_seed, self._allow_seen = controls.mode == "frequency", request.allow_seen
        length = controls.per_seed_limit if self._per_seed else request.limit
        self._cut = min(max(_SMALLEST_CUT, _CUT_PER_ITEM * length), len(self._tracks))
        self._allowed = allowed_items(context.items, request)
        self._no_vector = np.flatnonzero(~self._tracks.has_vector)
        allowed = np.flatnonzero(self._allowed)
        self._styles = self._first_allowed(self._index.styles.postings)
        self._genres = self._first_allowed(self._index.genres.postings)
        self._years = _Nearest(self._tracks.year, allowed, self._cut)
        self._popularities = _Nearest(self._tracks.popularity, allowed, self._cut)
        self._least_played = _Nearest(np.fmax(self._tracks.plays, 0), allowed, self._cut).to(0)

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        seeds = Ragged.empty(len(queries)) if queries.seeds is None else queries.seeds
        pools, seconds = [], []
        with progress("gathering candidates", len(queries)) as advance:
            for row in range(len(queries)):
                started = perf_counter()
                pools.append(self._pool(seeds.row(row))[:depth])
                seconds.append(perf_counter() - started)
                advance(1)
        return Run(Ragged.from_rows(pools), latency_ms=np.array(seconds) * 1000)

    def _pool(self, seeds: Ints) -> Ints:
        """The sources take turns, so that a cut to some depth draws on them all."""
        groups = seeds[:, None] if self._per_seed else [seeds]
        sources = [seeds[:0], *self._sources([self._tracks.profile(group) for group in groups])]
        ranks = np.concatenate([np.arange(len(source)) for source in sources])
        codes = np.concatenate(sources)[np.argsort(ranks, kind="stable")]
        codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
        codes = codes[self._allowed[codes]]
        return codes if self._allow_seen else codes[~np.isin(codes, seeds)]

    def _sources(self, profiles: Sequence[Profile]) -> Iterator[Ints]:
        heard = [profile for profile in profiles if profile.direction is not None]
        for profile, rough in zip(heard, self._index.estimates(heard, _SONIC_ALONE), strict=True):
            rough[self._no_vector] = -np.inf
            nearest, _ = next(
                prefixes(self._tracks, profile, _SONIC_ALONE, rough, self._index.margin, self._cut)
            )
            yield nearest[: self._cut]
        for profile in profiles:
            yield np.unique(self._styles.take(profile.styles).codes)[: self._cut]
            yield np.unique(self._genres.take(profile.genres).codes)[: self._cut]
            yield self._years.to(profile.year)
            yield self._popularities.to(profile.popularity)
            yield self._least_played

    def _first_allowed(self, postings: Ragged) -> Ragged:
        return postings.where(self._allowed[postings.codes]).head(self._cut)
