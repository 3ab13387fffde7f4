"""The options of the playlist strategies, and of `retriever=bounded`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from pydantic import NonNegativeFloat

from recoeval.model import settings
from recoeval.model.case import Queries, Run
from recoeval.model.components import RetrieverSettings, StrategySettings
from recoeval.model.context import Candidates, Context, Retriever, Strategy
from recoeval.model.errors import InputError
from recoeval.systems.playlist.fast import BoundedPools, FastSelector
from recoeval.systems.playlist.oracle import Oracle, PlaylistStrategy
from recoeval.systems.playlist.signals import library

_SONIC_NOVELTY_WEIGHTS = {"sonic": 0.8, "novelty": 0.2}


class PlaylistStrategySettings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"playlist", "corpus", "seeds"})

    def candidate_depth(self, limit: int | None) -> int | None:
        """Ask for all candidates, since a playlist strategy scores them itself."""
        return None


class WeightOverrides(settings.Settings):
    sonic: NonNegativeFloat | None = None
    popularity: NonNegativeFloat | None = None
    style: NonNegativeFloat | None = None
    genre: NonNegativeFloat | None = None
    era: NonNegativeFloat | None = None
    novelty: NonNegativeFloat | None = None


class CurrentStrategySettings(PlaylistStrategySettings):
    """The playlist recommender's fast production path."""

    weights: WeightOverrides

    def build(self, context: Context) -> Strategy:
        weights = {**_case_weights(context), **self.weights.model_dump(exclude_none=True)}
        if not any(weights.values()):
            raise InputError(
                "every weight is zero", "strategy.weights", "give some signal a weight above zero"
            )
        return PlaylistStrategy(library(context), FastSelector(context, weights))


class ExhaustiveOracleStrategySettings(PlaylistStrategySettings):
    """The plain selector with the case's weights, on every candidate."""

    def build(self, context: Context) -> Strategy:
        return _OracleStrategy(library(context), Oracle(context, _case_weights(context)))


class SonicNoveltyBaselineStrategySettings(PlaylistStrategySettings):
    """The plain selector on two signals alone. Its scores are on another scale than the case's."""

    def build(self, context: Context) -> Strategy:
        return PlaylistStrategy(library(context), Oracle(context, _SONIC_NOVELTY_WEIGHTS))


class BoundedRetrieverSettings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"playlist", "corpus", "seeds", "limit"})

    def build(self, context: Context) -> Retriever:
        return BoundedPools(context)


class _OracleStrategy(PlaylistStrategy):
    def select(self, queries: Queries, candidates: Candidates) -> Run:
        """Select, and mark the run as the oracle's only if every eligible track was offered."""
        run = super().select(queries, candidates)
        return replace(run, is_oracle=candidates.fetch().all_eligible)


def _case_weights(context: Context) -> Mapping[str, float]:
    assert context.request.playlist is not None
    return context.request.playlist.weights
