"""From a selector's picks to a run: the score breakdown and the availability of each signal."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.core.canonical import rounded
from recoeval.core.case import Queries
from recoeval.core.context import Candidates
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.systems.playlist.signals import SIGNALS, availability
from recoeval.systems.playlist.tracks import Profile, Tracks


@dataclass(frozen=True, eq=False)
class Picks:
    """A playlist. `voters` pairs each profile with the positions in it that it voted for."""

    codes: Ints
    scores: Floats
    voters: Sequence[tuple[Profile, Ints]]


# Seeds and candidates, as a retriever gave them; None offers the whole library.
Selector = Callable[[Ints, Ints | None], Picks]


@dataclass(frozen=True, eq=False)
class PlaylistStrategy:
    tracks: Tracks
    selector: Selector

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        seeds = Ragged.empty(len(queries)) if queries.seeds is None else queries.seeds
        offered = candidates.fetch()
        counts: dict[str, Counter[str]] = {name: Counter() for name in SIGNALS}
        lists, scores, evidence, seconds = [], [], [], []
        with progress("selecting playlists", len(queries)) as advance:
            for row in range(len(queries)):
                started = perf_counter()
                pool = None if offered.all_eligible else offered.lists.row(row)
                picks = self.selector(seeds.row(row), pool)
                values, states = _explain(self.tracks, picks)
                seconds.append(perf_counter() - started)
                lists.append(picks.codes)
                scores.append(rounded(picks.scores))
                evidence.append({"signals": values})
                for name, count in counts.items():
                    count.update(states[name])
                advance(1)
        latency = np.array(seconds) * 1000
        return Run(
            Ragged.from_rows(lists, scores),
            evidence=evidence,
            latency_ms=latency if offered.latency_ms is None else latency + offered.latency_ms,
            details={"availability": {name: dict(count) for name, count in counts.items()}},
        )


def _explain(tracks: Tracks, picks: Picks) -> tuple[dict[str, list[float]], dict[str, list[str]]]:
    """Each signal's value, as a mean over a track's votes, and its availability."""
    size = len(picks.codes)
    sums, votes = np.zeros((len(SIGNALS), size)), np.zeros(size)
    states = {name: [""] * size for name in SIGNALS}
    for profile, positions in picks.voters:
        if not len(positions):
            continue
        voted = tracks.take(picks.codes[positions])
        sums[:, positions] += [signal(voted, profile) for signal in SIGNALS.values()]
        votes[positions] += 1
        for name, found in availability(voted, profile).items():
            for position, state in zip(positions.tolist(), found, strict=True):
                states[name][position] = state if states[name][position] in ("", state) else "mixed"
    return dict(zip(SIGNALS, rounded(sums / votes).tolist(), strict=True)), states
