"""The settings that a user's log and the generated one share."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from recoeval.cases.items.columns import with_field_names
from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.request import Request
from recoeval.core.settings import LocalPath, Settings, Text, Texts


class ColumnSettings(Settings):
    user: Text | None = None
    item: Text | None = None
    rating: Text | None = None
    time: Text | None = None
    session: Text | None = None
    event: Text | None = None
    id: Text | None = None
    title: Text | None = None
    vector: Texts | None = None
    users_id: Text | None = None


class LogCaseSettings(CaseSettings):
    # Whether a repeat can be a test item is part of the split, and so is the side to measure.
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys - {"allow_seen", "part"}
    has_validation_side: ClassVar[bool] = True
    operational: ClassVar[frozenset[str]] = frozenset({"write_split"})

    split: Literal["time", "leave_last", "random", "next_item"]
    cutoff: Text
    min_rating: float | None = None
    graded: bool
    write_split: LocalPath | None = None
    since: Text | None = None
    until: Text | None = None
    folds: Annotated[int, Field(ge=1, le=100)] = 1
    horizon: Text | None = None
    events: Texts | None = None
    users: LocalPath | None = None

    @model_validator(mode="after")
    def _folds_follow_time(self) -> Self:
        if self.is_backtest() and self.split in ("leave_last", "random"):
            raise ValueError("case.folds and case.horizon need case.split=time or next_item")
        return self

    def is_backtest(self) -> bool:
        return self.folds > 1 or self.horizon is not None

    def has_sessions(self) -> bool:
        return False

    def uses_seed(self) -> bool:
        return self.split == "random"

    def request(self, data: Case) -> Request:
        assert data.corpus is not None
        request = super().request(data)
        return replace(request, constraints=with_field_names(request.constraints, data.corpus, {}))
