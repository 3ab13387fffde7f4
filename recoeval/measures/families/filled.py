"""Ranking measures once the judge has graded what people did not, such as `filled_ndcg@10`.

They stand beside the measures of people's judgments, which no model's grade ever enters.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from recoeval.measures.families import ranking
from recoeval.measures.hits import find_hits
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Run
from recoeval.model.components import Grades

NAMES = ()
_PREFIX = "filled_"


class _Filled(NamedTuple):
    scoring: Scoring
    grades: Grades
    holes: int


def find(name: str, options: MeasureOptions) -> Measure | None:
    if not name.lower().startswith(_PREFIX):
        return None
    base = ranking.find(name[len(_PREFIX) :], replace(options, judged_only=False))
    if base is None or base.name.startswith("judged"):
        return None
    depth = getattr(options.judging, "fill_depth", None)
    return Measure(
        _PREFIX + base.name,
        partial(_compute, base, depth or 0),
        {**base.definition, "judge": options.judge, "fill_depth": depth},
        base.needs | {"text", "judge"} | (set() if depth else {"llm_judge"}),
        gated=False,
        cutoff=base.cutoff,
        label=f"model-labelled, {UNCHECKED}",
        judge=options.judge_title(),
    )


def filled_measures(options: MeasureOptions, measures: Sequence[Measure]) -> list[Measure]:
    """Return the measures that `judge.fill` adds: one for each ranking measure, or else nDCG."""
    if not getattr(options.judging, "fill", False):
        return []
    found = [own for measure in measures if (own := find(_PREFIX + measure.name, options))]
    return found or list(filter(None, [find(f"{_PREFIX}ndcg", options)]))


def _compute(base: Measure, depth: int, scoring: Scoring) -> Values:
    filled = scoring.once(_filling(depth))
    grades, result = filled.grades, base.compute(filled.scoring)
    assert result.per_query is not None
    values = result.per_query.copy()
    values[list(grades.errors)] = np.nan
    labelled = sum(map(len, grades.items.values()))
    remark = (
        f"The judge graded {labelled:,} of the {filled.holes:,} unjudged documents among the first "
        f"{depth} of each list. Those grades are model-labelled, and count only in the measures "
        f"whose names start with {_PREFIX}."
    )
    return Values(
        values,
        errors=grades.errors,
        counts={"unjudged": filled.holes, "model_labelled": labelled},
        observations=[remark],
        reasons=grades.reasons,
        model_labels=grades.items,
    )


@cache
def _filling(depth: int) -> "partial[_Filled]":
    """Return the same function for the same depth, since `Scoring.once` caches by identity."""
    return partial(_fill, depth)


def _fill(depth: int, scoring: Scoring) -> _Filled:
    case, lists, hits = scoring.case, scoring.run.lists.head(depth), scoring.once(find_hits)
    is_hole = np.ones(len(lists.codes), bool)
    is_hole[(lists.offsets[hits.query] + hits.rank - 1)[hits.within(depth)]] = False
    # A repeat of a judged item is no hole.
    is_hole &= lists.locate(lists.owners(), lists.codes) == np.arange(len(is_hole))
    if case.judgments.unanswerable is not None:
        is_hole &= ~case.judgments.unanswerable[lists.owners()]
    assert scoring.judge is not None
    holes = Run(lists.where(is_hole), scoring.run.extra_ids)
    grades = scoring.judge.grade("passage_relevance", case, holes)
    merged = Scoring(_with_grades(case, grades), scoring.run, scoring.candidates)
    return _Filled(merged, grades, int(is_hole.sum()))


def _with_grades(case: Case, grades: Grades) -> Case:
    people = case.judgments.grades
    assert people is not None and people.values is not None
    people = people.where(people.values >= 0)
    added = [(row, *pair) for row, own in grades.items.items() for pair in own.items()]
    merged = Ragged.from_pairs(
        len(people),
        np.concatenate([people.owners(), np.array([row for row, _, _ in added], np.int32)]),
        np.concatenate([people.codes, case.item_ids.find(item for _, item, _ in added)]),
        np.concatenate([np.asarray(people.values), [grade for _, _, grade in added]]),
    )
    return replace(case, judgments=replace(case.judgments, grades=merged))
