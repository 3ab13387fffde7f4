"""A deliberately lossy reference for playlists: the union of six short lists."""

from typing import ClassVar

from recoeval.core.components import RetrieverSettings
from recoeval.core.context import Context, Retriever
from recoeval.systems.playlist.pools import BoundedPools


class Settings(RetrieverSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"playlist", "corpus", "seeds", "limit"})

    def build(self, context: Context) -> Retriever:
        return BoundedPools(context)
