"""A history as a page of text, as flat records and as CSV."""

import math
from collections.abc import Sequence
from typing import Any

from recoeval.formats.tables.spreadsheet import csv_text
from recoeval.records.history import History, HistoryRow
from recoeval.render.blocks import Block, Bullets, Heading, Table, listed, numbers, setting

_NAMED_CHANGES = 6
_LONGEST_VALUE = 60
_FACTS = (
    *("name", "commit", "time", "source", "path", "subject", "status", "verdict", "dirty"),
    *("queries", "changes", "changed_files", "changed_data", "redefined"),
)


def history_page(history: History) -> list[Block]:
    blocks: list[Block] = []
    for name, rows in history.by_name.items():
        blocks += [Heading(name), measures_table(rows)]
        told = [f"{version(row)}: {what}" for row in rows if (what := what_changed(row))]
        blocks += [Bullets(told)] if told else []
    if history.notes:
        blocks += [Heading("Notes"), Bullets([note.text for note in history.notes])]
    return blocks


def version(row: HistoryRow) -> str:
    """A short name for the row: its commit, or its run's folder."""
    if row.origin.source == "run":
        return row.origin.path.removeprefix("outputs/").partition("/")[0] or row.origin.path
    return (row.origin.commit or "uncommitted")[: 7 if row.origin.commit else None]


def labels_of(rows: Sequence[HistoryRow]) -> dict[str, str]:
    """Each label's measure, so that a proxy never shares a column with what it stands in for."""
    return {label: name for row in reversed(rows) for name, label in row.labels.items()}


def value_of(row: HistoryRow, name: str, label: str) -> float | None:
    own = row.definitions.get(name)
    is_alike = own is not None and label == (f"{name} ({own.label})" if own.label else name)
    return row.measures[name] if is_alike else None


def measures_table(rows: Sequence[HistoryRow]) -> Table:
    columns = {
        "run" if rows[0].origin.source == "run" else "commit": [version(row) for row in rows],
        "time (UTC)": [row.origin.time[:16].replace("T", " ") for row in rows],
    }
    figures = {
        label: numbers([value_of(row, name, label) for row in rows])
        for label, name in labels_of(rows).items()
    }
    cells = list(zip(*columns.values(), *figures.values(), strict=True))
    return Table([*columns, *figures], cells, len(columns))


def breaks(row: HistoryRow) -> list[str]:
    """Why this row cannot be compared with the one before it."""
    reasons = [f"the data changed ({', '.join(row.changed_data)})"] * bool(row.changed_data)
    return reasons + [f"the definition of {listed(row.redefined)} changed"] * bool(row.redefined)


def is_faulty(row: HistoryRow) -> bool:
    return row.origin.status in ("invariants-violated", "automated-checks-failed")


def what_changed(row: HistoryRow) -> str:
    changes = [
        f"{change.key} {_short(change.before)} to {_short(change.after)}" for change in row.changes
    ]
    changes += [f"{path} changed" for path in row.changed_files]
    if len(changes) > _NAMED_CHANGES + 1:
        changes[_NAMED_CHANGES:] = [f"{len(changes) - _NAMED_CHANGES} more changes"]
    outcomes = [f"its status is {row.origin.status}"] * is_faulty(row)
    outcomes += ["its verdict was regressed"] * (row.origin.verdict == "regressed")
    return "; ".join([*breaks(row), *changes, *outcomes])


def _short(value: Any) -> str:
    text = setting(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def flat_records(history: History) -> list[dict[str, Any]]:
    """All have the same keys, and each key has one type: a missing text is "", a number NaN.

    A data frame that infers its types from the first rows could not take a late first value.
    """
    labels = labels_of(history.rows)
    records = []
    for row in history.rows:
        record = _facts(row)
        for label, name in labels.items():
            key = f"{label} (measure)" if label in _FACTS else label
            value = value_of(row, name, label)
            bounds = None if value is None else row.intervals.get(name)
            record[key] = math.nan if value is None else float(value)
            record[f"{key} low"], record[f"{key} high"] = bounds or (math.nan, math.nan)
        records.append(record)
    return records


def _facts(row: HistoryRow) -> dict[str, Any]:
    facts = {key: value or "" for key, value in vars(row.origin).items()} | {
        "name": row.name,
        "dirty": bool(row.origin.dirty),
        "queries": row.queries or 0,
        "changes": "; ".join(
            f"{change.key}: {setting(change.before)} to {setting(change.after)}"
            for change in row.changes
        ),
        "changed_files": "; ".join(row.changed_files),
        "changed_data": "; ".join(row.changed_data),
        "redefined": "; ".join(row.redefined),
    }
    return {key: facts[key] for key in _FACTS}


def history_csv(history: History) -> str:
    records = flat_records(history)
    lines = ([_cell(value) for value in record.values()] for record in records)
    return csv_text([list(records[0] if records else _FACTS), *lines])


def _cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    return setting(value) if isinstance(value, bool) else value
