"""Finds the ranks of a run's judged items, which is all that the ranking measures need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recoeval.measures.measure import Scoring
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Case, Run


@dataclass(frozen=True, eq=False)
class Hits:
    """The returned items that have a judgment, by query and then by rank (from 1).

    A repeated item is here once, at its first rank. A negative grade counts as no judgment, as in
    trec_eval. `judged` holds all judgments, and `lengths` the length of each returned list.
    """

    query: Ints
    rank: Ints
    grade: Floats
    judged: Ragged
    relevant_from: float
    lengths: Ints

    @cached_property
    def relevant(self) -> Mask:
        return self.grade >= self.relevant_from

    @cached_property
    def judged_grades(self) -> Floats:
        assert self.judged.values is not None
        return self.judged.values

    @cached_property
    def relevant_totals(self) -> Ints:
        return self.judged.where(self.judged_grades >= max(self.relevant_from, 0)).lengths

    def within(self, cutoff: int | None) -> Mask:
        return np.ones(len(self.rank), bool) if cutoff is None else self.rank <= cutoff

    def total(self, where: Mask, amounts: Floats | None = None) -> Floats:
        """For each query, the sum of `amounts` (or the count) over its hits in `where`."""
        weights = None if amounts is None else amounts[where]
        return np.bincount(self.query[where], weights, len(self.judged)).astype(np.float64)

    def running_count(self, where: Mask) -> Ints:
        """For each hit, how many hits in `where` stand at or above it in its list."""
        counts = np.cumsum(where)
        before_query = np.concatenate([[0], counts])[np.searchsorted(self.query, self.query)]
        running: Ints = counts - before_query
        return running


def _judged_positions(case: Case, run: Run) -> Ints:
    """For each judgment, the position of its item in `run.lists`, or -1."""
    grades, lists = case.judgments.grades, run.lists
    assert grades is not None
    if len(run.extra_ids):
        known = len(case.item_ids)
        extra = run.extra_ids.codes_in(case.judgments.extra_ids)
        if known:
            extra = np.concatenate([np.arange(known), np.where(extra < 0, -1, extra + known)])
        lists = Ragged(lists.offsets, extra[lists.codes])
    return lists.locate(grades.owners(), grades.codes)


def returned_positions(scoring: Scoring) -> Ints:
    return _judged_positions(scoring.case, scoring.run)


def candidate_positions(scoring: Scoring) -> Ints:
    assert scoring.candidates is not None
    if scoring.candidates.lists is scoring.run.lists:
        return scoring.once(returned_positions)
    return _judged_positions(scoring.case, scoring.candidates)


def find_hits(scoring: Scoring) -> Hits:
    return _hits_at(scoring.case, scoring.run.lists, scoring.once(returned_positions))


def _hits_at(case: Case, lists: Ragged, positions: Ints) -> Hits:
    judged = case.judgments.grades
    assert judged is not None and judged.values is not None
    found = np.flatnonzero((positions >= 0) & (judged.values >= 0))
    found = found[np.argsort(positions[found])]
    query = judged.owners()[found]
    rank = positions[found] - lists.offsets[query] + 1
    relevant_from = case.judgments.relevant_from
    return Hits(query, rank, judged.values[found], judged, relevant_from, lists.lengths)


def tie_extremes(scoring: Scoring) -> tuple[Hits, Hits] | None:
    """The hits under the worst and the best order of tied scores; None if no hit is tied."""
    if not scoring.run.ties_matter:
        return None
    hits, lists = scoring.once(find_hits), scoring.run.lists
    # A tie can straddle the cut that a strategy made in the retriever's list.
    if scoring.candidates is not None and scoring.candidates.ties_matter:
        lists = scoring.candidates.lists
        uncut = _hits_at(scoring.case, lists, scoring.once(candidate_positions))
        hits = replace(uncut, lengths=hits.lengths)
    if lists.values is None or not len(hits.rank):
        return None
    start, stop = lists.offsets[hits.query], lists.offsets[hits.query + 1]
    position = start + hits.rank - 1
    first = _edge_of_tie(lists.values, position, start - 1)
    last = _edge_of_tie(lists.values, position, stop)
    if (first == last).all():
        return None
    place = np.arange(len(first)) - np.searchsorted(first, first)
    from_end = np.searchsorted(first, first, side="right") - 1 - np.arange(len(first))
    worst = _reordered(hits, last - from_end - start + 1, np.lexsort((hits.grade, first)))
    best = _reordered(hits, first + place - start + 1, np.lexsort((-hits.grade, first)))
    return worst, best


def _edge_of_tie(scores: Floats, inside: Ints, outside: Ints) -> Ints:
    """Bisect from positions with a score towards positions known to lack it."""
    wanted = scores[inside]
    while (open_ := abs(outside - inside) > 1).any():
        middle = np.where(open_, (inside + outside) // 2, inside)
        same = scores[middle] == wanted
        inside = np.where(open_ & same, middle, inside)
        outside = np.where(open_ & ~same, middle, outside)
    return inside


def _reordered(hits: Hits, rank: Ints, order: Ints) -> Hits:
    returned = rank <= hits.lengths[hits.query]
    grade = hits.grade[order]
    return replace(hits, query=hits.query[returned], rank=rank[returned], grade=grade[returned])
