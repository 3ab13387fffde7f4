"""The user's measure, on the side where it is hosted."""

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recoeval.core.arrays import Ragged
from recoeval.core.case import Case
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids, decode
from recoeval.core.plugin import Response
from recoeval.core.run import Run
from recoeval.plugins.declarations import check_call, declared, declared_needs, declared_version
from recoeval.plugins.imports import import_target
from recoeval.plugins.plain_objects import items_by_id, query_at

SETTING = "measures"
# A function that has a parameter of one of these names is given it, and so needs it.
_OPTIONAL = ("corpus", "answers")
_DEFAULT_TIMEOUT = 300.0
_LONGEST_TIMEOUT = 1e7


@dataclass(frozen=True)
class Declaration:
    target: str
    extras: tuple[str, ...]
    direction: Literal["higher", "lower"]
    version: str | None
    needs: frozenset[str]
    timeout: float


def declaration_of(target: str) -> Declaration:
    place, function = f"measures=[{target}]", import_target(target, SETTING)
    try:
        extras = tuple(name for name in _OPTIONAL if name in inspect.signature(function).parameters)
    except (TypeError, ValueError):
        extras = ()
    check_call(function, ("query", "response", "judgments"), dict.fromkeys(extras), place)
    direction: Any = declared(function, "direction") or "higher"
    if direction not in ("higher", "lower"):
        cause = f"the measure's direction is {direction!r}"
        raise InputError(cause, place, 'set it to "higher" or "lower", whichever is better')
    timeout = declared(function, "timeout")
    timeout = _DEFAULT_TIMEOUT if timeout is None else timeout
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        cause = f"the measure's timeout is {timeout!r}"
        raise InputError(cause, place, "set it to the seconds that one query may take")
    needs, version = declared_needs(function, place).union(extras), declared_version(function)
    return Declaration(target, extras, direction, version, needs, min(timeout, _LONGEST_TIMEOUT))


@dataclass(frozen=True, eq=False)
class Measuring:
    declaration: Declaration
    case: Case
    run: Run

    def __call__(self, rows: Sequence[int]) -> float:
        [row], case = rows, self.case
        fold, at = case.as_asked(row)
        query = query_at(at, fold.queries, fold.item_ids, case.request)
        given: dict[str, Any] = {}
        if "corpus" in self.declaration.extras:
            given["corpus"] = self._items
        if "answers" in self.declaration.extras and case.judgments.answers is not None:
            given["answers"] = list(case.judgments.answers[row])
        return _number(self._function(query, self._response(row), self._grades(row), **given))

    @cached_property
    def _function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = import_target(self.declaration.target, SETTING)
        return function

    @cached_property
    def _items(self) -> dict[str, dict[str, Any]]:
        return items_by_id(self.case.corpus)

    def _response(self, row: int) -> Response:
        run = self.run
        items, scores = _row(run.lists, row, self.case.item_ids, run.extra_ids)
        return Response(
            items,
            scores if run.scored is None or run.scored[row] else None,
            None if run.texts is None else run.texts[row],
            None if run.evidence is None else deepcopy(run.evidence[row]),
        )

    def _grades(self, row: int) -> dict[str, float]:
        judgments = self.case.judgments
        if judgments.grades is None:
            return {}
        items, grades = _row(judgments.grades, row, self.case.item_ids, judgments.extra_ids)
        return dict(zip(items, grades or (), strict=True))


def _row(rows: Ragged, row: int, known: Ids, extra: Ids) -> tuple[list[str], list[float] | None]:
    values = None if rows.values is None else rows.values[rows.span(row)].tolist()
    return decode(rows.row(row), known, extra), values


def _number(value: Any) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"it returned a {type(value).__name__}, not a number or None")
    if math.isinf(value):
        raise ValueError("it returned infinity")
    return float(value)
