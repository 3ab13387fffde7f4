"""A chat model as the judge: one request for each answer, and one for each passage."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recoeval.core.case import Case
from recoeval.core.components import Grades
from recoeval.core.errors import IncompleteError
from recoeval.core.progress import progress
from recoeval.core.provider import Provider
from recoeval.core.run import Run
from recoeval.measures.contexts import (
    ABOUT_CONTEXTS,
    Passage,
    answer_of,
    contexts_of,
    rows_to_grade,
)
from recoeval.measures.grading import prompts
from recoeval.measures.grading.claims import about_support, claims_of
from recoeval.measures.grading.prompts import YES_OR_NO, ask, verdict_of
from recoeval.measures.grading.rubrics import Rubric

_RELEVANT_FROM, _TOP_GRADE = 2, 3
# Beyond this, neighbouring sentences share a verdict, so that the reply fits its token limit.
_MOST_CLAIMS = 30


class _Material(NamedTuple):
    question: str
    answer: str
    contexts: Sequence[Passage]
    references: Sequence[str]

    def shown(self, *names: str) -> dict[str, Any]:
        every = self._asdict() | {"contexts": [passage.text for passage in self.contexts]}
        return {name: every[name] for name in names}


class _Verdict(NamedTuple):
    value: float
    reason: str
    passages: Mapping[str, int] = {}


class LlmJudge:
    def __init__(self, provider: Provider, rubrics: Sequence[Rubric]) -> None:
        self._provider, self._rubrics = provider, {rubric.name: rubric for rubric in rubrics}

    def grade(self, aspect: str, case: Case, run: Run) -> Grades:
        questions, references = case.queries.texts or (), case.judgments.answers
        contexts, rows = contexts_of(case, run), rows_to_grade(aspect, case, run)
        verdict_on = self._grader(aspect)
        verdicts: dict[int, _Verdict] = {}
        failures: dict[int, str] = {}

        def grade_row(row: int) -> None:
            expected = list(references[row]) if references else []
            material = _Material(questions[row], answer_of(run, row), contexts[row], expected)
            try:
                verdicts[row] = verdict_on(material)
            except IncompleteError as error:
                detail = "; ".join(filter(None, [error.cause, error.fix]))
                failures[row] = f"the judge of {aspect} failed: {detail}"
            advance(1)

        with progress(f"judging {aspect}", len(rows)) as advance:
            self._provider.map(grade_row, rows)
        values = np.full(len(case.queries), np.nan)
        values[list(verdicts)] = [verdict.value for verdict in verdicts.values()]
        scale = _case_scale(case)
        return Grades(
            values,
            failures,
            {row: verdict.reason for row, verdict in verdicts.items()},
            {
                row: {item: scale[grade] for item, grade in verdict.passages.items()}
                for row, verdict in verdicts.items()
                if verdict.passages
            },
        )

    def _grader(self, aspect: str) -> Callable[[_Material], _Verdict]:
        if aspect in ABOUT_CONTEXTS:
            return lambda material: self._passages(material, aspect == "context_precision")
        if aspect == "faithfulness":
            return self._faithfulness
        if aspect == "correctness":
            task, name, kind = prompts.CORRECTNESS, "correct", YES_OR_NO
            shown: Sequence[str] = ("question", "references")
        elif aspect == "answer_relevancy":
            task, name, kind, shown = prompts.ANSWER_RELEVANCY, "relevant", YES_OR_NO, ["question"]
        else:
            rubric = self._rubrics[aspect]
            task, name, shown = prompts.rubric_prompt(rubric), "score", rubric.shows
            kind = prompts.whole_numbers(*rubric.scale)

        def verdict_on(material: _Material) -> _Verdict:
            given = material.shown(*shown, "answer")
            reply = ask(self._provider, task, given, verdict_of(name, kind))
            return _Verdict(float(reply[name]), reply["reason"])

        return verdict_on

    def _faithfulness(self, material: _Material) -> _Verdict:
        """The sentences are ours and each needs a verdict, so the model cannot pass one over."""
        found = claims_of(material.answer)
        step = -(-len(found) // _MOST_CLAIMS)
        claims = {
            f"sentence_{at // step + 1}": " ".join(found[at : at + step])
            for at in range(0, len(found), step)
        }
        schema = prompts.record_of(dict.fromkeys(claims, verdict_of("supported", YES_OR_NO)))
        given = material.shown("question", "contexts") | {"answer": claims}
        reply = ask(self._provider, prompts.FAITHFULNESS, given, schema)
        lines = {name: f'"{claim}" {reply[name]["reason"]}' for name, claim in claims.items()}
        unsupported = [lines.pop(name) for name in claims if not reply[name]["supported"]]
        reason = about_support(unsupported, len(claims))
        if not unsupported:
            reason = "\n".join([reason, *lines.values()])
        return _Verdict(len(lines) / len(claims), reason)

    def _passages(self, material: _Material, weighs_ranks: bool) -> _Verdict:
        schema = verdict_of("grade", prompts.whole_numbers(0, _TOP_GRADE))
        grades, lines = [], []
        by_id: dict[str, int] = {}
        for rank, passage in enumerate(material.contexts, 1):
            given = {"question": material.question, "passage": passage.text}
            reply = ask(self._provider, prompts.PASSAGE_RELEVANCE, given, schema)
            grades.append(grade := int(reply["grade"]))
            lines.append(f"{passage.id or rank}: {grade} of {_TOP_GRADE}. {reply['reason']}")
            if passage.id is not None:
                by_id[passage.id] = max(grade, by_id.get(passage.id, 0))
        ranks = np.flatnonzero(np.array(grades) >= _RELEVANT_FROM) + 1
        value = len(ranks) / len(grades)
        if weighs_ranks and len(ranks):
            value = float((np.arange(1, len(ranks) + 1) / ranks).mean())
        return _Verdict(value, "\n".join(lines), by_id)


def _case_scale(case: Case) -> list[float]:
    """What each of the judge's grades is among the case's own, so that the two can be merged."""
    grades, least = case.judgments.grades, case.judgments.relevant_from
    values = None if grades is None else grades.values
    if values is None or not len(values) or values.max() == _TOP_GRADE:
        return [0.0, 1.0, 2.0, 3.0]
    return [0.0, 0.0, least, max(least, float(values.max()))]
