"""The settings that a user's log and the generated one share."""

from dataclasses import replace
from typing import ClassVar, Literal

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
    id: Text | None = None
    title: Text | None = None
    vector: Texts | None = None


class LogCaseSettings(CaseSettings):
    # Whether a repeat can be a test item is part of the split.
    request_keys: ClassVar[frozenset[str]] = CaseSettings.request_keys - {"allow_seen"}
    operational: ClassVar[frozenset[str]] = frozenset({"write_split"})

    split: Literal["time", "leave_last", "random"]
    cutoff: Text
    min_rating: float | None = None
    graded: bool
    write_split: LocalPath | None = None

    def uses_seed(self) -> bool:
        return self.split == "random"

    def request(self, data: Case) -> Request:
        assert data.corpus is not None
        request = super().request(data)
        return replace(request, constraints=with_field_names(request.constraints, data.corpus, {}))
