"""The plain playlist selector, and the strategy that turns any selector's picks into a run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Exclusion, GroupCap, Inclusion, ItemRule, Queries, Range, Run
from recoeval.model.context import Candidates, Context
from recoeval.model.corpus import Corpus, Field, Labels, Numbers
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.systems.playlist.signals import (
    SIGNALS,
    Profiles,
    Tracks,
    library,
    shares_of,
    signal_values,
    weighted_mean,
)

_STATES = ("observed", "neutral_missing", "not_applicable", "missing", "mixed")
_OBSERVED, _NEUTRAL_MISSING, _NOT_APPLICABLE, _MISSING, _MIXED = range(len(_STATES))
_IS_TAG_SIGNAL = np.array([name in ("style", "genre") for name in SIGNALS])[:, None]


class _Vote(NamedTuple):
    voter: int
    score: np.float64
    values: Floats


@dataclass(frozen=True, eq=False)
class Picks:
    """A playlist and the votes behind it. With one profile, each track has one vote.

    Each vote has a position in the list, a voter among the profiles, and a column of `values`.
    `passed_over` has the tracks that ranked ahead of the list's last and that a cap kept out.
    """

    codes: Ints
    scores: Floats
    profiles: Profiles
    positions: Ints
    voters: Ints
    values: Floats
    passed_over: Ints


# A selector takes the seeds and the retriever's candidates, or None for the whole library.
_Selector = Callable[[Ints, Ints | None], Picks]


@dataclass(frozen=True, eq=False)
class PlaylistStrategy:
    """Runs a selector for each query, and reports each signal's values and availability."""

    tracks: Tracks
    selector: _Selector

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        """Select each playlist. Latency covers selection and retrieval, but not the breakdown."""
        seed_items = (
            Ragged.empty(len(queries)) if queries.seed_items is None else queries.seed_items
        )
        offered = candidates.fetch()
        playlists, latency = [], np.zeros(len(queries))
        with progress("selecting playlists", len(queries)) as advance:
            for row in range(len(queries)):
                started = perf_counter()
                pool = None if offered.all_eligible else offered.lists.row(row)
                playlists.append(self.selector(seed_items.row(row), pool))
                latency[row] = (perf_counter() - started) * 1000
                advance(1)
        return Run(
            Ragged.from_rows(
                [picks.codes for picks in playlists], [rounded(picks.scores) for picks in playlists]
            ),
            passed_over=Ragged.from_rows([picks.passed_over for picks in playlists]),
            evidence=[{"signals": _breakdown(picks)} for picks in playlists],
            latency_ms=latency if offered.latency_ms is None else latency + offered.latency_ms,
            details={"availability": _availability(self.tracks, playlists)},
        )


