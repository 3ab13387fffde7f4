"""From a search over chunks to lists of documents, each ranked by its best chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recoeval.core.arrays import Floats, Ints, Mask, Ragged
from recoeval.core.case import Queries
from recoeval.core.context import Context
from recoeval.core.run import Run
from recoeval.systems.text.chunks import Chunks
from recoeval.systems.text.passages import passage
from recoeval.systems.text.rules import Rules
from recoeval.systems.text.settings import ChunkedSettings

_WIDENING = 4


@dataclass(frozen=True)
class Ranking:
    """ScoredItems chunks for each query. `explain(row, chunks)` gives evidence for those listed."""

    chunks: Ragged
    explain: Callable[[int, Ints], dict[str, Any]] = lambda _row, _chunks: {}


# A searcher prepares a batch of queries once. Its search can then be asked at any depth.
Search = Callable[[Sequence[int], int | None], Ranking]
Searcher = Callable[[Sequence[str], Mask], Search]


class DocumentRetriever:
    def __init__(
        self,
        context: Context,
        settings: ChunkedSettings,
        chunks: Chunks,
        searcher: Searcher,
        observations: Sequence[str] = (),
    ) -> None:
        self._corpus, self._rules = context.items, Rules(context)
        self._most_shown = settings.chunks_per_document
        self._chunks, self._searcher, self._observations = chunks, searcher, observations

    def retrieve(self, queries: Queries, depth: int | None) -> Run:
        assert queries.texts is not None
        documents = self._chunks.documents
        search = self._searcher(queries.texts, self._rules.allowed[documents])
        found: dict[int, tuple[Ints, Floats, dict[str, Any]]] = {}
        rows, wanted = list(range(len(queries))), depth
        while rows:
            # Several chunks of one document, or a cap, can leave a list short of its depth.
            ranking = search(rows, wanted)
            assert ranking.chunks.values is not None
            for at, row in enumerate(rows):
                ranked = ranking.chunks.row(at)
                kept = self._rules.select(documents[ranked], depth)
                if len(kept) == depth or len(ranked) != wanted:
                    scores = ranking.chunks.values[ranking.chunks.span(at)][kept]
                    evidence = ranking.explain(at, ranked[kept]) | self._passages(
                        ranked, kept, depth
                    )
                    found[row] = documents[ranked[kept]], scores, evidence
            rows, wanted = [row for row in rows if row not in found], wanted and wanted * _WIDENING
        lists, values, shown = zip(*(found[row] for row in range(len(queries))), strict=True)
        return Run(
            Ragged.from_rows(lists, values),
            ties_matter=True,
            evidence=shown if any(shown) else None,
            observations=self._observations,
        )

    def _passages(self, ranked: Ints, kept: Ints, depth: int | None) -> dict[str, Any]:
        """A whole document needs no copy in the evidence: its id says it all."""
        chunks = self._chunks
        if chunks.key is None:
            return {}
        listed = ranked[kept].tolist()
        if self._most_shown > 1:
            room = dict.fromkeys(chunks.documents[listed].tolist(), self._most_shown)
            listed = []
            for chunk, code in zip(ranked.tolist(), chunks.documents[ranked].tolist(), strict=True):
                if room.get(code) and len(listed) != depth:
                    room[code] -= 1
                    listed.append(chunk)
        return {
            "passages": [
                passage(self._corpus, int(chunks.documents[chunk]), chunks.bodies[chunk])
                for chunk in listed
            ]
        }
