"""A run's table of systems and measures, as CSV or as LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recoeval.formats.tables.spreadsheet import Cell, csv_text
from recoeval.records.report import Report
from recoeval.render.blocks import milliseconds, numbers, printable, setting
from recoeval.render.leaderboards import short_names
from recoeval.render.view import measure_label

_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a row's end, these would be read as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "\ufffd": "?",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")


class Row(NamedTuple):
    """One system. `report` is None for a job that did not finish, and `means` is then empty."""

    name: str
    status: str
    varied: Mapping[str, Any]
    report: Report | None
    means: Mapping[str, float | None]
    latency_ms: float | None = None


def _columns(rows: Sequence[Row]) -> dict[str, list[float | None]]:
    """By label, so that a proxy never shares a column with the measure that it stands in for."""
    columns: dict[str, list[float | None]] = {}
    for index, row in enumerate(rows):
        if row.report is None:
            continue
        for name in row.report.measure_names:
            label = measure_label(row.report, name)
            columns.setdefault(label, [None] * len(rows))[index] = row.means[name]
    return columns


def _cell(value: Any) -> Cell:
    return value if type(value) in (int, float) else setting(value)


def as_csv(rows: Sequence[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row.varied))
    columns = _columns(rows)
    lines: list[list[Cell]] = [["name", *keys, "status", "queries", *columns, "latency_p50_ms"]]
    for index, row in enumerate(rows):
        lines.append(
            [
                row.name,
                *(_cell(row.varied[key]) if key in row.varied else None for key in keys),
                *(row.status, row.report.case.queries if row.report else None),
                *(column[index] for column in columns.values()),
                row.latency_ms,
            ]
        )
    return csv_text(lines)


def latex_text(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", printable(text).translate(str.maketrans(_COMMANDS)))


def as_latex(rows: Sequence[Row]) -> str:
    """A column for the status appears as soon as any system's is not `complete`."""
    names = short_names([row.name for row in rows])
    words = {"system": [names[row.name] for row in rows]}
    if any(row.status != "complete" for row in rows):
        words["status"] = [row.status for row in rows]
    figures = {label: numbers(values) for label, values in _columns(rows).items()}
    figures["p50 ms"] = [milliseconds(row.latency_ms) for row in rows]
    head, *body = (
        " & ".join(map(latex_text, cells)) + r" \\"
        for cells in [[*words, *figures], *zip(*words.values(), *figures.values(), strict=True)]
    )
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{'l' * len(words)}{'r' * len(figures)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
