"""A history as a page of text, as an HTML page of trends, as flat records and as CSV."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from recoeval.io.spreadsheets import csv_text
from recoeval.model.records.studies import History, HistoryRow
from recoeval.report.blocks import (
    OWN_MEASURE,
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    TableBlock,
    counted,
    listed,
    measure_meaning,
    number,
    numbers,
    setting,
)
from recoeval.report.overview import COMPARED, HAPPENED, NEXT, WHY, OverviewEntry, said
from recoeval.report.web.document import html_page
from recoeval.report.web.drawing import PagePart, draw, fold, header
from recoeval.report.web.markup import Child, Markup, tag
from recoeval.report.web.plots import Scale

_NAMED_CHANGES = 6
_LONGEST_VALUE = 60
_FACTS = (
    *("name", "commit", "time", "source", "path", "subject", "status", "verdict", "dirty"),
    *("queries", "changes", "changed_files", "changed_data", "redefined"),
)

_CROWDED_FROM = 40
_TOLD_SERIES = 3
_READING = (
    "A dot is one version, and its bar is the 95% interval of the mean. Versions are evenly "
    "spaced, oldest first. No line crosses a change of the data or of a measure's definition. "
    "Intervals that overlap do not show that nothing changed: the gate compares query by query."
)


class _Dot(NamedTuple):
    position: int
    value: float
    bounds: tuple[float, float] | None


def history_page(history: History) -> list[Block]:
    blocks: list[Block] = []
    for name, rows in history.by_name.items():
        blocks += [Heading(name), _measures_table(rows)]
        told = [f"{version(row)}: {what}" for row in rows if (what := _what_changed(row))]
        blocks += [Bullets(told)] if told else []
    if history.notes:
        blocks += [Heading("Notes"), Bullets([note.text for note in history.notes])]
    return blocks


def trend_page(history: History) -> bytes:
    """Draw each measure over a baseline's or a job's versions, with its interval."""
    series = history.by_name
    noun = "run" if history.rows and history.rows[0].origin.source == "run" else "version"
    subject = counted(len(history.rows), noun)
    if times := sorted(row.origin.time[:10] for row in history.rows):
        subject += f" · {' to '.join(dict.fromkeys([times[0], times[-1]]))}"
    kind = "job" if noun == "run" else "baseline"
    title = f"History of {next(iter(series)) if len(series) == 1 else counted(len(series), kind)}"
    reading = _READING.replace("version", noun).replace("Version", noun.title())
    top = header(
        [title], "plain", subject, _answers(history, noun), tag("p", reading, class_="quiet")
    )
    parts = [PagePart(name, _series(name, rows)) for name, rows in series.items()]
    return html_page(title, top, parts, "trend.css")


def history_csv(history: History) -> str:
    records = flat_records(history)
    lines = ([_cell(value) for value in record.values()] for record in records)
    return csv_text([list(records[0] if records else _FACTS), *lines])


def flat_records(history: History) -> list[dict[str, Any]]:
    """Return a record for each row, with the same keys and one type for each key.

    A missing text is "" and a missing number is NaN, because a data frame may infer its types from
    the first rows alone.
    """
    labels = _labels_of(history.rows)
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


def _cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    return setting(value) if isinstance(value, bool) else value


def version(row: HistoryRow) -> str:
    """A short name for the row: its commit, or its run's folder."""
    if row.origin.source == "run":
        return row.origin.path.removeprefix("outputs/").partition("/")[0] or row.origin.path
    return (row.origin.commit or "uncommitted")[: 7 if row.origin.commit else None]


def _labels_of(rows: Sequence[HistoryRow]) -> dict[str, str]:
    """Map each label to its measure. A proxy has its own label, and so its own column."""
    return {label: name for row in reversed(rows) for name, label in row.labels.items()}


def value_of(row: HistoryRow, name: str, label: str) -> float | None:
    own = row.definitions.get(name)
    is_alike = own is not None and label == (f"{name} ({own.label})" if own.label else name)
    return row.measures[name] if is_alike else None


def _measures_table(rows: Sequence[HistoryRow]) -> TableBlock:
    columns = {
        "run" if rows[0].origin.source == "run" else "commit": [version(row) for row in rows],
        "time (UTC)": [row.origin.time[:16].replace("T", " ") for row in rows],
    }
    figures = {
        label: numbers([value_of(row, name, label) for row in rows])
        for label, name in _labels_of(rows).items()
    }
    cells = list(zip(*columns.values(), *figures.values(), strict=True))
    return TableBlock([*columns, *figures], cells, len(columns))


