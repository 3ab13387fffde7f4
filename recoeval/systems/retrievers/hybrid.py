"""BM25 and dense search, fused by rank."""

from typing import ClassVar

from pydantic import NonNegativeFloat

from recoeval.core.case import Queries
from recoeval.core.context import Context, Retriever
from recoeval.systems.text.chunks import chunks_for
from recoeval.systems.text.dense import dense_search, planned_embeddings, planned_follow_ups
from recoeval.systems.text.fusion import FusedSearch
from recoeval.systems.text.lexical import LexicalSearch, lexical_index
from recoeval.systems.text.ranking import DocumentRetriever, Searcher
from recoeval.systems.text.settings import LexicalSettings


class Settings(LexicalSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text", "embeddings"})

    rrf_k: NonNegativeFloat

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        searchers: list[Searcher] = [
            LexicalSearch(lexical_index(context, chunks, self)),
            dense_search(context, chunks),
        ]
        return DocumentRetriever(context, self, chunks, FusedSearch(searchers, self.rrf_k))

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return planned_embeddings(context.provider, queries.texts, chunks_for(context, self).texts)

    def planned_search_calls(self, queries: Queries, context: Context) -> dict[str, int]:
        return planned_follow_ups(context, queries)
