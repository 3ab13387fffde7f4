"""What a running system was asked, retrieved and answered."""

from typing import Literal

from recoeval.core.case import Case
from recoeval.core.components import CaseSettings
from recoeval.core.settings import LocalPath, Text, Texts
from recoeval.core.settings import Settings as Keys


class Columns(Keys):
    id: Text | None = None
    question: Text | None = None
    contexts: Text | None = None
    answer: Text | None = None
    reference: Text | None = None
    latency: Text | None = None
    cost: Text | None = None


class Settings(CaseSettings):
    path: LocalPath
    columns: Columns
    slice_by: Texts | None
    latency_unit: Literal["ms", "s"] | None

    def load(self, seed: int) -> Case:
        from recoeval.cases.text.trace_file import read_traces

        columns = self.columns.model_dump(exclude_none=True)
        return read_traces(self.path, columns, self.slice_by, self.latency_unit)

    def unnamed_columns(self, case: Case) -> set[str]:
        return set(case.query_columns) if self.slice_by is None else set()

    def default_name(self) -> str | None:
        """Each day's file has another name, and all of them share one baseline."""
        return None
