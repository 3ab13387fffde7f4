"""Holes in pooled judgments: listed documents that nobody judged, and that so count as misses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recoeval.measures.families import ranking
from recoeval.measures.measure import Measure, MeasureOptions, Scoring
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Case, Judgments, Queries, Run
from recoeval.model.corpus import Corpus
from recoeval.model.ids import Ids
from recoeval.model.records.report import Definition
from recoeval.model.records.results import IdRows, Pool, Questions
from recoeval.store.packing import numbered

# Below this, a difference in the judged share is not worth a remark.
_LEAST_GAP = 0.01


def pool_of(case: Case) -> Pool | None:
    grades, judgments = case.judgments.grades, case.judgments
    if grades is None or grades.values is None:
        return None
    judged = grades.where(grades.values >= 0)
    items = IdRows.decoded(judged, case.item_ids, judgments.extra_ids)
    return Pool(items, np.asarray(judged.values), float(judgments.relevant_from))


def pooled_judgments(case: Case) -> Pool | None:
    """Return the judgments if they tell a miss from a hole, by naming items as not relevant.

    A log's judgments never do.
    """
    grades, least = case.judgments.grades, case.judgments.relevant_from
    if grades is None or grades.values is None or case.interactions is not None:
        return None
    return pool_of(case) if ((grades.values >= 0) & (grades.values < least)).any() else None


def moved_by_holes(name: str, definition: Definition, dialect: str) -> Measure | None:
    """The ranking measure of this name, if it takes an unjudged document for a miss."""
    if definition.label or name.partition("@")[0] in ("bpref", "judged"):
        return None
    measure = ranking.find(name, MeasureOptions(dialect))
    return measure if measure is not None and measure.name == name else None


class Gap(NamedTuple):
    """Each side's judged share of its first `depth`, and the range of the measure's change."""

    measure: str
    depth: int
    before: float
    after: float
    change: float
    lowest: float
    highest: float

    def could_explain(self, negligible: float = 0.0) -> bool:
        """Whether the losing side's surplus of holes could bring the change within `negligible`."""
        loser, winner = (self.after, self.before) if self.change < 0 else (self.before, self.after)
        if not self.change or loser >= winner:
            return False
        reach = abs((self.highest if self.change < 0 else self.lowest) - self.change)
        return reach * (winner - loser) / (1 - loser) >= abs(self.change) - negligible - 1e-9

    def sentence(self, other: str, subject: str = "this system") -> str:
        return (
            f"{_percent(self.after)} of the first {self.depth} are judged for {subject}, and "
            f"{_percent(self.before)} for {other}; judging the rest could put the difference in "
            f"{self.measure} anywhere from {self.lowest:+.3f} to {self.highest:+.3f}."
        )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share <= 0.99 or share == 1 else f"{int(share * 1000) / 10}%"


