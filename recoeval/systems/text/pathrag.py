"""Ranks passages by the flow that reaches them from a query, after PathRAG (Chen et al. 2025).

Flow starts at the passages that match the query's words and entities best. It crosses to other
passages through a shared entity, decaying at each step, and a path ends where it grows too weak.
A path's reliability is the share of its start's flow that arrives.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recoeval.io.tables.schema import Schema
from recoeval.io.text import is_json, json_values, read_text
from recoeval.io.words import words
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.corpus import Corpus
from recoeval.model.errors import InputError
from recoeval.model.hashing import rounded
from recoeval.model.ids import Ids
from recoeval.model.progress import progress
from recoeval.systems.text.entities import Gazetteer, Name, name_of, names_in, spelled, subject_of
from recoeval.systems.text.ranking import Chunks, Ranking, Search, Turns
from recoeval.systems.text.search import LexicalIndex
from recoeval.systems.top_k import stacked, top_of

# A passage about an entity draws as much of its flow as this many that only mention it.
_SUBJECT_WEIGHT = 10.0
# Added to a passage about an entity of the query, where the best match of words scores 1.
_NAMED_BONUS = 0.3
# The share of flow that a passage gets even if it matches nothing more of the query.
_UNCONDITIONAL = 0.5

logger = logging.getLogger(__name__)

Triple = tuple[str, str, str]

_PARTS = ("subject", "relation", "object")
_LISTS = ("extracted_triples", "triples")
_TRIPLES = Schema(
    "triples",
    {
        "id": ("doc_id", "document_id", "passage_id", "document", "doc", "id"),
        "subject": ("subject", "head"),
        "relation": ("relation", "predicate"),
        "object": ("object", "tail"),
    },
    required=("id", *_PARTS),
    layouts=(("id", *_PARTS),),
)


@dataclass(frozen=True)
class FlowPath:
    """A path between chunks, in which `entities[i]` joins `chunks[i]` to `chunks[i + 1]`."""

    chunks: tuple[int, ...]
    entities: tuple[int, ...] = ()
    reliability: float = 1.0


@dataclass(frozen=True, eq=False)
class Graph:
    """The entity graph, which joins each chunk to the entities that it names.

    An entity is a code into `names`. `entities` has a row for each chunk, and `chunks` one for each
    entity. `subjects` has the entity that each chunk is about, or -1.
    """

    names: Sequence[Name]
    codes: Mapping[Name, int]
    gazetteer: Gazetteer
    entities: Ragged
    chunks: Ragged
    subjects: Ints
    documents: Ints
    triples: Mapping[int, Sequence[Triple]]

    def named_in(self, text: str) -> Ints:
        found = self.gazetteer.find(text, nested=False)
        return np.array(sorted(self.codes[name] for name in found), np.int64)

    def triple_about(self, chunk: int, entity: int) -> Triple | None:
        own = self.triples.get(int(self.documents[chunk]), ())
        return next((t for t in own if self.names[entity] in (name_of(t[0]), name_of(t[2]))), None)


@dataclass(frozen=True)
class FlowSearch:
    graph: Graph
    index: LexicalIndex
    ids: Ids
    starts: int
    hops: int
    decay: float
    prune: float

    def __call__(self, queries: Sequence[Turns]) -> Search:
        def search(rows: Sequence[int], depth: int | None, allowed: Mask) -> Ranking:
            blocks: list[Ragged] = []
            paths: list[dict[int, FlowPath]] = []
            with progress("following paths", len(rows)) as advance:
                for row in rows:
                    scores, lifted = self._score(queries[row], allowed)
                    blocks.append(_best(scores, depth))
                    paths.append({c: lifted[c] for c in blocks[-1].codes.tolist() if c in lifted})
                    advance(1)
            return Ranking(stacked(blocks), lambda at, listed: self._explain(paths[at], listed))

        return search

    def _score(self, turns: Turns, allowed: Mask) -> tuple[Floats, dict[int, FlowPath]]:
        """Score all chunks. A path lifts its end towards its start's score, by its reliability."""
        terms = [(code, weight) for text, weight in turns for code in self.index.codes(words(text))]
        by_term = [weight * self.index.scores([code]) for code, weight in terms]
        matches = np.array(by_term or [self.index.scores([])])
        matches *= allowed
        matches /= matches.sum(axis=0).max() or 1
        named = self.graph.named_in(turns[0][0])
        own = (matches.sum(axis=0) + self._bonus(named)) * allowed
        own /= own.max() or 1
        scores, lifted = own.copy(), {}
        frontier = [FlowPath((chunk,)) for chunk in _best(own, self.starts).codes.tolist()]
        for _ in range(self.hops):
            reached: dict[int, tuple[float, FlowPath]] = {}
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
        self, path: FlowPath, start: float, matches: Floats, named: Ints, allowed: Mask
    ) -> list[FlowPath]:
        """Extend a path by one hop.

        The query's own entities are not crossed, because its words already reach their passages.
        """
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
            FlowPath(
                (*visited, int(ends[at])), (*path.entities, int(bridges[via[at]])), reliability[at]
            )
            for at in np.flatnonzero(start * reliability > self.prune).tolist()
        ]

    def _explain(self, paths: dict[int, FlowPath], listed: Ints) -> dict[str, Any]:
        return {"paths": [self._shown(paths[chunk]) for chunk in listed.tolist() if chunk in paths]}

    def _shown(self, path: FlowPath) -> dict[str, Any]:
        """Describe a path for the evidence. `nodes` alternates documents and entities."""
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


