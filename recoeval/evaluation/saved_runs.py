"""A run that is already in memory, as a system, so that the Python API takes the jobs' path."""

from dataclasses import dataclass
from typing import Any

from pydantic import PrivateAttr

from recoeval.core.case import Queries
from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.core.run import Run


@dataclass(frozen=True)
class _Given:
    run: Run

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return self.run


class GivenRun(RetrieverSettings):
    _run: Any = PrivateAttr()

    @classmethod
    def of(cls, run: Run) -> "GivenRun":
        settings = cls(type="given")
        settings._run = run
        return settings

    def build(self, context: Context) -> Retriever:
        return _Given(self._run)
