"""The retriever's list, cut to the limit. Nothing is cleaned up, so its faults stay visible."""

from dataclasses import dataclass

from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.run import Run


@dataclass(frozen=True)
class AsIs:
    limit: int | None

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found = candidates.fetch()
        return Run(
            found.lists.head(self.limit),
            found.extra_ids,
            scored=found.scored,
            ties_matter=found.ties_matter,
            texts=found.texts,
            evidence=found.evidence,
            latency_ms=found.latency_ms,
        )


class Settings(StrategySettings):
    needs_ranked_candidates = True

    def build(self, context: Context) -> Strategy:
        return AsIs(context.request.limit)