class Oracle:
    """The plain selector: score every track, sort, and walk down the list.

    It shares only the formulas with the fast path, so that a fault in either shows as a difference.
    """

    def __init__(self, context: Context, weights: Mapping[str, float]) -> None:
        assert context.request.playlist is not None
        self._corpus, self._tracks = context.items, library(context)
        self._shares = shares_of(weights)
        self._request, self._controls = context.request, context.request.playlist
        self._caps = [rule for rule in context.request.constraints if isinstance(rule, GroupCap)]
        self._forbidden = np.zeros(len(self._corpus), bool)
        for rule in context.request.constraints:
            if isinstance(rule, ItemRule):
                self._forbidden |= _breaks(self._corpus.column(rule.field), rule)

    def __call__(self, seed_items: Ints, pool: Ints | None) -> Picks:
        is_out = self._forbidden.copy()
        if pool is not None:
            is_out |= ~np.isin(np.arange(len(is_out)), pool)
        is_out[seed_items] = True
        eligible = np.flatnonzero(~is_out)
        if self._controls.mode == "frequency":
            return self._by_votes(seed_items, eligible)
        profile = self._tracks.profile(seed_items)
        codes, scores, values, passed = self._best(
            profile, eligible, self._request.limit, self._request.min_score
        )
        return Picks(
            codes, scores, profile, np.arange(len(codes)), np.zeros_like(codes), values, passed
        )

    def _best(
        self, profile: Profiles, eligible: Ints, limit: int | None, least: float | None
    ) -> tuple[Ints, Floats, Floats, Ints]:
        values = signal_values(self._tracks, np.arange(len(self._tracks)), profile, 0)
        scores = weighted_mean(values, self._shares)
        ranked = eligible[np.argsort(-rounded(scores[eligible]), kind="stable")]
        codes, passed = self._walk(ranked, scores, limit, least)
        return codes, scores[codes], values[:, codes], passed

    def _by_votes(self, seed_items: Ints, eligible: Ints) -> Picks:
        votes: defaultdict[int, list[_Vote]] = defaultdict(list)
        for voter, seed in enumerate(seed_items.tolist()):
            profile = self._tracks.profile(np.array([seed]))
            ballot, scores, values, _ = self._best(
                profile, eligible, self._controls.per_seed_limit, None
            )
            for code, score, column in zip(ballot.tolist(), scores, values.T, strict=True):
                votes[code].append(_Vote(voter, score, column))
        means = np.zeros(len(self._tracks))
        for code, given in votes.items():
            means[code] = sum(vote.score for vote in given) / len(given)
        level = rounded(means)
        order = sorted(votes, key=lambda code: (-level[code], -len(votes[code]), code))
        codes, passed = self._walk(
            np.array(order, np.int64), means, self._request.limit, self._request.min_score
        )
        counted = [(at, vote) for at, code in enumerate(codes.tolist()) for vote in votes[code]]
        return Picks(
            codes,
            means[codes],
            self._tracks.each_profile(seed_items),
            np.array([at for at, _ in counted], np.int64),
            np.array([vote.voter for _, vote in counted], np.int64),
            np.array([vote.values for _, vote in counted]).reshape(-1, len(SIGNALS)).T,
            passed,
        )

    def _walk(
        self, ranked: Ints, scores: Floats, limit: int | None, least: float | None
    ) -> tuple[Ints, Ints]:
        if least is not None:
            ranked = ranked[rounded(scores[ranked]) >= least]
        taken: list[int] = []
        passed: list[int] = []
        counts: Counter[tuple[GroupCap, Hashable]] = Counter()
        for code in map(int, ranked):
            if len(taken) == limit:
                break
            groups = {(cap, key) for cap in self._caps for key in _keys(self._corpus, cap, code)}
            if all(counts[cap, key] < cap.max_per_value for cap, key in groups):
                counts.update(groups)
                taken.append(code)
            else:
                passed.append(code)
        return np.array(taken, np.int64), np.array(passed, np.int64)


def _keys(corpus: Corpus, cap: GroupCap, code: int) -> list[Hashable]:
    column = corpus.column(cap.field)
    if isinstance(column, Numbers):
        return [column.value_of(code)]
    if isinstance(column, Labels):
        return [int(column.codes[code])]
    return column.rows.row(code).tolist() or [None]


def _breaks(column: Field, rule: ItemRule) -> Mask:
    if isinstance(rule, Inclusion):
        return ~_breaks(column, Exclusion(rule.field, rule.include))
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


def _breakdown(picks: Picks) -> dict[str, list[float]]:
    """Each signal's value for each track, as a mean over the track's votes."""
    sums = np.zeros((len(picks.codes), len(SIGNALS)))
    np.add.at(sums, picks.positions, picks.values.T)
    means = sums.T / np.bincount(picks.positions)
    return dict(zip(SIGNALS, rounded(means).tolist(), strict=True))


def _availability(tracks: Tracks, playlists: Sequence[Picks]) -> dict[str, dict[str, int]]:
    counts: list[Counter[int]] = [Counter() for _ in SIGNALS]
    for picks in playlists:
        for count, states in zip(counts, _states(tracks, picks).tolist(), strict=True):
            count.update(states)
    return {
        name: {_STATES[state]: total for state, total in count.items()}
        for name, count in zip(SIGNALS, counts, strict=True)
    }


def _states(tracks: Tracks, picks: Picks) -> Ints:
    """For each signal and track, whether the value rests on data."""
    codes, profiles = picks.codes[picks.positions], picks.profiles
    track_has = _has_data(tracks.norms[codes] > 0, tracks, codes)
    profile_has = _has_data(
        np.count_nonzero(profiles.directions, axis=1)[picks.voters] > 0, profiles, picks.voters
    )
    lacking = np.where(
        _IS_TAG_SIGNAL, np.where(profile_has, _MISSING, _NOT_APPLICABLE), _NEUTRAL_MISSING
    )
    by_vote = np.where(track_has & profile_has, _OBSERVED, lacking)
    states = np.empty((len(SIGNALS), len(picks.codes)), np.int64)
    states[:, picks.positions] = by_vote
    signals, votes = (states[:, picks.positions] != by_vote).nonzero()
    states[signals, picks.positions[votes]] = _MIXED
    return states


def _has_data(has_vector: Mask, table: Tracks | Profiles, rows: Ints) -> Mask:
    return np.array(
        [
            has_vector,
            ~np.isnan(table.popularity[rows]),
            table.styles.lengths[rows] > 0,
            table.genres.lengths[rows] > 0,
            ~np.isnan(table.year[rows]),
            np.ones(len(rows), bool),
        ]
    )
