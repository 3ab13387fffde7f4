"""Measures that a judge grades. The rules here hold under every judge."""

from functools import partial

import numpy as np

from recoeval.measures.contexts import ABOUT_CONTEXTS, rows_to_grade, rows_to_score, writes_answers
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values

NAMES = (
    *("faithfulness", "answer_relevancy", "context_precision"),
    *("correctness", "passage_relevance"),
)
MEANINGS = {
    "faithfulness": "a judge's view of how much of an answer its passages support",
    "answer_relevancy": "a judge's view of whether an answer addresses its question",
    "context_precision": "a judge's view of whether the useful passages come first",
    "correctness": "a judge's view of whether an answer agrees with a reference answer",
    "passage_relevance": "the share of passages that a judge found relevant",
}
_SPELLINGS = {
    "answer_relevance": "answer_relevancy",
    "answer_correctness": "correctness",
    **dict.fromkeys(
        ("passage_relevancy", "context_relevance", "context_relevancy"), "passage_relevance"
    ),
}
_PROXY = (
    "Measures labelled proxy come from word overlap, not from a model or a person: they can show "
    "a change, and say little about quality."
)


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = name.lower().replace("-", "_")
    name = _SPELLINGS.get(name, name)
    if name not in NAMES:
        return next((own for own in rubric_measures(options) if own.name == name), None)
    needs = {"judge"} if name in ABOUT_CONTEXTS else {"judge", "written_text"}
    needs |= {"answers"} if name == "correctness" else set()
    if options.judge and options.judging and name not in options.judging.aspects:
        needs.add("llm_judge")
    is_proxy = options.judge is not None and options.judge.get("type") == "proxy"
    return Measure(
        name,
        partial(_graded, name, 0, [_PROXY] if is_proxy else []),
        {"version": 1, "judge": options.judge},
        frozenset(needs),
        label="proxy" if is_proxy else UNCHECKED if options.judge else None,
        judge=options.judge_title(),
    )


def rubric_measures(options: MeasureOptions) -> list[Measure]:
    if options.judging is None or options.judging.type != "llm":
        return []
    from recoeval.measures.judges.options import LlmJudgeSettings

    assert isinstance(options.judging, LlmJudgeSettings)
    return [
        Measure(
            rubric.name,
            partial(_graded, rubric.name, rubric.worst, []),
            {"version": 1, "judge": options.judge, "rubric": rubric.model_dump(mode="json")},
            frozenset({"judge", "written_text"}),
            rubric.direction,
            label=UNCHECKED,
            judge=options.judge_title(),
        )
        for rubric in options.judging.rubrics()
    ]


def _graded(aspect: str, worst: float, caveats: list[str], scoring: Scoring) -> Values:
    case, run = scoring.case, scoring.run
    values = np.full(len(case.queries), np.nan)
    if case.queries.texts is None:
        return Values(values, observations=["The queries have no text, so no judge graded them."])
    if aspect not in ABOUT_CONTEXTS and not writes_answers(run):
        return Values(values)
    values[rows_to_score(aspect, case)] = worst
    if not (rows := rows_to_grade(aspect, case, run)):
        return Values(values, observations=caveats)
    assert scoring.judge is not None
    grades = scoring.judge.grade(aspect, case, run)
    values[rows] = grades.values[rows]
    errors = {row: grades.errors[row] for row in rows if row in grades.errors}
    values[list(errors)] = np.nan
    return Values(
        values,
        errors=errors,
        counts={f"{aspect}_not_judged": len(errors)} if errors else {},
        observations=caveats,
        reasons=grades.reasons,
        model_labels=grades.items,
    )
