"""The case's weights on every candidate, through the plain selector."""

from dataclasses import replace

from recoeval.core.case import Queries
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.run import Run
from recoeval.systems.playlist.oracle import Oracle
from recoeval.systems.playlist.responses import PlaylistStrategy
from recoeval.systems.playlist.settings import PlaylistStrategySettings, case_weights
from recoeval.systems.playlist.tracks import library


class _OracleStrategy(PlaylistStrategy):
    def select(self, queries: Queries, candidates: Candidates) -> Run:
        """Over a retriever that cuts the pool, its lists are no standard for that retriever."""
        run = super().select(queries, candidates)
        return replace(run, is_oracle=candidates.fetch().all_eligible)


class Settings(PlaylistStrategySettings):
    def build(self, context: Context) -> Strategy:
        return _OracleStrategy(library(context), Oracle(context, case_weights(context)))
