"""The table of queries, worst first. The page's script searches it, sorts it and opens a row."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.records.results import Results
from recoeval.render.blocks import counted, printable
from recoeval.render.excerpt import (
    Excerpt,
    answer_measures,
    excerpt,
    query_measures,
    regressed_measures,
)
from recoeval.render.query_faults import faults_by_row
from recoeval.render.terms import change_of, meanings, values_of
from recoeval.render.view import View
from recoeval.render.web.drawing import Part, badge, column_heading, glossary, scrolling
from recoeval.render.web.markup import Markup, breakable, data, tag
from recoeval.render.web.query_data import query_data
from recoeval.render.web.rivals import Rival, remark_on

MOST_QUERIES = 1000
# A query with an answer and passages, or with a score breakdown, takes several times the room.
_HEAVIER = 3
_OTHER_MEASURES = 5
_SLICES_EACH = 8


def queries_part(view: View, rival: Rival | None, most: int = MOST_QUERIES) -> list[Part]:
    results, own = view.results, view.results.responses
    if not view.job.has_lists:
        rest = "its folder has queries.jsonl"
        rest = f"{results.where_all_queries_are} has them" if results.is_compact else rest
        text = f"This sweep is too large to show every job's lists; {rest}."
        return [Part("Queries", tag("p", text))]
    if not view.report.system.examples:
        return []
    if own.texts or own.evidence:
        most = max(most // _HEAVIER, min(most, 50))
    is_against_baseline = rival is not None and rival.name == "baseline"
    preferred = regressed_measures(view.report, view.verdict)
    preferred += [] if is_against_baseline else answer_measures(results)
    chosen = excerpt(results, rival.responses.values if rival else {}, most, preferred)
    faults, slices = faults_by_row(results), _slices_by_row(view, chosen.rows)
    head, rows = _table(view, rival, chosen, _first_cells(results, slices, faults))
    payload = query_data(results, rival, chosen.rows)
    payload["slices"] = names = sorted({name for own in slices.values() for name in own})
    codes = {name: code for code, name in enumerate(names)}
    for query, row in zip(payload["queries"], chosen.rows, strict=True):
        query |= {"slices": [codes[name] for name in slices[row]]} if slices[row] else {}
    kinds = Counter(kind for row in chosen.rows for kind in faults.get(row, ()))
    controls = _controls(view, chosen.measure, kinds)
    body = [
        tag("p", _scope(view, rival, chosen), class_="quiet"),
        tag("div", controls, class_="controls", hidden=True),
        scrolling(tag("table", head, rows, class_="sortable"), "Queries"),
        tag("noscript", tag("p", "Opening a query needs JavaScript.", class_="quiet")),
        glossary(meanings([*map(view.label, query_measures(results)), *kinds])),
        data(payload),
    ]
    return [Part("Queries", tag("div", body, class_="queries"))]


def _controls(view: View, lead: str | None, kinds: Counter[str]) -> list[Markup]:
    search = tag("input", type="search", placeholder="query, text, slice or item")
    controls = [tag("label", "Search ", search)]
    if len(names := query_measures(view.results)) > 1:
        options = (tag("option", view.label(name), selected=name == lead) for name in names)
        controls.append(tag("label", "Worst first by ", tag("select", options, name="measure")))
    if kinds:
        faults = [tag("option", f"{kind} ({n:,})", value=kind) for kind, n in kinds.most_common()]
        every = tag("option", "all queries", value="")
        controls.append(tag("label", "Show ", tag("select", every, faults, name="fault")))
    return [*controls, tag("span", class_="quiet", role="status")]


def _scope(view: View, rival: Rival | None, chosen: Excerpt) -> str:
    total, shown = len(view.results.questions.ids), len(chosen.rows)
    text = f"All {total:,} queries" if total > 1 else "The one query"
    if chosen.sampled:
        text = (
            f"{shown:,} of {counted(total, 'query', 'queries')}: the {shown - chosen.sampled:,} "
            f"worst and an even sample of {chosen.sampled:,} of the rest"
        )
    if chosen.measure and total > 1:
        is_compared = rival and chosen.measure in rival.responses.values
        against = f" against {rival.name}" if rival and is_compared else ""
        text += f". The table opens worst first by {view.label(chosen.measure)}{against}"
    rest = f" Search covers only these; {view.results.where_all_queries_are} has all of them."
    rest *= bool(chosen.sampled)
    return f"{text}.{rest} {remark_on(rival, view.job)}".strip()


def _listed(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def _table(
    view: View, rival: Rival | None, chosen: Excerpt, firsts: list[str]
) -> tuple[Markup, Markup]:
    values, rows, lead = view.results.responses.values, np.array(chosen.rows), chosen.measure
    # One cutoff of each measure; an opened query shows all of them.
    others = {name.partition("@")[0]: name for name in query_measures(view.results) if name != lead}
    telling = [*regressed_measures(view.report, view.verdict), *answer_measures(view.results)]
    names = [n for n in dict.fromkeys([*telling, *others.values()]) if n != lead and n in values]
    del names[_OTHER_MEASURES:]
    columns: list[tuple[str, str, list[str]]] = []
    if lead is not None:
        now = values[lead][rows]
        columns.append((view.label(lead), "number", values_of(lead, _listed(now))))
        if rival and rival.responses.values.keys() & values.keys():
            theirs, sign = rival.responses.values.get(lead), view.report.definitions[lead].sign
            before = np.full(len(rows), np.nan) if theirs is None else theirs[rows]
            changes = [
                _change(lead, sign, *pair)
                for pair in zip(_listed(before), _listed(now), strict=True)
            ]
            columns.append((rival.name, "number", values_of(lead, _listed(before))))
            columns.append(("difference", "number", changes))
    columns += [
        (view.label(n), "number extra", values_of(n, _listed(values[n][rows]))) for n in names
    ]
    head = [column_heading("query", "text"), *(column_heading(*own[:2]) for own in columns)]
    cells = ([f'<td class="{kind}">{cell}</td>' for cell in own] for _, kind, own in columns)
    lines = (f"<tr>{''.join(row)}</tr>\n" for row in zip(firsts, *cells, strict=True))
    return tag("thead", tag("tr", head)), tag("tbody", Markup("".join(lines)))


def _change(measure: str, sign: int, before: float | None, now: float | None) -> str:
    difference = None if before is None or now is None else round(now - before, 12)
    text = change_of(measure, before, now, difference)
    if not difference:
        return text
    return tag("span", text, class_="good" if sign * difference > 0 else "bad")


def _slices_by_row(view: View, rows: Sequence[int]) -> dict[int, list[str]]:
    """Those that regressed most come first, since a row shows only a few."""
    questions, changes = view.results.questions, view.comparison.slices if view.comparison else ()
    losses: dict[str, float] = {}
    for change in changes:
        if change.status == "regressed":
            losses[change.slice] = max(losses.get(change.slice, 0), abs(change.difference or 0))
    slices: dict[int, list[str]] = {row: [] for row in rows}
    is_shown = np.zeros(len(questions.ids), bool)
    is_shown[rows] = True
    for name in sorted(questions.slices, key=lambda name: (-losses.get(name, 0), name)):
        members = questions.slices[name]
        for row in members[is_shown[members]].tolist():
            slices[row].append(name)
    return slices


def _first_cells(
    results: Results, slices: dict[int, list[str]], faults: dict[int, list[str]]
) -> list[str]:
    questions, cells = results.questions, []
    for row, names in slices.items():
        parts = [f'<span class="id">{breakable(questions.ids[row])}</span>']
        parts += map(badge, faults.get(row, ()))
        if questions.texts and questions.texts[row]:
            parts.append(f"<span>{breakable(printable(questions.texts[row], 140))}</span>")
        if names:
            more = [f"{len(names) - _SLICES_EACH} more"] * (len(names) > _SLICES_EACH)
            parts.append(f"<small>{breakable(' · '.join([*names[:_SLICES_EACH], *more]))}</small>")
        cells.append(f'<td class="text">{" ".join(parts)}</td>')
    return cells
