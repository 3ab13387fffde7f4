"""The plain selector on two signals alone. Its scores are on another scale than the case's."""

from recoeval.core.context import Context, Strategy
from recoeval.systems.playlist.oracle import Oracle
from recoeval.systems.playlist.responses import PlaylistStrategy
from recoeval.systems.playlist.settings import PlaylistStrategySettings
from recoeval.systems.playlist.tracks import library

_WEIGHTS = {"sonic": 0.8, "novelty": 0.2}


class Settings(PlaylistStrategySettings):
    def build(self, context: Context) -> Strategy:
        return PlaylistStrategy(library(context), Oracle(context, _WEIGHTS))
