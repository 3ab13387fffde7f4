"""Exact dense search: the documents whose embeddings are nearest to the query's."""

from typing import ClassVar

from recoeval.core.case import Queries
from recoeval.core.context import Context, Retriever
from recoeval.systems.text.chunks import chunks_for
from recoeval.systems.text.dense import dense_search, planned_embeddings, planned_follow_ups
from recoeval.systems.text.ranking import DocumentRetriever
from recoeval.systems.text.settings import ChunkedSettings


class Settings(ChunkedSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text", "embeddings"})

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        return DocumentRetriever(context, self, chunks, dense_search(context, chunks))

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return planned_embeddings(context.provider, queries.texts, chunks_for(context, self).texts)

    def planned_search_calls(self, queries: Queries, context: Context) -> dict[str, int]:
        return planned_follow_ups(context, queries)
