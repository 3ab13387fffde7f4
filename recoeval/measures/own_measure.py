"""A measure from the user's function `(query, response, judgments) -> number or None`."""

import inspect
import math
import numbers
import re
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from recoeval.core.arrays import Ragged
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids, decode
from recoeval.core.plugin import Response
from recoeval.core.progress import progress
from recoeval.measures.measure import Measure, Scoring, Values
from recoeval.plugins.own_code import (
    check_call,
    crash_text,
    declared,
    declared_needs,
    declared_version,
    import_own,
    run_own,
)
from recoeval.plugins.plain_objects import items_by_id, query_at

# A function that has a parameter of one of these names is given it, and so needs it.
_OPTIONAL = ("corpus", "answers")


def own_measure(target: str) -> Measure:
    place, function = f"measures=[{target}]", import_own(target, "measures")
    try:
        extras = [name for name in _OPTIONAL if name in inspect.signature(function).parameters]
    except (TypeError, ValueError):
        extras = []
    check_call(function, ("query", "response", "judgments"), dict.fromkeys(extras), place)
    direction: Any = declared(function, "direction") or "higher"
    if direction not in ("higher", "lower"):
        cause = f"the measure's direction is {direction!r}"
        raise InputError(cause, place, 'set it to "higher" or "lower", whichever is better')
    name = re.split(r"[:.]", target)[-1]
    return Measure(
        name,
        partial(_compute, function, name, extras),
        {"target": target, "version": declared_version(function), "direction": direction},
        declared_needs(function, place).union(extras),
        direction,
    )


def _compute(
    function: Callable[..., Any], name: str, extras: list[str], scoring: Scoring
) -> Values:
    case = scoring.case
    values = np.full(len(case.queries), np.nan)
    errors: dict[int, str] = {}
    shared = {"corpus": items_by_id(case.corpus)} if "corpus" in extras else {}

    def measure_each() -> None:
        for row in range(len(values)):
            query = query_at(row, case.queries, case.item_ids, case.request)
            given: dict[str, Any] = dict(shared)
            if "answers" in extras and case.judgments.answers is not None:
                given["answers"] = list(case.judgments.answers[row])
            arguments = query, _response(scoring, row), _grades(scoring, row)
            try:
                values[row] = _number(function(*arguments, **given))
            except BaseException as error:
                errors[row] = f"measure {name} failed: {crash_text(error)}"
            # After an interrupt nobody waits for this thread.
            if is_stopped:
                return
            advance(1)

    is_stopped = False
    with progress(f"measuring {name}", len(values)) as advance:
        try:
            run_own(measure_each).result()
        finally:
            is_stopped = True
    return Values(values, errors=errors)


def _row(rows: Ragged, row: int, known: Ids, extra: Ids) -> tuple[list[str], list[float] | None]:
    values = None if rows.values is None else rows.values[rows.span(row)].tolist()
    return decode(rows.row(row), known, extra), values


def _response(scoring: Scoring, row: int) -> Response:
    run = scoring.run
    items, scores = _row(run.lists, row, scoring.case.item_ids, run.extra_ids)
    return Response(
        items,
        scores if run.scored is None or run.scored[row] else None,
        None if run.texts is None else run.texts[row],
        None if run.evidence is None else deepcopy(run.evidence[row]),
    )


def _grades(scoring: Scoring, row: int) -> dict[str, float]:
    case = scoring.case
    if case.judgments.grades is None:
        return {}
    items, grades = _row(case.judgments.grades, row, case.item_ids, case.judgments.extra_ids)
    return dict(zip(items, grades or (), strict=True))


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"it returned a {type(value).__name__}, not a number or None")
    if math.isinf(value):
        raise ValueError("it returned infinity")
    return float(value)
