"""The plain selector: score every track, sort, and walk down the list.

It shares only the formulas with the fast path, so that a fault in either shows as a difference.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask
from recoeval.core.canonical import rounded
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus, Field, Labels, Numbers
from recoeval.core.request import Exclusion, GroupCap, Range
from recoeval.systems.playlist.responses import Picks
from recoeval.systems.playlist.signals import Weights, score
from recoeval.systems.playlist.tracks import library


class Oracle:
    def __init__(self, context: Context, weights: Weights) -> None:
        assert context.request.playlist is not None
        self._corpus, self._tracks, self._weights = context.items, library(context), weights
        self._request, self._controls = context.request, context.request.playlist
        self._caps = [rule for rule in context.request.constraints if isinstance(rule, GroupCap)]
        self._forbidden = np.zeros(len(self._corpus), bool)
        for rule in context.request.constraints:
            if not isinstance(rule, GroupCap):
                self._forbidden |= _breaks(self._corpus.column(rule.field), rule)

    def __call__(self, seeds: Ints, pool: Ints | None) -> Picks:
        is_out = self._forbidden.copy()
        if pool is not None:
            is_out |= ~np.isin(np.arange(len(is_out)), pool)
        if not self._request.allow_seen:
            is_out[seeds] = True
        eligible = np.flatnonzero(~is_out)
        if self._controls.mode == "frequency":
            return self._by_votes(seeds, eligible)
        profile = self._tracks.profile(seeds)
        scores = score(self._tracks, profile, self._weights)
        ranked = eligible[np.argsort(-rounded(scores[eligible]), kind="stable")]
        codes = self._walk(ranked, scores, self._request.limit, self._request.min_score)
        return Picks(codes, scores[codes], [(profile, np.arange(len(codes)))])

    def _by_votes(self, seeds: Ints, eligible: Ints) -> Picks:
        ballots = []
        votes: defaultdict[int, list[float]] = defaultdict(list)
        for seed in seeds.tolist():
            profile = self._tracks.profile(np.array([seed]))
            scores = score(self._tracks, profile, self._weights)
            ranked = eligible[np.argsort(-rounded(scores[eligible]), kind="stable")]
            ballot = self._walk(ranked, scores, self._controls.per_seed_limit, None)
            ballots.append((profile, ballot))
            for code in ballot.tolist():
                votes[code].append(scores[code])
        means = np.zeros(len(self._tracks))
        for code, given in votes.items():
            means[code] = np.cumsum(given)[-1] / len(given)
        level = rounded(means)
        order = sorted(votes, key=lambda code: (-level[code], -len(votes[code]), code))
        codes = self._walk(
            np.array(order, np.int64), means, self._request.limit, self._request.min_score
        )
        voters = [(profile, np.flatnonzero(np.isin(codes, ballot))) for profile, ballot in ballots]
        return Picks(codes, means[codes], voters)

    def _walk(self, ranked: Ints, scores: Floats, limit: int | None, least: float | None) -> Ints:
        if least is not None:
            ranked = ranked[rounded(scores[ranked]) >= least]
        taken: list[int] = []
        counts: Counter[tuple[GroupCap, Hashable]] = Counter()
        for code in map(int, ranked):
            if len(taken) == limit:
                break
            groups = {(cap, key) for cap in self._caps for key in _keys(self._corpus, cap, code)}
            if all(counts[cap, key] < cap.max_per_value for cap, key in groups):
                counts.update(groups)
                taken.append(code)
        return np.array(taken, np.int64)


def _keys(corpus: Corpus, cap: GroupCap, code: int) -> list[Hashable]:
    column = corpus.column(cap.field)
    if isinstance(column, Numbers):
        return [column.value_of(code)]
    if isinstance(column, Labels):
        return [int(column.codes[code])]
    return column.rows.row(code).tolist() or [None]


def _breaks(column: Field, rule: Range | Exclusion) -> Mask:
    if isinstance(rule, Range):
        assert isinstance(column, Numbers)
        broken = np.isnan(column.values)
        if rule.min is not None:
            broken |= column.values < rule.min
        if rule.max is not None:
            broken |= column.values > rule.max
        return broken
    if isinstance(column, Numbers):
        broken = np.zeros(len(column.values), bool)
        for value in rule.exclude:
            with suppress(ValueError):
                broken |= column.values == float(value)
        return broken
    unwanted = {value.casefold() for value in rule.exclude}
    named = [code for code, name in enumerate(column.names) if name.casefold() in unwanted]
    if isinstance(column, Labels):
        return np.isin(column.codes, named)
    broken = np.zeros(len(column.rows), bool)
    broken[column.rows.owners()[np.isin(column.rows.codes, named)]] = True
    return broken
