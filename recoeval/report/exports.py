"""A run's table of systems and measures, as CSV or as LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recoeval.io.spreadsheets import Cell, csv_text
from recoeval.model.records.report import Report, SystemReport
from recoeval.model.records.results import Provenance
from recoeval.model.records.studies import config_changes
from recoeval.report.blocks import milliseconds, numbers, printable, setting
from recoeval.report.leaderboards import judges_of, measure_columns, short_names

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
    """One system's row. For a job that did not finish, `report` is None and `means` is empty."""

    name: str
    status: str
    varied: Mapping[str, Any]
    report: Report | None
    means: Mapping[str, float | None]
    latency_ms: float | None = None
    provenance: Provenance | None = None
    settings: Mapping[str, Any] = {}


def settings_of(config: Mapping[str, Any], reference: SystemReport | None = None) -> dict[str, Any]:
    """Flatten a config to the dotted keys of overrides, leaving out null values.

    A `reference` shares the job's case, and has a retriever and a strategy of its own.
    """
    settings = {change.key: change.after for change in config_changes({}, config)}
    if reference is None:
        return settings
    own = {"retriever": reference.retriever, "strategy": reference.strategy}
    return {key: value for key, value in settings.items() if key.split(".")[0] not in own} | own


def as_csv(rows: Sequence[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row.varied))
    columns = _columns(rows)
    settings = sorted({key for row in rows for key in row.settings} - set(keys))
    header = ["name", *keys, "status", "queries", *columns, "latency_p50_ms"]
    # A measure of the user's own may be called `time`, and keeps its name.
    header += [
        f"{name} (run)" if name in header else name
        for name in ("commit", "dirty", "time", *settings)
    ]
    judges = _judges(rows)
    lines: list[Sequence[Cell]] = [[*header, *judges]]
    for index, row in enumerate(rows):
        made = row.provenance or Provenance()
        lines.append(
            [
                row.name,
                *(_cell(row.varied[key]) if key in row.varied else None for key in keys),
                *(row.status, row.report.case.queries if row.report else None),
                *(column[index] for column in columns.values()),
                row.latency_ms,
                made.git_commit,
                None if made.git_dirty is None else setting(made.git_dirty),
                made.generated_at,
                *(_cell(row.settings[key]) if key in row.settings else None for key in settings),
                *(column[index] for column in judges.values()),
            ]
        )
    return csv_text(lines)


def as_latex(rows: Sequence[Row]) -> str:
    """Write a booktabs table. It has a status column if any system is not `complete`."""
    names = short_names([row.name for row in rows])
    words = {"system": [names[row.name] for row in rows]}
    if any(row.status != "complete" for row in rows):
        words["status"] = [row.status for row in rows]
    words |= _judges(rows)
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


def latex_text(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", printable(text).translate(str.maketrans(_COMMANDS)))


def _columns(rows: Sequence[Row]) -> dict[str, list[float | None]]:
    return {
        column.label: [row.means[column.name] if column.is_in(row.report) else None for row in rows]
        for column in measure_columns([row.report for row in rows if row.report])
    }


def _judges(rows: Sequence[Row]) -> dict[str, list[str]]:
    """A column that names each row's judge, where there is one."""
    named = [judges_of(row.report) if row.report else "" for row in rows]
    return {"judged by": named} if any(named) else {}


def _cell(value: Any) -> Cell:
    return value if type(value) in (int, float) else setting(value)
