"""A job's results in the form in which they are stored: ids as text, and values rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask, Ragged, offsets_from, spans
from recoeval.core.ids import Ids, decode
from recoeval.records.item_details import ItemDetails
from recoeval.records.provenance import JobProvenance
from recoeval.records.report import SYSTEM, Report


@dataclass(frozen=True, eq=False)
class IdRows:
    """A list of ids for each query, held flat."""

    offsets: Ints
    flat: list[str]

    @classmethod
    def decoded(cls, rows: Ragged, known: Ids, extra: Ids) -> Self:
        return cls(rows.offsets, decode(rows.codes, known, extra))

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        return cls(offsets_from([len(row) for row in rows]), list(chain.from_iterable(rows)))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def span(self, row: int) -> slice:
        return slice(int(self.offsets[row]), int(self.offsets[row + 1]))

    def row(self, row: int) -> list[str]:
        return self.flat[self.span(row)]

    def head(self, limit: int | None) -> Self:
        """Each list cut to its first `limit` ids."""
        if limit is None or self.lengths.max(initial=0) <= limit:
            return self
        lengths = np.minimum(self.lengths, limit)
        kept = spans(self.offsets[:-1], lengths).tolist()
        return type(self)(offsets_from(lengths), list(map(self.flat.__getitem__, kept)))

    def take(self, rows: Ints) -> Self:
        return self.of([self.row(row) for row in rows.tolist()])

    def rows(self) -> list[list[str]]:
        return [self.flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


@dataclass(frozen=True, eq=False)
class Responses:
    """One system's answers. `scores` runs beside `items.flat`, with NaN for none.

    `found` and `missed` are the relevant items, and `stages` (beside `missed.flat`) says where each
    miss was lost. Where the system ran under several seeds or was repeated, `replicates` has each
    measure's values with a row for each run. `reasons` has a judge's own words by measure, and
    `model_labels` the grades that it gave to each query's items. `relevant` has all relevant items
    of each query whose `found` and `missed` lack some, and `violations` the rules and items of each
    query that broke a rule.
    """

    items: IdRows
    values: Mapping[str, Floats]
    scores: Floats | None = None
    texts: Sequence[str | None] | None = None
    evidence: Sequence[Mapping[str, Any] | None] | None = None
    errors: Mapping[int, str] = field(default_factory=dict)
    found: IdRows | None = None
    missed: IdRows | None = None
    stages: Sequence[str] = ()
    replicates: Mapping[str, Floats] = field(default_factory=dict)
    reasons: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    model_labels: Sequence[Mapping[str, float]] = ()
    relevant: IdRows | None = field(default=None, kw_only=True)
    violations: Mapping[int, Sequence[tuple[str, str]]] = field(default_factory=dict, kw_only=True)

    @property
    def has_text(self) -> Mask | None:
        """The queries that got an answer in words, or were told that there is none."""
        if self.texts is None:
            return None
        abstained = [bool(own and own.get("abstained")) for own in self.evidence or ()]
        has_words: Mask = np.array(list(map(bool, self.texts)))
        return has_words | np.array(abstained) if abstained else has_words


@dataclass(frozen=True, eq=False)
class Pool:
    """Judgments that also name items as not relevant. `grades` runs beside `items.flat`."""

    items: IdRows
    grades: Floats
    relevant_from: float

    def take(self, rows: Ints) -> "Pool":
        positions = spans(self.items.offsets[rows], self.items.lengths[rows])
        return Pool(self.items.take(rows), self.grades[positions], self.relevant_from)


@dataclass(frozen=True, eq=False)
class Questions:
    """What was asked, to be read beside the responses. `seed_items` is cut like the lists.

    Related queries have the same number in `clusters`. `digests` has a short hash of each query's
    text, history and judgments. `further` has the columns that are declared as stored.
    """

    ids: list[str]
    texts: Sequence[str] | None = None
    seed_items: IdRows | None = None
    answers: Sequence[Sequence[str]] | None = None
    slices: Mapping[str, Ints] = field(default_factory=dict)
    weights: Mapping[str, Floats] = field(default_factory=dict)
    clusters: Ints | None = None
    unanswerable: Mask | None = None
    digests: list[str] | None = None
    pool: Pool | None = None
    further: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def take(self, rows: Ints) -> "Questions":
        """What a comparison needs of these queries."""
        new_rows = np.full(len(self.ids), -1)
        new_rows[rows] = np.arange(len(rows))
        moved = {name: new_rows[members] for name, members in self.slices.items()}
        return Questions(
            [self.ids[row] for row in rows.tolist()],
            slices={name: np.sort(at[at >= 0]) for name, at in moved.items() if (at >= 0).any()},
            weights={name: own[rows] for name, own in self.weights.items()},
            clusters=None if self.clusters is None else self.clusters[rows],
            unanswerable=None if self.unanswerable is None else self.unanswerable[rows],
            pool=self.pool and self.pool.take(rows),
        )


@dataclass(frozen=True, eq=False)
class Results:
    """All of a job's folder but the verdict. `systems` has SYSTEM, then the references by name."""

    report: Report
    config: Mapping[str, Any]
    questions: Questions
    systems: Mapping[str, Responses]
    titles: Mapping[str, str]
    provenance: JobProvenance
    details: Mapping[str, ItemDetails] = field(default_factory=dict, kw_only=True)
    # Where they were read from or written to.
    folder: Path | None = field(default=None, kw_only=True)
    # That folder has no queries.jsonl.
    is_compact: bool = field(default=False, kw_only=True)

    @property
    def responses(self) -> Responses:
        return self.systems[SYSTEM]

    @property
    def where_all_queries_are(self) -> str:
        return "`recoeval export --format jsonl`" if self.is_compact else "queries.jsonl"

    @property
    def is_of_traces(self) -> bool:
        return bool(self.config["strategy"].get("type") == "recorded")

    @property
    def redact(self) -> bool:
        return bool(self.config["output"]["redact"])

    @property
    def experiment(self) -> str | None:
        name: str | None = self.config["choices"]["experiment"]
        return name


def as_floats(values: Sequence[float | None]) -> Floats:
    """JSON's null reads back as NaN."""
    return np.array(values, dtype=np.float64)
