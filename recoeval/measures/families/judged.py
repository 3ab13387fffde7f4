"""Measures that a judge grades. The rules here hold under every judge."""

from functools import partial

import numpy as np

from recoeval.measures.contexts import is_answerable, rows_to_grade, writes_answers
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values

NAMES = ("faithfulness", "answer_relevancy", "context_precision")
_PROXY = (
    "Measures labelled proxy come from word overlap, not from a model or a person: they can show "
    "a change, and say little about quality."
)


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = name.lower().replace("-", "_").replace("relevance", "relevancy")
    if name not in NAMES:
        return None
    is_proxy = options.judge is not None and options.judge.get("type") == "proxy"
    return Measure(
        name,
        partial(_graded, name, [_PROXY] if is_proxy else []),
        {"version": 1, "judge": options.judge},
        frozenset({"judge"} if name == "context_precision" else {"judge", "written_text"}),
        label="proxy" if is_proxy else None,
    )


def _graded(aspect: str, caveats: list[str], scoring: Scoring) -> Values:
    case, run = scoring.case, scoring.run
    values = np.full(len(case.queries), np.nan)
    if case.queries.texts is None:
        return Values(values, observations=["The queries have no text, so no judge graded them."])
    if aspect != "context_precision" and not writes_answers(run):
        return Values(values)
    values[[is_answerable(case, row) for row in range(len(values))]] = 0
    errors = {}
    if rows := rows_to_grade(aspect, case, run):
        assert scoring.judge is not None
        grades, failures = scoring.judge.grade(aspect, case, run)
        values[rows] = grades[rows]
        errors = {row: failures[row] for row in rows if row in failures}
        values[list(errors)] = np.nan
    counts = {f"{aspect}_not_judged": len(errors)} if errors else {}
    return Values(values, errors=errors, counts=counts, observations=caveats)
