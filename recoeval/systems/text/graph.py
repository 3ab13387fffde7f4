"""The entity graph: each passage is joined to the entities that it names."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.systems.text.chunks import Chunks
from recoeval.systems.text.entities import Gazetteer, Name, name_of, names_in, subject_of
from recoeval.systems.text.triples import Triple


@dataclass(frozen=True, eq=False)
class Graph:
    """`entities` has a row for each chunk and `chunks` one for each entity, which is a code into
    `names`. `subjects` has the entity that each chunk is about, or -1.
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


def graph_from_text(chunks: Chunks) -> Graph:
    subjects = list(map(subject_of, chunks.titles, chunks.bodies))
    gazetteer = Gazetteer(names_in(chunks.bodies, subjects))
    return _graph(chunks, subjects, list(map(gazetteer.find, chunks.bodies)), gazetteer, {})


def graph_from_triples(chunks: Chunks, triples: Mapping[int, Sequence[Triple]]) -> Graph:
    """A chunk has those of its document's entities that it names. The first has the rest too."""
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
