"""The options of the text retrievers, and `strategy=rerank`."""

import time
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from recoeval.model.arrays import Floats, Ints, Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Retriever, Strategy
from recoeval.model.errors import IncompleteError
from recoeval.model.hashing import rounded
from recoeval.model.progress import progress
from recoeval.model.settings import LocalPath, Settings, Text
from recoeval.systems.text.pathrag import (
    FlowSearch,
    Graph,
    graph_from_text,
    graph_from_triples,
    read_triples,
)
from recoeval.systems.text.ranking import (
    ChunkedSettings,
    DocumentRetriever,
    LexicalSettings,
    Rules,
    Searcher,
    chunks_for,
    retrieved_passages,
    unknown_candidates,
    user_turns,
    without_documents,
)
from recoeval.systems.text.search import (
    FusedSearch,
    LexicalSearch,
    dense_search,
    lexical_index,
    planned_embeddings,
    planned_follow_ups,
)


class TripleColumns(Settings):
    id: Text | None = None
    subject: Text | None = None
    relation: Text | None = None
    object: Text | None = None


class Bm25RetrieverSettings(LexicalSettings):
    """BM25 over each document's title and text."""

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        search = LexicalSearch(lexical_index(context, chunks, self))
        return DocumentRetriever(context, self, chunks, search)


class NaiveRetrieverSettings(ChunkedSettings):
    """Exact dense search: the documents whose embeddings are nearest to the query's."""

    needs: ClassVar[frozenset[str]] = frozenset({"text", "embeddings"})

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        return DocumentRetriever(context, self, chunks, dense_search(context, chunks))

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return planned_embeddings(context.provider, queries, chunks_for(context, self).texts)

    def planned_search_calls(self, queries: Queries, context: Context) -> dict[str, int]:
        return planned_follow_ups(context, queries)


class HybridRetrieverSettings(LexicalSettings, NaiveRetrieverSettings):
    """BM25 and dense search, fused by rank."""

    rrf_k: NonNegativeFloat

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)
        searchers: list[Searcher] = [
            LexicalSearch(lexical_index(context, chunks, self)),
            dense_search(context, chunks),
        ]
        return DocumentRetriever(context, self, chunks, FusedSearch(searchers, self.rrf_k))


class PathragRetrieverSettings(LexicalSettings):
    """Retrieval along paths of shared entities, for questions that need several passages."""

    triples: LocalPath | None = None
    columns: TripleColumns = TripleColumns()
    starts: PositiveInt
    hops: Annotated[int, Field(ge=0, le=10)]
    decay: Annotated[float, Field(gt=0, le=1)]
    prune: Annotated[float, Field(ge=0, lt=1)]

    def build(self, context: Context) -> Retriever:
        chunks = chunks_for(context, self)

        def built_graph() -> tuple[Graph, list[str]]:
            if self.triples is None:
                return graph_from_text(chunks), []
            triples, remarks = read_triples(self.triples, context.items, self.columns.model_dump())
            return graph_from_triples(chunks, triples), remarks

        graph, observations = context.memo(
            ("graph", chunks.key, self.triples, self.columns), built_graph
        )
        if not (graph.chunks.lengths > 1).any():
            observations = [
                *observations,
                "No two passages share an entity, so there are no paths.",
            ]
        index, ids = lexical_index(context, chunks, self), context.items.ids
        search = FlowSearch(graph, index, ids, self.starts, self.hops, self.decay, self.prune)
        return DocumentRetriever(context, self, chunks, search, observations)


class RerankStrategySettings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text", "reranking"})

    candidates: PositiveInt

    def candidate_depth(self, limit: int | None) -> int | None:
        return max(self.candidates, limit or 0)

    def build(self, context: Context) -> Strategy:
        return Rerank(context)

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return {"reranking": len(queries)}


@dataclass(frozen=True)
class _Reranked:
    codes: Ints
    scores: Floats
    evidence: dict[str, Any]
    seconds: float
    error: str | None = None


class Rerank:
    """Orders the retriever's candidates again with the provider's cross-encoder."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        # A cross-encoder takes one text, so the user's previous message stands before the question.
        texts = [" ".join(text for text, _ in turns[1::-1]) for turns in user_turns(queries)]
        rules = Rules(self._context, queries)
        _ = candidates.retriever  # Building an index is no part of a query's time.
        started = time.perf_counter()
        found = candidates.fetch()
        retrieving = (time.perf_counter() - started) / len(queries)
        with progress("reranking", len(queries)) as advance:

            def work(row: int) -> _Reranked:
                result = self._reranked(texts[row], rules, found, row, candidates.depth)
                advance(1)
                return result

            results = self._context.provider.map(work, range(len(queries)))
        evidence = [result.evidence for result in results]
        return Run(
            Ragged.from_rows([r.codes for r in results], [r.scores for r in results]),
            ties_matter=True,
            evidence=evidence if any(evidence) else None,
            errors={row: result.error for row, result in enumerate(results) if result.error},
            latency_ms=1000 * (retrieving + np.array([result.seconds for result in results])),
            observations=unknown_candidates(self._context.items, found),
        )

    def _reranked(
        self, query: str, rules: Rules, found: Run, row: int, depth: int | None
    ) -> _Reranked:
        started, corpus = time.perf_counter(), self._context.items
        offered = np.arange(len(corpus)) if found.all_eligible else found.lists.row(row)[:depth]
        passages = retrieved_passages(corpus, found, row, rules.eligible(row, offered).tolist())
        codes = np.array([code for code, _ in passages], offered.dtype)
        texts, limit = [shown["text"] for _, shown in passages], self._context.request.limit
        try:
            scores = self._context.provider.rerank(query, texts) if texts else np.empty(0)
        except IncompleteError as error:
            return _Reranked(codes[:0], np.empty(0), {}, np.nan, error.one_line())
        # Equal scores keep the retriever's order.
        ranked = np.argsort(-rounded(scores), kind="stable")
        order = ranked[rules.capped(codes[ranked], limit)]
        dropped = np.setdiff1d(found.lists.row(row), codes[order])
        evidence = without_documents(
            found.evidence_of(row), set(corpus.ids.take(dropped[dropped < len(corpus)]))
        )
        if "passages" in evidence:
            best = ranked[np.isin(codes[ranked], codes[order])][:limit]
            evidence["passages"] = [passages[at][1] for at in best.tolist()]
        return _Reranked(codes[order], scores[order], evidence, time.perf_counter() - started)
