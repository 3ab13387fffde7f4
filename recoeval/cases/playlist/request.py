"""The settings of a playlist request, and the queries made from seed tracks or from playlists."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from recoeval.model.arrays import Ints, Ragged
from recoeval.model.case import (
    Case,
    Constraint,
    GroupCap,
    Judgments,
    PlaylistControls,
    Queries,
    Range,
    Request,
)
from recoeval.model.components import CaseSettings
from recoeval.model.corpus import Corpus, Tags
from recoeval.model.errors import InputError, MisfitError
from recoeval.model.id_matching import explain_mismatch
from recoeval.model.ids import Ids
from recoeval.model.settings import Settings

_SHOWN_IDS = 5

_SEED_COUNTS = {"1": 1, "2-4": 2, "5-9": 5, "10-24": 10, "25+": 25}


class WeightSettings(Settings):
    sonic: NonNegativeFloat
    popularity: NonNegativeFloat
    style: NonNegativeFloat
    genre: NonNegativeFloat
    era: NonNegativeFloat
    novelty: NonNegativeFloat

    @model_validator(mode="after")
    def _weighs_something(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("some signal needs a weight above zero")
        return self


class PlaylistCaseSettings(CaseSettings):
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys | {
        "year_min",
        "year_max",
        "artist_max",
        "min_score",
        "mode",
        "per_seed_limit",
        "weights",
    }

    year_min: int | None = None
    year_max: int | None = None
    artist_max: PositiveInt | None = None
    min_score: float | None = None
    mode: Literal["recommend", "average", "frequency"]
    per_seed_limit: PositiveInt
    weights: WeightSettings

    @model_validator(mode="after")
    def _window_is_in_order(self) -> Self:
        first, last = self.year_min, self.year_max
        if first is not None and last is not None and first > last:
            raise ValueError("year_min is above year_max")
        return self

    def request(self, data: Case) -> Request:
        fields = {} if data.corpus is None else data.corpus.fields
        rules: list[Constraint] = []
        if self.year_min is not None or self.year_max is not None:
            if "year" not in fields:
                raise MisfitError(
                    "a year window needs years, and the catalogue has no such column",
                    "case.year_max" if self.year_min is None else "case.year_min",
                    "name the column with case.columns.year, or remove the window",
                )
            rules.append(Range("year", self.year_min, self.year_max))
        artist_max = self.artist_max if "artist" in fields else None
        if artist_max is not None:
            rules.append(GroupCap("artist", artist_max))
        declared = super().request(data)
        window = {"year_min": self.year_min, "year_max": self.year_max}
        return replace(
            declared,
            constraints=(*rules, *declared.constraints),
            min_score=self.min_score,
            playlist=PlaylistControls(self.mode, self.per_seed_limit, self.weights.model_dump()),
            controls={**window, "artist_max": artist_max},
        )


def playlist_case(corpus: Corpus, queries: Queries) -> Case:
    return Case(
        queries,
        corpus,
        human_measure="listening_preference",
        review_questions=("Which playlist would you rather hear after these seed tracks?",),
    )


def one_request(corpus: Corpus, seed_items: Sequence[str]) -> Case:
    if not seed_items:
        raise InputError("a request needs a seed", "case.seed_items", "list at least one id")
    codes = corpus.ids.find(seed_items)
    if unknown := [item for item, code in zip(seed_items, codes, strict=True) if code < 0]:
        cause = explain_mismatch(corpus.ids, unknown)
        raise InputError(
            f"the library has no track with the id {_some(unknown)}",
            "case.seed_items",
            f"ids are compared as text, and these differ by {cause}"
            if cause
            else f"use the library's ids, such as {_some(corpus.ids.tolist())}",
        )
    rows = Ragged.from_rows([np.unique(codes)])
    return playlist_case(corpus, Queries(Ids(["request"]), seed_items=rows))


def halved_playlists(corpus: Corpus, playlists: Tags, seed: int, origin: str) -> Case:
    """Make a request of each playlist: half of its tracks are seeds, and the rest are hidden.

    `playlists` has each track's playlists. The odd track of a playlist is a seed.
    """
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


def _some(ids: Sequence[str]) -> str:
    return ", ".join(map(repr, ids[:_SHOWN_IDS])) + (", ..." if len(ids) > _SHOWN_IDS else "")


def _keys(ids: Ids, salt: str) -> NDArray[np.uint64]:
    """Hash each id alone, so that a change to one playlist does not redraw the others."""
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
