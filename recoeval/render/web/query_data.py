"""What the page's script needs to open a query: both lists, and all that explains them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recoeval.core.canonical import canonical
from recoeval.core.stored import Json
from recoeval.measures.invariants import INVARIANTS
from recoeval.records.results import IdRows, Responses, Results
from recoeval.render.excerpt import query_measures
from recoeval.render.fault_sections import STAGES
from recoeval.render.query_faults import broken_rules
from recoeval.render.terms import OWN_MEASURE, is_count, measure_meaning
from recoeval.render.view import measure_label
from recoeval.render.web.rivals import Rival, cut_at

MOST_ITEMS = 30
_LONGEST_ANSWER = 6000
_LONGEST_EVIDENCE = 900
_DEEPEST_EVIDENCE = 6
_SAMPLED_VALUES = 1000


def query_data(results: Results, rival: Rival | None, rows: Sequence[int]) -> Json:
    measures = query_measures(results)
    questions, own = results.questions, results.responses
    broken, cuts = broken_rules(results), [cut_at(results), rival and rival.cut_at]
    queries = []
    ids: set[str] = set()
    systems = [own, *([rival.responses] if rival else [])]
    values = [_values(responses, measures, rows) for responses in systems]
    for index, row in enumerate(rows):
        lists = [own.items.row(row)]
        lists += [list(map(rival.readable, rival.responses.items.row(row)))] if rival else []
        sides = [
            _side(responses, row, items) for responses, items in zip(systems, lists, strict=True)
        ]
        for at, side in enumerate(sides):
            side["values"] = values[at][index]
            side |= _beyond_the_page(lists[at], lists[at - 1], cuts[at])
        shown = [item for side in sides for item in side["items"]]
        relevant = _relevant(systems, row)
        missed = _row(own.missed, row)
        stages = own.stages[own.missed.span(row)] if own.missed else ()
        query = {
            "question": questions.texts and _cut(questions.texts[row], _LONGEST_ANSWER),
            "answers": questions.answers and _bounded(list(questions.answers[row])),
            "seeds": _row(questions.seed_items, row),
            "missed": [[item, STAGES[stage]] for item, stage in zip(missed, stages, strict=False)],
            "relevant": sorted(relevant.intersection(shown)),
            "unlisted": _unlisted(own, row, len(missed)),
            "broken": [[item, INVARIANTS[rule]] for rule, item in broken.get(row, ())],
            "sides": sides,
        }
        queries.append({key: value for key, value in query.items() if value})
        ids.update(missed, _row(questions.seed_items, row), *(side["items"] for side in sides))
    others = rival.titles if rival else {}
    titles = {item: results.titles.get(item) or others.get(item) for item in sorted(ids)}
    return {
        "names": ["this system", *([rival.name] if rival else [])],
        "measures": [measure_label(results.report, name) for name in measures],
        "meanings": [measure_meaning(name) or OWN_MEASURE for name in measures],
        "signs": [results.report.definitions[name].sign for name in measures],
        "counts": [is_count(name, _some_values(systems, name)) for name in measures],
        "titles": [[item, _cut(title, 200)] for item, title in titles.items() if title],
        "queries": queries,
    }


def _relevant(systems: Sequence[Responses], row: int) -> set[str]:
    known = (ids for own in systems for ids in (own.found, own.missed, own.relevant))
    return {item for ids in known if ids is not None for item in ids.row(row)}


def _unlisted(own: Responses, row: int, named: int) -> int:
    """The relevant items that are neither in the shown list nor named among its misses."""
    if row in own.errors:
        return 0
    return len(_relevant([own], row).difference(_row(own.items, row))) - named


def _beyond_the_page(items: list[str], others: list[str], cut: int | None) -> Json:
    """Where the other list's items stand in the part of this one that is not shown."""
    side: Json = {"cut": True} if cut is not None and len(items) >= cut else {}
    if hidden := items[MOST_ITEMS:]:
        wanted, ranks = set(others[:MOST_ITEMS]), enumerate(hidden, MOST_ITEMS)
        side |= {"more": len(hidden), "below": [[i, rank] for rank, i in ranks if i in wanted]}
    return side


def _some_values(systems: Sequence[Responses], name: str) -> list[float]:
    columns = (own.values[name][:_SAMPLED_VALUES] for own in systems if name in own.values)
    return [value for column in columns for value in column[np.isfinite(column)].tolist()]


def _values(responses: Responses, measures: list[str], rows: Sequence[int]) -> list[list[float]]:
    table = np.full((len(rows), len(measures)), np.nan)
    for column, name in enumerate(measures):
        if name in responses.values:
            table[:, column] = responses.values[name][rows]
    listed: list[list[float]] = table.round(4).tolist()
    return listed


def _row(ids: IdRows | None, row: int) -> list[str]:
    return [] if ids is None else ids.row(row)[:MOST_ITEMS]


def _side(responses: Responses, row: int, items: list[str]) -> Json:
    side: Json = {"items": items[:MOST_ITEMS]}
    if responses.scores is not None:
        scores = responses.scores[responses.items.span(row)][:MOST_ITEMS]
        side["scores"] = list(map(_short, scores.tolist()))
    if responses.texts and (text := responses.texts[row]):
        side["text"] = _cut(text, _LONGEST_ANSWER)
    if responses.evidence and (evidence := responses.evidence[row]):
        side["evidence"] = _bounded(evidence)
    if reasons := [(name, own[row]) for name, own in responses.reasons.items() if own[row]]:
        # The filled measures share one reason, which is shown once.
        by_text = {text or "": name for name, text in reversed(reasons)}
        side["reasons"] = sorted([n, _cut(text, _LONGEST_ANSWER)] for text, n in by_text.items())
    if row in responses.errors:
        side["error"] = _cut(responses.errors[row], _LONGEST_EVIDENCE)
    return side


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [{len(text) - most:,} more characters]"


def _short(value: float) -> float | None:
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _bounded(value: Any, depth: int = _DEEPEST_EVIDENCE) -> Any:
    """A system's own data may be of any size."""
    if isinstance(value, float):
        return _short(value)
    if isinstance(value, str):
        return _cut(value, _LONGEST_EVIDENCE)
    if not isinstance(value, list | Mapping):
        value = canonical(value)
    if isinstance(value, list):
        return [_bounded(entry, depth - 1) for entry in value[:MOST_ITEMS]] if depth else "..."
    if isinstance(value, Mapping):
        pairs = list(value.items())[:MOST_ITEMS]
        return {str(key): _bounded(entry, depth - 1) for key, entry in pairs} if depth else "..."
    return value
