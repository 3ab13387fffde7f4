"""Ranks passages by the flow that reaches them from a query, after PathRAG (Chen et al. 2025).

Flow starts at the passages that match the query's words and entities best. It crosses to other
passages through a shared entity, decaying at each step, and a path ends where it grows too weak.
A path's reliability is the share of its start's flow that arrives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged
from recoeval.core.canonical import rounded
from recoeval.core.ids import Ids
from recoeval.core.progress import progress
from recoeval.formats.text.words import words
from recoeval.systems.blocks import stacked
from recoeval.systems.text.entities import spelled
from recoeval.systems.text.graph import Graph
from recoeval.systems.text.lexical import LexicalIndex
from recoeval.systems.text.ranking import Ranking, Search
from recoeval.systems.top_k import top_of

# A passage about an entity draws as much of its flow as this many that only mention it.
_SUBJECT_WEIGHT = 10.0
# Added to a passage about an entity of the query, where the best match of words scores 1.
_NAMED_BONUS = 0.3
# The share of flow that a passage gets even if it matches nothing more of the query.
_UNCONDITIONAL = 0.5


@dataclass(frozen=True)
class Path:
    """`entities[i]` joins `chunks[i]` to `chunks[i + 1]`."""

    chunks: tuple[int, ...]
    entities: tuple[int, ...] = ()
    reliability: float = 1.0


@dataclass(frozen=True)
class FlowSearch:
    graph: Graph
    index: LexicalIndex
    ids: Ids
    starts: int
    hops: int
    decay: float
    prune: float

    def __call__(self, queries: Sequence[str], allowed: Mask) -> Search:
        def search(rows: Sequence[int], depth: int | None) -> Ranking:
            blocks: list[Ragged] = []
            paths: list[dict[int, Path]] = []
            with progress("following paths", len(rows)) as advance:
                for row in rows:
                    scores, lifted = self._score(queries[row], allowed)
                    blocks.append(_best(scores, depth))
                    paths.append({c: lifted[c] for c in blocks[-1].codes.tolist() if c in lifted})
                    advance(1)
            return Ranking(stacked(blocks), lambda at, listed: self._explain(paths[at], listed))

        return search

    def _score(self, query: str, allowed: Mask) -> tuple[Floats, dict[int, Path]]:
        """A path lifts its end towards its start's score, by its reliability."""
        codes = self.index.codes(words(query))
        matches = np.array([self.index.scores([code]) for code in codes] or [self.index.scores([])])
        matches *= allowed
        matches /= matches.sum(axis=0).max() or 1
        named = self.graph.named_in(query)
        own = (matches.sum(axis=0) + self._bonus(named)) * allowed
        own /= own.max() or 1
        scores, lifted = own.copy(), {}
        frontier = [Path((chunk,)) for chunk in _best(own, self.starts).codes.tolist()]
        for _ in range(self.hops):
            reached: dict[int, tuple[float, Path]] = {}
            for path in frontier:
                start = own[path.chunks[0]]
                for longer in self._extended(path, start, matches, named, allowed):
                    end, flow = longer.chunks[-1], start * longer.reliability
                    if flow > reached.get(end, (0,))[0]:
                        reached[end] = flow, longer
                    if (score := own[end] + longer.reliability * (start - own[end])) > scores[end]:
                        scores[end], lifted[end] = score, longer
            strongest = sorted(reached, key=lambda end: (-reached[end][0], end))
            frontier = [reached[end][1] for end in strongest[: self.starts]]
        return scores, lifted

    def _bonus(self, named: Ints) -> Floats:
        bonus = np.zeros(self.index.size)
        for entity in named.tolist():
            around = self.graph.chunks.row(entity)
            if len(about := around[self.graph.subjects[around] == entity]):
                bonus[about] = _NAMED_BONUS / len(set(self.graph.documents[about].tolist())) ** 0.5
        return bonus

    def _extended(
        self, path: Path, start: float, matches: Floats, named: Ints, allowed: Mask
    ) -> list[Path]:
        """The query's own entities are no bridges: its words already reach their passages."""
        graph, visited = self.graph, list(path.chunks)
        bridges = graph.entities.row(visited[-1])
        bridges = bridges[~np.isin(bridges, [*named, *path.entities])]
        edges = graph.chunks.take(bridges)
        is_new = ~np.isin(graph.documents[edges.codes], graph.documents[visited])
        edges = edges.where(is_new & allowed[edges.codes])
        ends, via = edges.codes, edges.owners()
        weights = np.where(graph.subjects[ends] == bridges[via], _SUBJECT_WEIGHT, 1.0)
        # The 1 is the passage that the flow came from. The root keeps a fork from ending a path.
        shares = np.sqrt(weights / (np.bincount(via, weights, len(bridges))[via] + 1))
        so_far = matches[:, visited].max(axis=1, keepdims=True)
        news = np.maximum(matches[:, ends] - so_far, 0).sum(axis=0)
        wanted = np.minimum(1, _UNCONDITIONAL + news)
        reliability = rounded(path.reliability * self.decay * shares * wanted)
        return [
            Path(
                (*visited, int(ends[at])), (*path.entities, int(bridges[via[at]])), reliability[at]
            )
            for at in np.flatnonzero(start * reliability > self.prune).tolist()
        ]

    def _explain(self, paths: dict[int, Path], listed: Ints) -> dict[str, Any]:
        return {"paths": [self._shown(paths[chunk]) for chunk in listed.tolist() if chunk in paths]}

    def _shown(self, path: Path) -> dict[str, Any]:
        """`nodes` are documents and the entities between them, in turn."""
        graph = self.graph
        nodes = [self.ids[int(graph.documents[path.chunks[0]])]]
        triples = []
        for at, entity in enumerate(path.entities):
            sides = path.chunks[at : at + 2]
            nodes += [spelled(graph.names[entity]), self.ids[int(graph.documents[sides[1]])]]
            triples += [list(t) for chunk in sides if (t := graph.triple_about(chunk, entity))]
        shown = {"id": nodes[-1], "nodes": nodes, "reliability": float(path.reliability)}
        return shown | ({"triples": triples} if triples else {})


def _best(scores: Floats, depth: int | None) -> Ragged:
    return top_of(np.where(scores > 0, scores, -np.inf)[None], depth)