def graph_from_text(chunks: Chunks) -> Graph:
    subjects = list(map(subject_of, chunks.titles, chunks.bodies))
    gazetteer = Gazetteer(names_in(chunks.bodies, subjects))
    return _graph(chunks, subjects, list(map(gazetteer.find, chunks.bodies)), gazetteer, {})


def graph_from_triples(chunks: Chunks, triples: Mapping[int, Sequence[Triple]]) -> Graph:
    """Build the graph from supplied triples.

    A chunk has those of its document's entities that it names. The first has the rest too.
    """
    members = defaultdict(list)
    for chunk, document in enumerate(chunks.documents.tolist()):
        members[document].append(chunk)
    subjects = list(map(name_of, chunks.titles))
    mentions: list[set[Name]] = [set() for _ in subjects]
    for document, own in triples.items():
        names = {name_of(part) for head, _, tail in own for part in (head, tail)}
        [(usual_head, _)] = Counter(name_of(head) for head, _, _ in own).most_common(1)
        first, *others = members[document]
        for chunk in members[document]:
            subjects[chunk] = subjects[chunk] or usual_head
            mentions[chunk] = Gazetteer(names).find(chunks.bodies[chunk]) if others else set()
        mentions[first] |= names.difference(*(mentions[chunk] for chunk in others))
    gazetteer = Gazetteer(set(subjects).union(*mentions))
    return _graph(chunks, subjects, mentions, gazetteer, triples)


def _graph(
    chunks: Chunks,
    subjects: Sequence[Name],
    mentions: Sequence[set[Name]],
    gazetteer: Gazetteer,
    triples: Mapping[int, Sequence[Triple]],
) -> Graph:
    names = sorted(gazetteer.names.union(subjects, *mentions) - {()})
    codes = {name: code for code, name in enumerate(names)}
    entities = Ragged.from_rows(
        [
            sorted(codes[name] for name in {subject, *own} if name)
            for subject, own in zip(subjects, mentions, strict=True)
        ]
    )
    by_entity = Ragged.from_pairs(len(names), entities.codes, entities.owners())
    about = np.array([codes.get(subject, -1) for subject in subjects])
    return Graph(names, codes, gazetteer, entities, by_entity, about, chunks.documents, triples)


def read_triples(
    path: Path, corpus: Corpus, columns: Mapping[str, str | None] | None = None
) -> tuple[dict[int, list[Triple]], list[str]]:
    """Read a table with a triple in each row, or records with a list of them for each document.

    It returns each document's sorted triples by its code, and observations on what was left out.
    """
    titles, texts = corpus.titles or [""] * len(corpus), corpus.texts or ()
    by_content = {_plain(title + texts[code]): code for code, title in enumerate(titles)}
    found: dict[int, set[Triple]] = defaultdict(set)
    malformed = unplaced = 0
    for entry, listed in _entries(path, _TRIPLES.naming(columns, "retriever.columns")):
        code = int(corpus.ids.find([str(entry.get("id", entry.get("_id", "")))])[0])
        if code < 0:
            content = f"{entry.get('title', '')}{entry['text']}" if "text" in entry else None
            code = by_content.get(_plain(content or str(entry.get("passage"))), -1)
        for given in listed:
            if (triple := _triple(given)) is None:
                malformed += 1
            elif code < 0:
                unplaced += 1
            else:
                found[code].add(triple)
    if not found:
        fix = "give each triple three parts and the id of a document in the corpus"
        raise InputError("no triple belongs to a document of the corpus", str(path), fix)
    observations = [
        f"{count:,} supplied triples {fault} and were left out."
        for count, fault in ((malformed, "lack three parts"), (unplaced, "name no known document"))
        if count
    ]
    for observation in observations:
        logger.warning("%s: %s", path, observation)
    return {code: sorted(triples) for code, triples in found.items()}, observations


def _entries(path: Path, schema: Schema) -> Iterator[tuple[Mapping[str, Any], list[Any]]]:
    documents = [] if schema.chosen else _listing_documents(path)
    for entry in documents:
        listed: Any = next((entry[key] for key in _LISTS if entry.get(key)), [])
        yield entry, listed if isinstance(listed, list) else [listed]
    if not documents:
        from recoeval.io.tables.reader import read_table

        table = read_table(path, schema)
        for name, *parts in zip(table.ids("id"), *map(table.texts, _PARTS), strict=True):
            yield {"id": name}, [parts]


def _listing_documents(path: Path) -> list[dict[str, Any]]:
    """Records with a list of triples, also inside HippoRAG's `{"docs": [...]}`."""
    try:
        data = read_text(path).encode()
    except InputError:
        return []  # It may be a table that is not text.
    values = [v for _, v in json_values(data, str(path))] if is_json(data, path.name) else []
    if len(values) == 1:
        whole = values[0].get("docs") if isinstance(values[0], dict) else values[0]
        values = whole if isinstance(whole, list) else values
    return [value for value in values if isinstance(value, dict) and value.keys() & _LISTS]


def _triple(given: Any) -> Triple | None:
    parts = [given.get(part) for part in _PARTS] if isinstance(given, dict) else given
    if not isinstance(parts, list) or len(parts) != 3:
        return None
    texts = [str(part).strip() if isinstance(part, str | int | float) else "" for part in parts]
    subject, relation, target = (text.encode(errors="replace").decode() for text in texts)
    return (subject, relation, target) if subject and target else None


def _plain(text: str) -> str:
    return "".join(text.split())
