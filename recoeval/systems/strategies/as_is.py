"""The retriever's list, cut to the limit. Nothing is cleaned up, so its faults stay visible."""

from dataclasses import dataclass, field

from recoeval.core.arrays import Ragged
from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.ids import Ids
from recoeval.core.run import Run
from recoeval.systems.text.passages import evidence_within


@dataclass(frozen=True)
class AsIs:
    limit: int | None
    item_ids: Ids = field(default_factory=Ids)

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found = candidates.fetch()
        return Run(
            found.lists.head(self.limit),
            found.extra_ids,
            scored=found.scored,
            passed_over=Ragged.empty(len(queries)),
            ties_matter=found.ties_matter,
            texts=found.texts,
            evidence=evidence_within(found, self.limit, self.item_ids),
            latency_ms=found.latency_ms,
        )


class Settings(StrategySettings):
    needs_ranked_candidates = True

    def build(self, context: Context) -> Strategy:
        return AsIs(context.request.limit, Ids() if context.corpus is None else context.corpus.ids)
