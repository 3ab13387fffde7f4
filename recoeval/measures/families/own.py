"""The user's own measures, named by import path and run where the user's code is hosted.

Each is a function `(query, response, judgments) -> number or None`.
"""

import inspect
import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from recoeval.hosting.hosts import host_for
from recoeval.hosting.plain_objects import items_by_id, query_at, with_absolute_paths
from recoeval.hosting.sessions import Raised, Session
from recoeval.hosting.user_code import (
    check_call,
    declared,
    declared_needs,
    declared_version,
    import_target,
)
from recoeval.measures.measure import UNCHECKED, Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Ragged
from recoeval.model.case import Case, Judgments, Run
from recoeval.model.corpus import Corpus
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids, decode
from recoeval.model.plugin import Response
from recoeval.model.progress import progress
from recoeval.model.provider import Provider

NAMES = ()

_IMPORT_SECONDS = 1200.0

_SETTING = "measures"
# A function that has a parameter of one of these names is given it, and so needs it.
_OPTIONAL = ("corpus", *Judgments.given_names(), "provider")
# A hosted provider belongs to one session, so it cannot travel with work that outlasts a restart.
_hosted: dict[str, Provider] = {}
_DEFAULT_TIMEOUT = 300.0
_LONGEST_TIMEOUT = 1e7


@dataclass(frozen=True)
class Declaration:
    """What the user's function declares. `extras` are the optional parameters that it takes."""

    target: str
    extras: tuple[str, ...]
    direction: Literal["higher", "lower"]
    version: str | None
    needs: frozenset[str]
    timeout: float
    calls: Mapping[str, int]


def find(target: str, options: MeasureOptions) -> Measure | None:
    if ":" not in target:
        return None
    where = target, _SETTING, _IMPORT_SECONDS
    declared = host_for(*where).session().examine(partial(declaration_of, target), *where)
    name = re.split(r"[:.]", target)[-1]
    measure = Measure(
        name,
        partial(_compute, declared, name),
        {"target": target, "version": declared.version, "direction": declared.direction},
        declared.needs,
        declared.direction,
    )
    if "provider" not in declared.extras or options.judging is None or options.provider is None:
        return measure
    model = options.judging.model_identity(options.provider)
    return replace(
        measure,
        definition={**measure.definition, "provider": model},
        label=UNCHECKED,
        judge=f"{name} {model.get('model', options.provider.type)}",
        calls=declared.calls,
    )


def _compute(declared: Declaration, name: str, scoring: Scoring) -> Values:
    from recoeval.hosting.scheduler import Limits, Rows, Scheduler

    values = np.full(len(scoring.case.queries), np.nan)
    errors: dict[int, str] = {}

    def finished(rows: Rows, result: Any) -> None:
        if isinstance(result, Raised):
            errors[rows[0]] = f"measure {name} failed: {result.message}"
        else:
            values[rows[0]] = result
        advance(1)

    def open_session() -> Session:
        session = host.session()
        session.load(*where)
        if "provider" in declared.extras:
            session.call(partial(keep_provider, session.share(scoring.provider)), _IMPORT_SECONDS)
        return session

    where = declared.target, _SETTING, _IMPORT_SECONDS
    host = host_for(*where)
    scheduler = Scheduler(open_session, "measure")
    limits = Limits(declared.timeout, hint=f"; set {name}.timeout to more seconds")
    rows = [(row,) for row in range(len(values))]
    with progress(f"measuring {name}", len(values)) as advance:
        scheduler.run(_measuring(declared, scoring.case, scoring.run), rows, limits, finished)
    return Values(values, errors=errors)


@dataclass(frozen=True, eq=False)
class Measuring:
    """Calls the user's function for one query. It is sent to the side that hosts the function."""

    declaration: Declaration
    case: Case
    run: Run

    def __call__(self, rows: Sequence[int]) -> float:
        [row], case = rows, self.case
        fold, at = case.as_asked(row)
        query = query_at(at, fold.queries, fold.item_ids, case.request)
        judged = case.judgments.given(row, case.items)
        given = {name: judged[name] for name in self.declaration.extras if name in judged}
        if "corpus" in self.declaration.extras:
            given["corpus"] = self._items
        if "provider" in self.declaration.extras:
            given["provider"] = _hosted["provider"]
        return _number(self._function(query, self._response(row), self._grades(row), **given))

    @cached_property
    def _function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = import_target(self.declaration.target, _SETTING)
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


def _measuring(declared: Declaration, case: Case, run: Run) -> Measuring:
    """Build the work with only those parts of the case and the run that the function is given."""
    corpus = case.corpus if "corpus" in declared.extras else Corpus(case.item_ids)
    queries = with_absolute_paths(case.queries)
    folds = [Case(fold.queries, Corpus(fold.item_ids)) for fold in case.folds]
    return Measuring(
        declared,
        Case(queries, corpus, judgments=case.judgments, request=case.request, folds=folds),
        replace(run, passed_over=None, latency_ms=None, details={}),
    )


def keep_provider(provider: Provider) -> None:
    _hosted["provider"] = provider


def declaration_of(target: str) -> Declaration:
    place, function = f"measures=[{target}]", import_target(target, _SETTING)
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
    needs = declared_needs(function, place) | _needs_of(extras)
    calls = _calls(function, needs, place) if "provider" in extras else {}
    version, timeout = declared_version(function), min(timeout, _LONGEST_TIMEOUT)
    return Declaration(target, extras, direction, version, needs, timeout, calls)


def _needs_of(extras: Sequence[str]) -> set[str]:
    columns = Judgments.columns().values()
    needs = {own.offers[0] for own in columns if own.offers and own.given_as in extras}
    return needs | {"corpus"}.intersection(extras)


def _calls(function: Any, needs: frozenset[str], place: str) -> dict[str, int]:
    """Plan a query's calls for a dry run: to the services that it needs, or else to chat."""
    count = declared(function, "calls")
    count = 1 if count is None else count
    if type(count) is not int or count < 1:
        fix = "set it to the most requests that one query takes"
        raise InputError(f"the measure's calls is {count!r}", place, fix)
    return dict.fromkeys(sorted(needs & {"chat", "embeddings"}) or ["chat"], count)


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
