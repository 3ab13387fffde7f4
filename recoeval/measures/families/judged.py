"""Measures that a judge grades. The rules here hold under every judge."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from recoeval.measures.contexts import (
    ABOUT_CONTEXTS,
    MOST_CITED_SETS,
    Passage,
    answer_of,
    citations_of,
    contexts_of,
    has_abstained,
    marks_of,
    rows_to_grade,
    rows_to_score,
    text_of,
    writes_answers,
)
from recoeval.measures.judges.entailment import claims_of
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values
from recoeval.measures.wording import position_in, without_marks
from recoeval.model.arrays import Ragged
from recoeval.model.case import Run

NAMES = (
    *("faithfulness", "answer_relevancy", "context_precision"),
    *("correctness", "passage_relevance", "citation_support"),
)
MEANINGS = {
    "faithfulness": "a judge's view of how much of an answer its passages support",
    "answer_relevancy": "a judge's view of whether an answer addresses its question",
    "context_precision": "a judge's view of whether the useful passages come first",
    "correctness": "a judge's view of whether an answer agrees with a reference answer",
    "passage_relevance": "the share of passages that a judge found relevant",
    "citation_support": "a judge's view of whether the cited passages support the sentences that "
    "cite them",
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
    aspect = "faithfulness" if name == "citation_support" else name
    if options.judge and options.judging and aspect not in options.judging.aspects:
        needs.add("llm_judge")
    is_proxy = options.judge is not None and options.judge.get("type") == "proxy"
    caveats = [_PROXY] if is_proxy else []
    return Measure(
        name,
        partial(_graded, name, 0, caveats) if name == aspect else partial(_cited, caveats),
        {"version": 1 if name in ABOUT_CONTEXTS else 2, "judge": options.judge},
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
            {"version": 2, "judge": options.judge, "rubric": rubric.model_dump(mode="json")},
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


def _cited(caveats: list[str], scoring: Scoring) -> Values:
    """The share of an answer's citing sentences that the passages they cite support.

    The sentences that cite the same passages go to the judge as one answer with only those
    passages, and it grades that answer's faithfulness.
    """
    case, run = scoring.case, scoring.run
    values = np.full(len(case.queries), np.nan)
    rows = [row for row in rows_to_score("citation_support", case) if not has_abstained(run, row)]
    contexts = contexts_of(case, run)
    citing = {row: _citing_sentences(run, row, contexts[row]) for row in rows}
    if case.queries.texts is None or not any(citing.values()):
        remark = "No answer to a written question cites, so citation_support was not measured."
        return Values(values, observations=[remark])
    groups = [(row, *group) for row in rows for group in citing[row].items()]
    parts = Run(
        Ragged.empty(len(groups)),
        texts=["\n\n".join(claims) for _, _, claims in groups],
        evidence=[
            {"passages": [vars(passage) for passage in cited], "abstained": False}
            for _, cited, _ in groups
        ],
    )
    asked = case.take(np.array([row for row, _, _ in groups]))
    graded = _graded("faithfulness", 0, caveats, replace(scoring, case=asked, run=parts))
    assert graded.per_query is not None
    values[rows] = 0
    reasons = defaultdict(list)
    for at, (row, cited, claims) in enumerate(groups):
        values[row] += graded.per_query[at] * len(claims)
        if not cited:
            reasons[row].append(f'"{" ".join(claims)}" cites nothing that was retrieved.')
        elif at in graded.reasons:
            names = dict.fromkeys(p.id or f"passage {contexts[row].index(p) + 1}" for p in cited)
            reasons[row].append(f"Citing {', '.join(names)}: {graded.reasons[at]}")
    values[rows] /= [sum(map(len, citing[row].values())) or 1 for row in rows]
    errors = {groups[at][0]: text for at, text in graded.errors.items()}
    return Values(
        values,
        errors=errors,
        counts={"citation_support_not_judged": len(errors)} if errors else {},
        observations=caveats,
        reasons={row: "\n".join(lines) for row, lines in reasons.items()},
    )


def _citing_sentences(
    run: Run, row: int, passages: Sequence[Passage]
) -> dict[tuple[Passage, ...], list[str]]:
    """Group an answer's sentences by the passages that they cite.

    A mark belongs to the sentence that it stands in or after. In an answer without marks, each
    sentence cites all of the `citations`.
    """
    if not (answer := answer_of(run, row)):
        return {}
    text, claims = text_of(run, row) or "", claims_of(answer)
    marks = marks_of(run, row)
    cited = list(filter(None, citations_of(run, row) or ()))
    names: dict[int, list[str]] = defaultdict(list)
    for at, mark in enumerate(marks):
        before = claims_of(without_marks(text[: mark.start], marks[:at]))
        if mark.names:
            names[min(len(before), len(claims)) - 1] += mark.names
    if not names and cited:
        names = dict.fromkeys(range(len(claims)), cited)
    groups: dict[tuple[Passage, ...], list[str]] = defaultdict(list)
    for at, own in names.items():
        named = {found for name in own for found in _passages_named(name, passages, cited)}
        groups[tuple(p for p in passages if p in named)].append(claims[at])
    while len(groups) > MOST_CITED_SETS:
        (one, first), (other, second) = groups.popitem(), groups.popitem()
        groups[tuple(p for p in passages if p in one or p in other)] += [*second, *first]
    return groups


def _passages_named(name: str, passages: Sequence[Passage], cited: Sequence[str]) -> list[Passage]:
    """Find the passages of the document with this id, or else the passage with this number."""
    for wanted in (name, name.partition("#")[0]):
        if found := [passage for passage in passages if passage.id == wanted]:
            return found
    number = None if name in cited else position_in(name)
    numbered = list(passages[number - 1 : number]) if number else []
    # Some services number their citations, and not their passages.
    if number and number <= len(cited) and not any(p.id in cited for p in numbered):
        return [passage for passage in passages if passage.id == cited[number - 1]]
    return numbered
