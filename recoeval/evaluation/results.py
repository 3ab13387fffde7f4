"""A job's results in the form in which they are stored: ids as text, and values rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from recoeval.core.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.core.ids import Ids, decode

FORMAT = 1
SYSTEM = "system"
Json = dict[str, Any]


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

    def span(self, row: int) -> slice:
        return slice(int(self.offsets[row]), int(self.offsets[row + 1]))

    def row(self, row: int) -> list[str]:
        return self.flat[self.span(row)]

    def rows(self) -> list[list[str]]:
        return [self.flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


@dataclass(frozen=True, eq=False)
class Responses:
    """One system's answers. `scores` runs beside `items.flat`, with NaN for none.

    `found` and `missed` are the relevant items, and `stages` (beside `missed.flat`) says where each
    miss was lost.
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


@dataclass(frozen=True, eq=False)
class Questions:
    """What was asked, to be read beside the responses. `seed_items` is cut like the lists."""

    ids: list[str]
    texts: Sequence[str] | None = None
    seed_items: IdRows | None = None
    answers: Sequence[Sequence[str]] | None = None
    slices: Mapping[str, Ints] = field(default_factory=dict)
    weights: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Results:
    """All of a job's folder but the verdict. `systems` has SYSTEM, then the references by name."""

    report: Json
    config: Mapping[str, Any]
    questions: Questions
    systems: Mapping[str, Responses]
    titles: Mapping[str, str] = field(default_factory=dict)
    provenance: Json = field(default_factory=dict)

    @property
    def responses(self) -> Responses:
        return self.systems[SYSTEM]


def system_blocks(report: Mapping[str, Any]) -> dict[str, Json]:
    return {SYSTEM: report["system"], **report["references"]}


def as_floats(values: Sequence[float | None]) -> Floats:
    """JSON's null reads back as NaN."""
    return np.array(values, dtype=np.float64)
