"""Retrieval along paths of shared entities, for questions that take more than one passage."""

from typing import Annotated

from pydantic import Field, PositiveInt

from recoeval.core.context import Context, Retriever
from recoeval.core.settings import LocalPath
from recoeval.systems.text.chunks import chunks_for
from recoeval.systems.text.flow import FlowSearch
from recoeval.systems.text.graph import Graph, graph_from_text, graph_from_triples
from recoeval.systems.text.lexical import lexical_index
from recoeval.systems.text.ranking import DocumentRetriever
from recoeval.systems.text.settings import LexicalSettings
from recoeval.systems.text.triples import read_triples


class Settings(LexicalSettings):
    triples: LocalPath | None = None
    starts: PositiveInt
    hops: Annotated[int, Field(ge=0, le=10)]
    decay: Annotated[float, Field(gt=0, le=1)]
    prune: Annotated[float, Field(ge=0, lt=1)]

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)

        def built_graph() -> tuple[Graph, list[str]]:
            if self.triples is None:
                return graph_from_text(chunks), []
            triples, remarks = read_triples(self.triples, context.items)
            return graph_from_triples(chunks, triples), remarks

        graph, observations = context.memo(("graph", chunks.key, self.triples), built_graph)
        if not (graph.chunks.lengths > 1).any():
            observations = [
                *observations,
                "No two passages share an entity, so there are no paths.",
            ]
        index, ids = lexical_index(context, chunks, self), context.items.ids
        search = FlowSearch(graph, index, ids, self.starts, self.hops, self.decay, self.prune)
        return DocumentRetriever(context, self, chunks, search, observations)
