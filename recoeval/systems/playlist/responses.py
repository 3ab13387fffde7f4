"""From a selector's picks to a run: the score breakdown and the availability of each signal."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged
from recoeval.core.canonical import rounded
from recoeval.core.case import Queries
from recoeval.core.context import Candidates
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.systems.playlist.signals import SIGNALS
from recoeval.systems.playlist.tracks import Profiles, Tracks

_STATES = ("observed", "neutral_missing", "not_applicable", "missing", "mixed")
_OBSERVED, _NEUTRAL_MISSING, _NOT_APPLICABLE, _MISSING, _MIXED = range(len(_STATES))
_IS_TAG_SIGNAL = np.array([name in ("style", "genre") for name in SIGNALS])[:, None]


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


# Seeds and candidates, as a retriever gave them; None offers the whole library.
Selector = Callable[[Ints, Ints | None], Picks]


@dataclass(frozen=True, eq=False)
class PlaylistStrategy:
    tracks: Tracks
    selector: Selector

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        """Latency is the selection's, and the retriever's where known. Explaining comes after."""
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
