"""A playlist request's controls, and the case that they are put to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from recoeval.core.arrays import Ragged
from recoeval.core.case import Case, Queries
from recoeval.core.components import CaseSettings
from recoeval.core.corpus import Corpus
from recoeval.core.errors import InputError, MisfitError
from recoeval.core.id_matching import explain_mismatch
from recoeval.core.ids import Ids
from recoeval.core.request import Constraint, GroupCap, PlaylistControls, Range, Request
from recoeval.core.settings import Settings

_SHOWN_IDS = 5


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


def _some(ids: Sequence[str]) -> str:
    return ", ".join(map(repr, ids[:_SHOWN_IDS])) + (", ..." if len(ids) > _SHOWN_IDS else "")
