"""Measures of an agent's tool calls, against each question's `expected_tools`.

A call matches an expected one if it has that name, and an equal value for each stated argument.
Calls are paired one to one, in any order, so that as many as possible match.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from recoeval.measures.contexts import calls_of, reports_calls
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.tool_calls import ToolCall

NAMES = REQUIRED = ("tool_accuracy", "tool_precision", "tool_recall", "tool_steps")
MEANINGS = {
    "tool_accuracy": "the share of questions that got exactly the expected tool calls",
    "tool_precision": "the share of a question's tool calls that were expected",
    "tool_recall": "the share of a question's expected tool calls that were made",
    "tool_steps": "the number of tool calls for a question",
}
COUNTS = ("tool_steps",)
_NAMED_FAULTS = 5


class _Calls(NamedTuple):
    """One query's expected calls and those that were made, with the ones that found no partner."""

    expected: int
    made: int
    missing: Sequence[ToolCall]
    surplus: Sequence[ToolCall]

    @property
    def matched(self) -> int:
        return self.made - len(self.surplus)


_FORMULAS: dict[str, Callable[[_Calls], float]] = {
    "tool_accuracy": lambda c: not (c.missing or c.surplus),
    "tool_precision": lambda c: c.matched / c.made if c.made else not c.expected,
    "tool_recall": lambda c: c.matched / c.expected if c.expected else np.nan,
    "tool_steps": lambda c: c.made,
}


def find(name: str, options: MeasureOptions) -> Measure | None:
    name = "tool_steps" if name.lower() == "steps" else name.lower()
    if name not in NAMES:
        return None
    given = name, partial(_values, name), {"version": 1}, frozenset({"tools", "written_text"})
    return Measure(*given, "lower", tolerance="20%") if name == "tool_steps" else Measure(*given)


def _values(name: str, scoring: Scoring) -> Values:
    by_row, errors = scoring.once(_compared)
    values = np.full(len(scoring.case.queries), np.nan)
    values[list(by_row)] = list(map(_FORMULAS[name], by_row.values()))
    if name != "tool_accuracy":
        return Values(values, errors=errors)
    wrong = {row: calls for row, calls in by_row.items() if calls.missing or calls.surplus}
    faults = Counter(fault for calls in wrong.values() for fault in sorted(_faults(calls)))
    named = "; ".join(f"{fault} ({n:,})" for fault, n in faults.most_common(_NAMED_FAULTS))
    remark = f"Wrong tool calls, with the number of questions: {named}."
    if not reports_calls(scoring.run):
        remark = "No reply has tool_calls, so the system counts as having called no tool."
    reasons = {row: _reason(calls) for row, calls in wrong.items()}
    return Values(values, errors=errors, reasons=reasons, observations=[remark] * bool(wrong))


def _compared(scoring: Scoring) -> tuple[dict[int, _Calls], dict[int, str]]:
    by_row, errors = {}, {}
    for row, expected in enumerate(scoring.case.judgments.expected_tools or ()):
        try:
            if expected is not None:
                by_row[row] = _paired(expected, calls_of(scoring.run, row))
        except ValueError as error:
            errors[row] = str(error)
    return by_row, errors


def _paired(expected: Sequence[ToolCall], made: Sequence[ToolCall]) -> _Calls:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    if not (expected and made):
        return _Calls(len(expected), len(made), expected, made)
    fits = [[a["name"] == b["name"] and not _wrong_arguments(a, b) for b in made] for a in expected]
    partners = maximum_bipartite_matching(csr_array(fits), perm_type="column").tolist()
    missing = [call for call, partner in zip(expected, partners, strict=True) if partner < 0]
    surplus = [call for at, call in enumerate(made) if at not in partners]
    return _Calls(len(expected), len(made), missing, surplus)


def _wrong_arguments(expected: ToolCall, made: ToolCall) -> list[str]:
    given = made["arguments"] if isinstance(made["arguments"], Mapping) else {}
    stated = expected["arguments"].items()
    return [key for key, value in stated if key not in given or not _equal(value, given[key])]


def _equal(a: Any, b: Any) -> bool:
    """Compare JSON values: 2 equals 2.0, but true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_equal, a, b))
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _faults(calls: _Calls) -> set[str]:
    """Name a query's faults without any value, since observations may be posted."""
    faults, surplus = set(), list(calls.surplus)
    for expected in calls.missing:
        name = expected["name"]
        if not (named := [call for call in surplus if call["name"] == name]):
            faults.add(f"{name} was not called")
            continue
        nearest = min(named, key=lambda call: len(_wrong_arguments(expected, call)))
        surplus.remove(nearest)
        faults |= {f"{name} had a wrong {key}" for key in _wrong_arguments(expected, nearest)}
    return faults | {f"{call['name']} was not expected" for call in surplus}


def _reason(calls: _Calls) -> str:
    sides = {"Expected, and not made": calls.missing, "Made, and not expected": calls.surplus}
    return " ".join(
        f"{what}: {', '.join(map(_written, own))}." for what, own in sides.items() if own
    )


def _written(call: ToolCall) -> str:
    return f"{call['name']}({orjson.dumps(call['arguments'], str).decode()})"
