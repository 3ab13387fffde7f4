"""Candidates from a saved run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from recoeval.core.case import Queries
from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.core.settings import LocalPath

Order = Literal["score", "distance", "rank"]


def run_from(source: Any, queries: Queries, item_ids: Ids, order: Order = "score") -> Run:
    """`source` is a path, a dict, a list of records or a data frame."""
    from recoeval.formats.runs.ranked import read_run

    return read_run(source, queries.ids, item_ids, order, "retriever.order")


@dataclass(frozen=True)
class SavedRun:
    path: Path
    order: Order
    item_ids: Ids

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        """The whole file at any depth, so that a miss can be told from a low rank."""
        return run_from(self.path, queries, self.item_ids, self.order)


class Settings(RetrieverSettings):
    path: LocalPath
    order: Order

    def build(self, context: Context) -> Retriever:
        return SavedRun(
            self.path, self.order, Ids() if context.corpus is None else context.corpus.ids
        )
