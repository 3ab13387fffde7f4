"""The retriever's candidates, ordered again by the provider's cross-encoder."""

import time
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from recoeval.core.arrays import Floats, Ints, Ragged
from recoeval.core.canonical import rounded
from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.errors import IncompleteError
from recoeval.core.progress import progress
from recoeval.core.run import Run
from recoeval.systems.text.passages import evidence_of, retrieved_passages, without_documents
from recoeval.systems.text.rules import Rules, unknown_candidates


@dataclass(frozen=True)
class Reranked:
    codes: Ints
    scores: Floats
    evidence: dict[str, Any]
    seconds: float
    error: str | None = None


class Rerank:
    def __init__(self, context: Context) -> None:
        self._context, self._rules = context, Rules(context)

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        texts = queries.texts
        assert texts is not None
        _ = candidates.retriever  # Building an index is no part of a query's time.
        started = time.perf_counter()
        found = candidates.fetch()
        retrieving = (time.perf_counter() - started) / len(queries)
        with progress("reranking", len(queries)) as advance:

            def work(row: int) -> Reranked:
                result = self._reranked(texts[row], found, row, candidates.depth)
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

    def _reranked(self, query: str, found: Run, row: int, depth: int | None) -> Reranked:
        started, corpus = time.perf_counter(), self._context.items
        offered = np.arange(len(corpus)) if found.all_eligible else found.lists.row(row)[:depth]
        codes = offered[self._rules.eligible(offered)]
        texts = [shown["text"] for shown in retrieved_passages(corpus, found, row, codes.tolist())]
        try:
            scores = self._context.provider.rerank(query, texts) if texts else np.empty(0)
        except IncompleteError as error:
            return Reranked(codes[:0], np.empty(0), {}, np.nan, error.one_line())
        # Equal scores keep the retriever's order.
        order = np.argsort(-rounded(scores), kind="stable")
        order = order[self._rules.select(codes[order], self._context.request.limit)]
        dropped = np.setdiff1d(found.lists.row(row), codes[order])
        evidence = without_documents(
            evidence_of(found, row), set(corpus.ids.take(dropped[dropped < len(corpus)]))
        )
        if "passages" in evidence:
            evidence["passages"] = retrieved_passages(corpus, found, row, codes[order].tolist())
        return Reranked(codes[order], scores[order], evidence, time.perf_counter() - started)


class Settings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text", "reranking"})

    candidates: PositiveInt

    def candidate_depth(self, limit: int | None) -> int | None:
        return max(self.candidates, limit or 0)

    def build(self, context: Context) -> Strategy:
        return Rerank(context)

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return {"reranking": len(queries)}
