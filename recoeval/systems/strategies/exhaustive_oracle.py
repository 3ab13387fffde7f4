"""The case's weights on every candidate, through the plain selector."""

from recoeval.core.context import Context, Strategy
from recoeval.systems.playlist.oracle import Oracle
from recoeval.systems.playlist.responses import PlaylistStrategy
from recoeval.systems.playlist.settings import PlaylistStrategySettings, case_weights
from recoeval.systems.playlist.tracks import library


class Settings(PlaylistStrategySettings):
    def build(self, context: Context) -> Strategy:
        return PlaylistStrategy(library(context), Oracle(context, case_weights(context)))
