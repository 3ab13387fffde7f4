"""The table of queries, worst first. The page's script searches it, sorts it and opens a row."""

from collections.abc import Sequence

import numpy as np

from recoeval.core.arrays import Floats
from recoeval.records.results import Results
from recoeval.render.blocks import counted, numbers, printable, signed
from recoeval.render.excerpt import Excerpt, excerpt, query_measures
from recoeval.render.view import View
from recoeval.render.web.drawing import Part, badge, column_heading, scrolling
from recoeval.render.web.markup import Markup, data, escape, tag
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
        text = "This sweep is too large to show every job's lists; its folder has queries.jsonl."
        return [Part("Queries", tag("p", text))]
    if not view.report.system.examples:
        return []
    if own.texts or own.evidence:
        most = max(most // _HEAVIER, min(most, 50))
    chosen = excerpt(results, rival.responses.values if rival else {}, most)
    head, rows = _table(view, rival, chosen)
    search = tag("input", type="search", placeholder="query, text, slice or item")
    controls = tag("label", "Search ", search), tag("span", class_="quiet", role="status")
    body = [
        tag("p", _scope(view, rival, chosen), class_="quiet"),
        tag("div", controls, class_="controls", hidden=True),
        scrolling(tag("table", head, rows, class_="sortable"), "Queries"),
        tag("noscript", tag("p", "Opening a query needs JavaScript.", class_="quiet")),
        data(query_data(results, rival, chosen.rows)),
    ]
    return [Part("Queries", tag("div", body, class_="queries"))]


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
        text += f", worst first by {view.label(chosen.measure)}{against}"
    rest = " Search covers only these; queries.jsonl has all of them." * bool(chosen.sampled)
    return f"{text}.{rest} {remark_on(rival, view.job)}".strip()


def _listed(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def _table(view: View, rival: Rival | None, chosen: Excerpt) -> tuple[Markup, Markup]:
    values, rows, lead = view.results.responses.values, np.array(chosen.rows), chosen.measure
    # One cutoff of each measure; an opened query shows all of them.
    others = {name.partition("@")[0]: name for name in query_measures(view.results) if name != lead}
    names = list(others.values())[:_OTHER_MEASURES]
    columns: list[tuple[str, str, list[str]]] = []
    if lead is not None:
        now = values[lead][rows]
        columns.append((view.label(lead), "number", numbers(_listed(now))))
        if rival and lead in rival.responses.values:
            before, sign = rival.responses.values[lead][rows], view.report.definitions[lead].sign
            changes = [_change(c, sign) for c in _listed((now - before).round(12))]
            columns.append((rival.name, "number", numbers(_listed(before))))
            columns.append(("difference", "number", changes))
    columns += [(view.label(n), "number extra", numbers(_listed(values[n][rows]))) for n in names]
    head = [column_heading("query", "text"), *(column_heading(*own[:2]) for own in columns)]
    cells = ([f'<td class="{kind}">{cell}</td>' for cell in own] for _, kind, own in columns)
    firsts = _first_cells(view.results, chosen.rows)
    lines = (f"<tr>{''.join(row)}</tr>\n" for row in zip(firsts, *cells, strict=True))
    return tag("thead", tag("tr", head)), tag("tbody", Markup("".join(lines)))


def _change(difference: float | None, sign: int) -> str:
    if not difference:
        return signed(difference)
    return tag("span", signed(difference), class_="good" if sign * difference > 0 else "bad")


def _first_cells(results: Results, rows: Sequence[int]) -> list[str]:
    questions = results.questions
    slices: dict[int, list[str]] = {row: [] for row in rows}
    is_shown = np.zeros(len(questions.ids), bool)
    is_shown[rows] = True
    for name, members in sorted(questions.slices.items()):
        for row in members[is_shown[members]].tolist():
            slices[row].append(name)
    broken = {e.query for e in results.report.system.violation_examples}
    cells = []
    for row, names in slices.items():
        query = questions.ids[row]
        parts = [f'<span class="id">{escape(query)}</span>']
        if row in results.responses.errors or query in broken:
            parts.append(badge("failed" if row in results.responses.errors else "broke a rule"))
        if questions.texts and questions.texts[row]:
            parts.append(f"<span>{escape(printable(questions.texts[row], 140))}</span>")
        if names:
            parts.append(f"<small>{escape(' · '.join(names[:_SLICES_EACH]))}</small>")
        cells.append(f'<td class="text">{" ".join(parts)}</td>')
    return cells