def breaks(row: HistoryRow) -> list[str]:
    """Why this row cannot be compared with the one before it."""
    reasons = [f"the data changed ({', '.join(row.changed_data)})"] * bool(row.changed_data)
    return reasons + [f"the definition of {listed(row.redefined)} changed"] * bool(row.redefined)


def _is_faulty(row: HistoryRow) -> bool:
    return row.origin.status in ("invariants-violated", "automated-checks-failed")


def _what_changed(row: HistoryRow) -> str:
    changes = [
        f"{change.key} {_short(change.before)} to {_short(change.after)}" for change in row.changes
    ]
    changes += [f"{path} changed" for path in row.changed_files]
    if len(changes) > _NAMED_CHANGES + 1:
        changes[_NAMED_CHANGES:] = [f"{len(changes) - _NAMED_CHANGES} more changes"]
    outcomes = [f"its status is {row.origin.status}"] * _is_faulty(row)
    outcomes += ["its verdict was regressed"] * (row.origin.verdict == "regressed")
    return "; ".join([*breaks(row), *changes, *outcomes])


def _short(value: Any) -> str:
    text = setting(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _answers(history: History, noun: str) -> list[OverviewEntry]:
    series = history.by_name
    told = [(f"{name}: " * (len(series) > 1), *_course(rows)) for name, rows in series.items()]
    del told[_TOLD_SERIES:]
    compared = f"This page has each {noun}'s means, oldest first. Nothing is tested."
    advice = f"To test two {noun}s against each other, query by query, fill in the capitals:"
    command = "diff RUN RUN" if noun == "run" else "OVERRIDES drift.anchor=REV"
    return [
        OverviewEntry(COMPARED, said(compared, *(note.text for note in history.notes))),
        OverviewEntry(HAPPENED, [Paragraph(who + course) for who, course, _ in told if course]),
        OverviewEntry(WHY, [Paragraph(who + step) for who, _, step in told if step]),
        OverviewEntry(NEXT, [Paragraph(advice), Command(f"python -m recoeval {command}")]),
    ]


def _course(rows: Sequence[HistoryRow]) -> tuple[str, str]:
    """Describe the first measure's trend since the last break in its line, and its worst step."""
    for label, name in _labels_of(rows).items():
        values: list[tuple[HistoryRow, float]] = []
        for row in rows:
            value = value_of(row, name, label)
            if value is None or row.changed_data or name in row.redefined:
                values = []
            values += [] if value is None else [(row, value)]
        if not values:
            continue
        (start, first), (end, last) = values[0], values[-1]
        if len(values) == 1:
            return f"{label} is {number(last)}, with no earlier value to compare it with.", ""
        since = f", since the data or the measure changed at {version(start)}"
        course = f"{label} went from {number(first)} to {number(last)}"
        course += f"{since * (start is not rows[0])}."
        sign = end.definitions[name].sign
        steps = [(sign * (old - new), row) for (_, old), (row, new) in pairwise(values)]
        loss, row = max(steps, key=lambda step: step[0])
        step = f"It lost most, {number(loss)}, at {version(row)}."
        if changes := _what_changed(row):
            step += f" Recorded there: {changes.rstrip('.')}. No cause was tested."
        return course, step * (loss > 0)
    return "", ""


def _series(name: str, rows: Sequence[HistoryRow]) -> Child:
    figures = [_figure(rows, measure, label) for label, measure in _labels_of(rows).items()]
    keys = {
        "data": ("the data changed", any(row.changed_data for row in rows)),
        "definition": ("the measure's definition changed", any(row.redefined for row in rows)),
        "uncommitted": ("not committed", rows[-1].origin.source == "uncommitted"),
        "faulty": ("broke a rule or failed a check", any(map(_is_faulty, rows))),
    }
    legend = [tag("li", text, class_=kind) for kind, (text, is_used) in keys.items() if is_used]
    values = _measures_table(rows[::-1])
    told = [
        [*cells[:2], " · ".join(filter(None, [row.origin.subject, _what_changed(row)]))]
        for row, cells in zip(rows[::-1], values.rows, strict=True)
    ]
    return (
        tag("ul", legend, class_="keys") if legend else None,
        tag("div", figures, class_="figures trend"),
        tag("h3", "What changed, newest first"),
        draw(TableBlock([*values.header[:2], "changes"], told, 3), f"Changes of {name}"),
        fold("The values", draw(values, f"Values of {name}")),
    )


def _figure(rows: Sequence[HistoryRow], name: str, label: str) -> Markup | None:
    dots = [
        _Dot(position, value, row.intervals.get(name))
        for position, row in enumerate(rows)
        if (value := value_of(row, name, label)) is not None
    ]
    if not dots:
        return None
    scale = Scale.over([y for d in dots for y in (d.value, *(d.bounds or ()))], is_tight=False)
    cuts = {p: row for p, row in enumerate(rows) if row.changed_data or name in row.redefined}

    def x(position: float) -> float:
        return round(100 * (position + 0.5) / len(rows), 2)

    def y(value: float) -> float:
        return round(100 - scale.at(value), 2)

    shapes = list(_axes(rows, scale))
    for position, row in cuts.items():
        at, kind = f"{x(position - 0.5)}%", "data" if row.changed_data else "definition"
        why = tag("title", f"{version(row)}: {'; '.join(breaks(row))}")
        shapes.append(tag("line", why, class_=f"cut {kind}", x1=at, x2=at, y2="100%"))
    lines = (
        tag("polyline", points=" ".join(f"{x(dot.position)},{y(dot.value)}" for dot in stretch))
        for stretch in _stretches(dots, set(cuts))
        if len(stretch) > 1
    )
    shapes.append(tag("svg", lines, viewBox="0 0 100 100", preserveAspectRatio="none"))
    for dot in dots:
        row, at = rows[dot.position], f"{x(dot.position)}%"
        if dot.bounds:
            low, high = (f"{y(bound)}%" for bound in dot.bounds)
            shapes.append(tag("line", class_="span", x1=at, x2=at, y1=low, y2=high))
        kind = "faulty" if _is_faulty(row) else row.origin.source
        told = tag("title", _described(row, dot))
        shapes.append(tag("circle", told, class_=kind, cx=at, cy=f"{y(dot.value)}%", r=3.5))
    last = dots[-1]
    is_falling = rows[last.position].definitions[name].direction == "lower"
    remark = f"last {number(last.value)}" + ", lower is better" * is_falling
    drawn = tag(
        "svg",
        shapes,
        class_="lines s0" + " crowded" * (len(rows) >= _CROWDED_FROM),
        role="img",
        aria_label=f"{label}: first {number(dots[0].value)}, {remark}",
    )
    meaning = tag("p", f"This is {measure_meaning(name) or OWN_MEASURE}.", class_="quiet")
    return tag("figure", tag("figcaption", label, " ", tag("small", remark)), meaning, drawn)


def _stretches(dots: Sequence[_Dot], cuts: set[int]) -> list[list[_Dot]]:
    """Split dots into connected lines, which end at a cut or a version without the measure."""
    stretches = [[dots[0]]]
    for before, dot in pairwise(dots):
        if dot.position in cuts or dot.position != before.position + 1:
            stretches.append([])
        stretches[-1].append(dot)
    return stretches


def _axes(rows: Sequence[HistoryRow], scale: Scale) -> Iterator[Markup]:
    for tick in scale.ticks:
        y = f"{100 - scale.at(tick):.2f}%"
        yield tag("line", class_="grid", x2="100%", y1=y, y2=y)
        yield tag("text", f"{tick + 0:.6g}", x=-8, y=y, dy=4, text_anchor="end")
    ends = [(rows[0], "0%", "start"), (rows[-1], "100%", "end")]
    for row, x, anchor in ends if len(rows) > 1 else [(rows[0], "50%", "middle")]:
        is_run = row.origin.source == "run"
        lines = (row.origin.time[11:16] if is_run else version(row), row.origin.time[:10])
        for text, offset in zip(lines, (18, 32), strict=True):
            yield tag("text", text, x=x, y="100%", dy=offset, text_anchor=anchor)


def _described(row: HistoryRow, dot: _Dot) -> str:
    bounds = f" ({number(dot.bounds[0])} to {number(dot.bounds[1])})" if dot.bounds else ""
    parts = [f"{number(dot.value)}{bounds}", version(row), row.origin.time[:10], _what_changed(row)]
    return " · ".join(filter(None, parts))