@dataclass(frozen=True, eq=False)
class Holes:
    """Two sides' lists and their judgments, in one set of codes."""

    case: Case
    before: Ragged
    after: Ragged

    @classmethod
    def of(cls, pool: Pool, before: IdRows, after: IdRows, unanswerable: Mask | None) -> "Holes":
        ids, codes = numbered(pool.items.flat, before.flat, after.flat)
        parts = np.split(codes, np.cumsum([len(pool.items.flat), len(before.flat)]))
        judged, old, new = map(Ragged, (pool.items.offsets, before.offsets, after.offsets), parts)
        grades = Ragged.from_pairs(len(judged), judged.owners(), judged.codes, pool.grades)
        judgments = Judgments(grades, relevant_from=pool.relevant_from, unanswerable=unanswerable)
        queries = Queries(Ids(map(str, range(len(judged)))))
        return cls(Case(queries, Corpus(Ids(ids)), judgments=judgments), old, new)

    def gap(self, measure: Measure, change: float, rows: Ints | None = None) -> Gap | None:
        """Return the range in which judging the holes could put the measured `change` over `rows`.

        At each end of the range, the holes that one side ranks higher get the top grade. The lists
        may have been cut since the change was measured.
        """
        depth = self._depth(measure)
        old, new = self.before.head(depth), self.after.head(depth)
        shares = [self._judged_share(lists, rows) for lists in (old, new)]
        if shares[0] is None or shares[1] is None:
            return None
        now = self._difference(measure, self.case, old, new)
        down, up = (
            self._difference(measure, self._favouring(*sides), old, new) - now
            for sides in ((old, new), (new, old))
        )
        if not len(counted := _measured(now, rows)):
            return None
        lowest = change + float(np.minimum(down[counted], 0).mean())
        highest = change + float(np.maximum(up[counted], 0).mean())
        return Gap(measure.name, depth, shares[0], shares[1], change, lowest, highest)

    def wide_gap(self, measure: Measure, change: float) -> Gap | None:
        """Return the gap only if the judged shares differ, because its range takes long to find."""
        depth = self._depth(measure)
        old, new = (self._judged_share(own.head(depth), None) for own in (self.before, self.after))
        if old is None or new is None or abs(new - old) < _LEAST_GAP:
            return None
        return self.gap(measure, change)

    def _depth(self, measure: Measure) -> int:
        stored = [int(lists.lengths.max(initial=0)) for lists in (self.before, self.after)]
        return min(measure.cutoff or max(stored), *stored)

    @property
    def _grades(self) -> Ragged:
        assert self.case.judgments.grades is not None
        return self.case.judgments.grades

    def _judged_share(self, lists: Ragged, rows: Ints | None) -> float | None:
        is_judged = self._grades.locate(lists.owners(), lists.codes) >= 0
        is_judged = is_judged if rows is None else is_judged[np.isin(lists.owners(), rows)]
        return float(is_judged.mean()) if len(is_judged) else None

    def _favouring(self, own: Ragged, other: Ragged) -> Case:
        grades, owners = self._grades, own.owners()
        places, there = np.arange(len(owners)), other.locate(owners, own.codes)
        is_ahead = (there < 0) | (places - own.offsets[owners] < there - other.offsets[owners])
        is_hole = (grades.locate(owners, own.codes) < 0) & (own.locate(owners, own.codes) == places)
        chosen = is_ahead & is_hole
        known = np.asarray(grades.values)
        top = max(float(known.max()), self.case.judgments.relevant_from)
        filled = Ragged.from_pairs(
            len(grades),
            np.concatenate([grades.owners(), owners[chosen]]),
            np.concatenate([grades.codes, own.codes[chosen]]),
            np.concatenate([known, np.full(int(chosen.sum()), top)]),
        )
        return replace(self.case, judgments=replace(self.case.judgments, grades=filled))

    @staticmethod
    def _difference(measure: Measure, case: Case, old: Ragged, new: Ragged) -> Floats:
        before, after = (measure.compute(Scoring(case, Run(own))).per_query for own in (old, new))
        assert before is not None and after is not None
        return after - before


def _measured(values: Floats, rows: Ints | None) -> Ints:
    rows = np.arange(len(values)) if rows is None else rows
    return rows[~np.isnan(values[rows])]


def about_lead(
    measure: Measure | None,
    questions: Questions,
    sides: Mapping[str, IdRows],
    difference: float | None,
) -> str | None:
    """A caveat, if holes could explain the `difference` of the second side from the first."""
    (other, before), (subject, after) = sides.items()
    if not (measure and questions.pool and difference and before.flat and after.flat):
        return None
    holes = Holes.of(questions.pool, before, after, questions.unanswerable)
    gap = holes.gap(measure, difference)
    if gap is None or not gap.could_explain():
        return None
    return f"Unjudged documents could explain a lead: {gap.sentence(other, subject)}"


class Hole(NamedTuple):
    row: int
    item: str
    rank: int
    influence: float


def holes_by_influence(pool: Pool, runs: Sequence[IdRows], depth: int | None) -> list[Hole]:
    """Rank the holes by nDCG's discount at their rank, summed over the runs that list them."""
    found: dict[tuple[int, str], Hole] = {}
    for row, judged in enumerate(map(set, pool.items.rows())):
        for lists in runs:
            seen = set(judged)
            for rank, item in enumerate(lists.row(row)[:depth], 1):
                if item not in seen:
                    seen.add(item)
                    known = found.get((row, item), Hole(row, item, rank, 0.0))
                    influence = known.influence + 1 / float(np.log2(rank + 1))
                    found[row, item] = Hole(row, item, min(rank, known.rank), influence)
    return sorted(found.values(), key=lambda hole: (-round(hole.influence, 9), hole.row))
