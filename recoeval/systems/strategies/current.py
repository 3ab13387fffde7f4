"""The playlist recommender's fast production path."""

from pydantic import NonNegativeFloat

from recoeval.core import settings
from recoeval.core.context import Context, Strategy
from recoeval.core.errors import InputError
from recoeval.systems.playlist.fast import FastSelector
from recoeval.systems.playlist.responses import PlaylistStrategy
from recoeval.systems.playlist.settings import PlaylistStrategySettings, case_weights
from recoeval.systems.playlist.tracks import library


class WeightOverrides(settings.Settings):
    sonic: NonNegativeFloat | None = None
    popularity: NonNegativeFloat | None = None
    style: NonNegativeFloat | None = None
    genre: NonNegativeFloat | None = None
    era: NonNegativeFloat | None = None
    novelty: NonNegativeFloat | None = None


class Settings(PlaylistStrategySettings):
    weights: WeightOverrides

    def build(self, context: Context) -> Strategy:
        weights = {**case_weights(context), **self.weights.model_dump(exclude_none=True)}
        if not any(weights.values()):
            raise InputError(
                "every weight is zero", "strategy.weights", "give some signal a weight above zero"
            )
        return PlaylistStrategy(library(context), FastSelector(context, weights))
