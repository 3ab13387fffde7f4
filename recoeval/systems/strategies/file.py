"""Whole responses that a system saved earlier. They are neither cut nor cleaned up."""

from dataclasses import dataclass
from pathlib import Path

from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.core.settings import LocalPath
from recoeval.systems.retrievers.file import Order


@dataclass(frozen=True)
class SavedResponses:
    path: Path
    order: Order
    item_ids: Ids

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        from recoeval.formats.runs.responses import read_responses

        spoken = queries.audio is not None
        return read_responses(self.path, queries.ids, self.item_ids, self.order, spoken)


class Settings(StrategySettings):
    reads_candidates = "never"
    writes_text = True

    path: LocalPath
    order: Order

    def build(self, context: Context) -> Strategy:
        item_ids = Ids() if context.corpus is None else context.corpus.ids
        return SavedResponses(self.path, self.order, item_ids)
