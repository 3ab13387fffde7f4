"""The options that compute nothing: no retriever, every item, the logged items, a list as it is."""

from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import field_validator

from recoeval.model.arrays import Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import RetrieverSettings, StrategySettings
from recoeval.model.context import Candidates, Context, Retriever, Strategy
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids
from recoeval.systems.text.ranking import evidence_within


class NoneRetrieverSettings(RetrieverSettings):
    """No retriever, for a strategy that is a whole system."""

    def build(self, context: Context) -> Retriever:
        raise InputError(
            "the strategy reads its candidates, but the job has no retriever",
            "retriever=none",
            "choose one, such as retriever=file retriever.path=RUN",
        )


class Everything:
    """Offers every eligible item, with a flag in place of a list."""

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        return Run(Ragged.empty(len(queries)), all_eligible=True)


class FullRetrieverSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"corpus"})
    ranks: ClassVar[bool] = False

    @field_validator("depth")
    @classmethod
    def _has_no_depth(cls, depth: int | None) -> None:
        if depth is not None:
            raise ValueError("retriever=full offers every eligible item, so it has no depth")

    def build(self, context: Context) -> Retriever:
        return Everything()


@dataclass(frozen=True)
class Logged:
    """Offers all that was shown for a query, unless `retriever.depth` cuts it."""

    depth: int | None

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        shown = Ragged.empty(len(queries)) if queries.shown is None else queries.shown
        return Run(shown.head(self.depth), is_logged=self.depth is None)


class LoggedRetrieverSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"impressions"})

    def build(self, context: Context) -> Retriever:
        return Logged(self.depth)


@dataclass(frozen=True)
class AsIs:
    """Cuts the retriever's list to the limit. Nothing is cleaned up, so its faults stay visible."""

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
            first_token_ms=found.first_token_ms,
            is_logged=found.is_logged,
        )


class AsIsStrategySettings(StrategySettings):
    needs_ranked_candidates = True

    def build(self, context: Context) -> Strategy:
        return AsIs(context.request.limit, Ids() if context.corpus is None else context.corpus.ids)
