"""Each playlist becomes a request: half of its tracks are seeds, and the rest are hidden."""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from recoeval.cases.playlist.settings import playlist_case
from recoeval.core.arrays import Ints, Ragged
from recoeval.core.case import Case, Judgments, Queries
from recoeval.core.corpus import Corpus, Tags
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids

_SEED_COUNTS = {"1": 1, "2-4": 2, "5-9": 5, "10-24": 10, "25+": 25}


def halved_playlists(corpus: Corpus, playlists: Tags, seed: int, origin: str) -> Case:
    """`playlists` has each track's playlists. The odd track of a playlist is a seed."""
    members = Ragged.from_pairs(len(playlists.names), playlists.rows.codes, playlists.rows.owners())
    usable = np.flatnonzero(members.lengths > 1)
    if not len(usable):
        raise InputError(
            "no playlist has two tracks, so none can be split into seeds and judgments",
            origin,
            "check case.columns.playlist, or set case.seed_items=[ID,ID] for one request",
        )
    left_out = len(members) - len(usable)
    ids, members = Ids(playlists.names.take(usable)), members.take(usable)
    rows = members.owners()
    lots = _mixed(_keys(ids, f"{seed}/playlist")[rows] + _keys(corpus.ids, "track")[members.codes])
    draws = np.empty(len(rows), np.int64)
    draws[np.lexsort((lots, rows))] = np.arange(len(rows)) - members.offsets[rows]
    is_seed = 2 * draws < members.lengths[rows]
    seed_items, hidden = members.where(is_seed), members.where(~is_seed)
    note = f"{left_out} of {left_out + len(ids)} playlists have one track, and were left out."
    return replace(
        playlist_case(corpus, Queries(ids, seed_items=seed_items)),
        judgments=Judgments(replace(hidden, values=np.ones(len(hidden.codes)))),
        slices=_by_seed_count(seed_items.lengths),
        details={"one_track_playlists": left_out},
        observations=[note] if left_out else [],
    )


def _keys(ids: Ids, salt: str) -> NDArray[np.uint64]:
    """From the ids alone, so that a change to one playlist does not redraw the others."""
    digests = (hashlib.sha256(f"{salt}/{name}".encode()).digest()[:8] for name in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    keys ^= keys >> np.uint64(31)
    return keys


def _by_seed_count(counts: Ints) -> dict[str, Ints]:
    bands = np.searchsorted(list(_SEED_COUNTS.values()), counts, side="right") - 1
    return {
        f"seeds={name}": np.flatnonzero(bands == band)
        for band, name in enumerate(_SEED_COUNTS)
        if band in bands
    }
