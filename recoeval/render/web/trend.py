"""The trend page: each measure over a baseline's or a job's versions, with its interval."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from recoeval.records.history import History, HistoryRow
from recoeval.render.blocks import Command, Paragraph, Table, counted, number
from recoeval.render.glance import COMPARED, HAPPENED, NEXT, WHY, Answer, said
from recoeval.render.history import (
    breaks,
    is_faulty,
    labels_of,
    measures_table,
    value_of,
    version,
    what_changed,
)
from recoeval.render.terms import OWN_MEASURE, measure_meaning
from recoeval.render.web.document import html_page
from recoeval.render.web.drawing import Part, draw, fold
from recoeval.render.web.header import header
from recoeval.render.web.markup import Child, Markup, tag
from recoeval.render.web.plots import Scale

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


def trend_page(history: History) -> bytes:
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
    parts = [Part(name, _series(name, rows)) for name, rows in series.items()]
    return html_page(title, top, parts, "trend.css")


def _answers(history: History, noun: str) -> list[Answer]:
    series = history.by_name
    told = [(f"{name}: " * (len(series) > 1), *_course(rows)) for name, rows in series.items()]
    del told[_TOLD_SERIES:]
    compared = f"This page has each {noun}'s means, oldest first. Nothing is tested."
    advice = f"To test two {noun}s against each other, query by query, fill in the capitals:"
    command = "diff RUN RUN" if noun == "run" else "OVERRIDES drift.anchor=REV"
    return [
        Answer(COMPARED, said(compared, *(note.text for note in history.notes))),
        Answer(HAPPENED, [Paragraph(who + course) for who, course, _ in told if course]),
        Answer(WHY, [Paragraph(who + step) for who, _, step in told if step]),
        Answer(NEXT, [Paragraph(advice), Command(f"python -m recoeval {command}")]),
    ]


def _course(rows: Sequence[HistoryRow]) -> tuple[str, str]:
    """The first measure since the last break in its line, and its worst step."""
    for label, name in labels_of(rows).items():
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
        if changes := what_changed(row):
            step += f" Recorded there: {changes.rstrip('.')}. No cause was tested."
        return course, step * (loss > 0)
    return "", ""


def _series(name: str, rows: Sequence[HistoryRow]) -> Child:
    figures = [_figure(rows, measure, label) for label, measure in labels_of(rows).items()]
    keys = {
        "data": ("the data changed", any(row.changed_data for row in rows)),
        "definition": ("the measure's definition changed", any(row.redefined for row in rows)),
        "uncommitted": ("not committed", rows[-1].origin.source == "uncommitted"),
        "faulty": ("broke a rule or failed a check", any(map(is_faulty, rows))),
    }
    legend = [tag("li", text, class_=kind) for kind, (text, is_used) in keys.items() if is_used]
    values = measures_table(rows[::-1])
    told = [
        [*cells[:2], " · ".join(filter(None, [row.origin.subject, what_changed(row)]))]
        for row, cells in zip(rows[::-1], values.rows, strict=True)
    ]
    return (
        tag("ul", legend, class_="keys") if legend else None,
        tag("div", figures, class_="figures trend"),
        tag("h3", "What changed, newest first"),
        draw(Table([*values.header[:2], "changes"], told, 3), f"Changes of {name}"),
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
        kind = "faulty" if is_faulty(row) else row.origin.source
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
    """A line also ends at a version that lacks the measure."""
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
    parts = [f"{number(dot.value)}{bounds}", version(row), row.origin.time[:10], what_changed(row)]
    return " · ".join(filter(None, parts))
