"""What the playlist strategies' settings share."""

from collections.abc import Mapping
from typing import ClassVar

from recoeval.core.components import StrategySettings
from recoeval.core.context import Context


class PlaylistStrategySettings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"playlist", "corpus", "seeds"})

    def candidate_depth(self, limit: int | None) -> int | None:
        """They rank by scores of their own, so any candidate may come first."""
        return None


def case_weights(context: Context) -> Mapping[str, float]:
    assert context.request.playlist is not None
    return context.request.playlist.weights
