"""A sweep's measures plotted against each swept key. A dot is one job."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recoeval.records.outcome import Outcome, Summary
from recoeval.render.blocks import counted, listed, number, setting
from recoeval.render.measure_columns import MeasureColumn
from recoeval.render.sweep_sections import telling_measures
from recoeval.render.web import plots
from recoeval.render.web.drawing import Part
from recoeval.render.web.markup import Markup, tag

_MOST_KEYS = 6
_MOST_MEASURES = 8
_MOST_DOTS = 4000
_MOST_NAMES = 60
_UNSET = "(default)"


def curves_part(summary: Summary) -> list[Part]:
    sound = [job for job in summary.jobs if job.results and job.results.report.is_sound]
    jobs = [replace(job, label=replace(job.label, varied=_settings(job))) for job in sound]
    names = dict.fromkeys(key for job in jobs for key in job.label.varied)
    keys = [key for key in names if len({_value(job, key) for job in jobs}) > 1]
    keys.sort(key="seed".__eq__)
    columns = telling_measures(jobs)
    if not keys or not columns:
        return []
    shown = keys[:_MOST_KEYS]
    measures = columns[: min(_MOST_MEASURES, _MOST_DOTS // (len(jobs) * len(shown))) or 1]
    panes = [
        tag(
            "div",
            (_figure(jobs, key, keys, column) for key in shown),
            class_="figures",
            hidden=index > 0,
        )
        for index, column in enumerate(measures)
    ]
    choice = tag("label", "Measure ", tag("select", (tag("option", c.label) for c in measures)))
    remarks = ["A dot is one job. A line joins jobs that differ in nothing else."]
    remarks.append("Dots that would cover each other stand side by side.")
    if left_out := len(summary.jobs) - len(jobs):
        remarks.append(f"Left out: {counted(left_out, 'job')} that failed or measured nothing.")
    if keys[_MOST_KEYS:]:
        remarks.append(f"Not plotted: {listed(keys[_MOST_KEYS:])}.")
    body = (
        tag("p", " ".join(remarks), class_="quiet"),
        tag("div", choice, class_="controls", hidden=True) if len(measures) > 1 else None,
        panes,
    )
    return [Part("Swept values", tag("div", body, class_="curves"))]


def _settings(job: Outcome) -> dict[str, Any]:
    """An override that only some jobs have also sets them apart. The gate's settings do not."""
    pairs = (override.lstrip("+").partition("=") for override in job.label.overrides)
    own = {key: value for key, _, value in pairs} | dict(job.label.varied)
    return {key: value for key, value in own.items() if not key.startswith(("drift", "output."))}


def _value(job: Outcome, key: str) -> str:
    return setting(job.label.varied.get(key, _UNSET))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _figure(
    jobs: Sequence[Outcome], key: str, keys: list[str], column: MeasureColumn
) -> Markup | None:
    is_numeric = key != "seed" and all(_is_number(job.label.varied.get(key)) for job in jobs)
    series: dict[str, int] = {}
    places: dict[str, int] = {}
    points = []
    for job in jobs:
        value = column.mean_in(job.report)
        if value is not None:
            rest = " ".join(
                f"{k}={_value(job, k)}" for k in keys if k != key and k in job.label.varied
            )
            x = (
                job.label.varied[key]
                if is_numeric
                else places.setdefault(_value(job, key), len(places))
            )
            title = f"{key}={_value(job, key)} {rest}: {number(value)}"
            points.append(plots.Point(x, value, series.setdefault(rest, len(series)), title))
    description = f"{column.label} by {key}"
    if is_numeric:
        drawn, is_log = plots.lines(points, len(series), description)
        description += " (log scale)" * is_log
    else:
        kept = [point for point in points if point.x < _MOST_NAMES]
        drawn = plots.strips(kept, list(places)[:_MOST_NAMES], len(series), description)
        description += f" (the first {_MOST_NAMES} values)" * (len(places) > _MOST_NAMES)
    names = [name or _UNSET for name in series]
    legend = plots.legend(names) if 1 < len(series) <= plots.COLOURS else None
    return tag("figure", tag("figcaption", description), drawn, legend)
