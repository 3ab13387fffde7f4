"""A job's values: against the baseline, on slices, and beside its references."""

from recoeval.model.records.report import Change, Comparison, Report
from recoeval.report.blocks import (
    STATE_TONES,
    Block,
    Detail,
    Figure,
    Figures,
    Heading,
    Mark,
    Paragraph,
    Plot,
    Tone,
    View,
    change_of,
    counted,
    interval,
    number,
    numbers,
    p_value,
    signed,
    titled_table,
    values_of,
)
from recoeval.report.excerpts import slice_means

_SHOWN_SLICES = 10
_MOST_SLICES = 500
_HOW_TO_READ = (
    "A dot is the mean difference and its line the interval. The p values are corrected for the "
    "number of tests; the intervals are not."
)


def against_baseline(view: View) -> list[Block]:
    report, comparison = view.report, view.comparison
    if comparison is None:
        return []
    every = {name: comparison.measures[name] for name in report.measure_names}
    entries = {name: entry for name, entry in every.items() if entry.status != "not-gated"}
    rows = []
    for name, entry in entries.items():
        evidence, drop = _evidence(entry, report, name), entry.detectable_drop
        evidence.append(number(drop) if drop and any(evidence) else "")
        rows.append([view.label(name), entry.status, *_change(name, entry), *evidence])
    header = ["measure", "status", "baseline", "now", "change"]
    if any(any(row[len(header) :]) for row in rows):
        header += [_confidence(comparison), "p", "win/tie/loss", "detectable drop"]
    has_moved = any(entry.has_moved for entry in entries.values())
    blocks = titled_table(
        "Measures against the baseline",
        header,
        [row[: len(header)] for row in rows],
        2,
        details=5,
        caption=_HOW_TO_READ * (len(header) > 5),
        plot=Plot("interval", 2, list(map(_mark, entries.values()))) if has_moved else None,
    )
    if blocks and (churn := comparison.churn) and churn.lists_changed:
        new = churn.items_replaced
        items = "" if new is None else f", and {_share(new)} of all items are new"
        blocks.append(Paragraph(f"{_share(churn.lists_changed)} of the lists changed{items}."))
    return blocks


def not_gated(view: View) -> list[Block]:
    entries = view.comparison.measures if view.comparison else {}
    collapsed = [text.partition(" ")[0] for text in view.verdict.texts("coverage-collapsed")]
    rows = [
        [view.label(name), *_change(name, entries[name])]
        for name in view.report.measure_names
        if name in entries and entries[name].status == "not-gated" and name not in collapsed
    ]
    header = ["measure", "baseline", "now", "change"]
    caption = "Only a broken limit, or a collapse of coverage, can fail the gate on these."
    return titled_table("Measures that are not gated", header, rows, caption=caption)


def folds(view: View) -> list[Block]:
    """Each fold of a backtest, oldest first, whether or not it moved."""
    if not (periods := view.report.system.details.get("folds")):
        return []
    names = sorted(periods[0]["measures"], key=lambda name: view.report.definitions[name].order)
    columns = [numbers([period["measures"][name] for period in periods]) for name in names]
    rows = [
        [str(period["fold"]), period["cutoff"], f"{period['queries']:,}", *cells]
        for period, *cells in zip(periods, *columns, strict=True)
    ]
    header = ["fold", "from", "n", *map(view.label, names)]
    return titled_table("Folds", header, rows, 2, extra=range(7, len(header)))


def slices(view: View) -> list[Block]:
    """Show the slices that moved against the baseline, or else each slice's own values."""
    comparison = view.comparison
    if comparison is None:
        return _slice_means(view)
    moved = [entry for entry in comparison.slices if _has_evidence(entry)]
    if not moved:
        return [Detail(_slice_means(view))]
    signs = {name: definition.sign for name, definition in view.report.definitions.items()}
    moved.sort(key=lambda entry: (entry.status != "regressed", entry.gain(signs[entry.measure])))
    regressed = sum(entry.status == "regressed" for entry in moved)
    moved = moved[: max(_MOST_SLICES, regressed)]
    header = ["slice", "measure", "status", "n", "baseline", "now", "change"]
    header += [_confidence(comparison), "p"]
    rows = [
        [
            *(entry.slice, view.label(entry.measure), entry.status),
            f"{entry.queries:,}",
            *_change(entry.measure, entry),
            *_evidence(entry, view.report, entry.measure)[:2],
        ]
        for entry in moved
    ]
    share = f"{len(rows):,} of {len(comparison.slices):,} comparisons"
    return titled_table(
        "Slices",
        header,
        rows,
        3,
        f", worst first ({share})",
        most=min(max(_SHOWN_SLICES, regressed), 4 * _SHOWN_SLICES),
        extra=(5, 7),
        caption=f"Those that moved, worst first: {share}.",
        plot=Plot("interval", 3, list(map(_mark, moved))),
    )


def _slice_means(view: View) -> list[Block]:
    names, means = slice_means(view.results)
    if not (shown := means[:_MOST_SLICES]):
        return []
    columns = [numbers([entry.means[name] for entry in shown]) for name in names]
    rows = [[e.name, f"{e.size:,}", *cells] for e, *cells in zip(shown, *columns, strict=True)]
    share = f"{len(shown):,} of {len(view.results.questions.slices):,}"
    firsts = [entry.means[names[0]] for entry in shown]
    return titled_table(
        "Slices",
        ["slice", "n", *map(view.label, names)],
        rows,
        remark=f", worst first ({share})",
        most=_SHOWN_SLICES,
        extra=range(6, 2 + len(names)),
        caption=f"{share}, worst first by {names[0]}, which the bars show. The order is untested.",
        plot=Plot("bar", 1, [None if first is None else Mark(first) for first in firsts]),
    )


def measures(view: View) -> list[Block]:
    report = view.report
    if report.is_dry:
        calls = report.provider.planned_calls
        rows = [[name, f"{calls[name]:,}"] for name in sorted(calls, key="total".__eq__)]
        return titled_table("A live run would make at most", ["service", "calls"], rows)
    if view.comparison and not report.references:
        return []
    blocks = [report.system, *report.references.values()]
    rows = [
        [view.label(name), *values_of(name, [block.measures[name] for block in blocks])]
        for name in report.measure_names
    ]
    title = "Beside the references" if report.references else "Measures"
    return titled_table(title, ["measure", "this system", *report.references], rows)


def against_references(view: View) -> list[Block]:
    """Compare with each reference on each ranking measure. Text views show the first measure."""
    report, rows, marks, confidence = view.report, [], [], ""
    for measure in report.ranking_measures:
        for name, block in report.references.items():
            if (comparison := block.comparison) is None:
                continue
            if ((entry := comparison.measures[measure]).queries or 0) > 1:
                evidence, confidence = _evidence(entry, report, measure), _confidence(comparison)
                rows.append([name, view.label(measure), signed(entry.difference), *evidence])
                sign = report.definitions[measure].sign
                p, is_better = entry.p_of_its_direction(sign), entry.gain(sign) > 0
                is_real = p is not None and p <= comparison.alpha
                marks.append(_mark(entry, ("good" if is_better else "bad") if is_real else "plain"))
    return titled_table(
        "This system minus each reference",
        ["reference", "measure", "difference", confidence, "p", "win/tie/loss"],
        rows,
        2,
        most=len(report.references),
        extra=[5],
        caption="A difference is coloured only where noise is unlikely to explain it.",
        plot=Plot("interval", 2, marks),
    )


def spreads(view: View) -> list[Block]:
    system = view.report.system
    ranges = [
        [view.label(name), *numbers([pair[0], system.measures[name], pair[1]])]
        for name in view.report.measure_names
        if (pair := system.tie_ranges.get(name))
    ]
    repeats = [
        [view.label(name), *numbers([spread.mean, spread.sd, spread.min, spread.max])]
        for name in view.report.measure_names
        if system.repeats and (spread := system.repeats.measures.get(name))
    ]
    runs = "seeds" if system.repeats and system.repeats.seeds else "repeats"
    tied = ["measure", "lowest", "reported", "highest"]
    return [
        *titled_table("Under another order of ties", tied, ranges),
        *titled_table(f"Over the {runs}", ["measure", "mean", "sd", "min", "max"], repeats),
    ]


def _confidence(comparison: Comparison) -> str:
    return f"{100 * (1 - comparison.alpha):g}% interval"


def _change(name: str, entry: Change) -> list[str]:
    sides = entry.before, entry.after
    return [*values_of(name, sides), change_of(name, *sides, entry.difference)]


def _has_evidence(entry: Change) -> bool:
    return bool(entry.wins or entry.losses or (entry.queries_before and entry.difference))


def _evidence(entry: Change, report: Report, measure: str) -> list[str]:
    if (entry.queries or 0) < 2 or not _has_evidence(entry):
        return [""] * 3
    return [
        interval(entry.interval),
        p_value(entry.p_of_its_direction(report.definitions[measure].sign)),
        "" if entry.wins is None else f"{entry.wins}/{entry.ties}/{entry.losses}",
    ]


def _mark(entry: Change, tone: Tone | None = None) -> Mark | None:
    if entry.difference is None:
        return None
    tone = tone or STATE_TONES.get(entry.status, "plain")
    return Mark(entry.difference, entry.interval, tone)


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{100 * share:.3g}%"


def click_model(view: View) -> list[Block]:
    """Plot a click model's position curve, and its fit on held-out requests."""
    if (model := view.report.system.details.get("click_model")) is None:
        return []
    curve = {"given as case.position_bias": model["position_bias"]}
    if model["is_fitted"]:
        bounds = {f"95% interval, {end}": [None, *model[end][1:]] for end in ("low", "high")}
        curve = {"fitted": model["position_bias"], **bounds}
    curves = {"How much each position is seen, with the first as 1": curve}
    text = "The model takes a click to be a position's effect times the item's attraction."
    if None in model["position_bias"]:
        text += " A position without a dot is one that the log cannot compare with the first."
    if held := model["held_out"]:
        title = f"Reward at each position, on {counted(held['requests'], 'held-out request')}"
        curves[title] = {name: held[name] for name in ("observed", "predicted")}
        text += (
            " Where observed and predicted differ, do not trust the estimate. Their agreement does "
            "not prove it, since the held-out lists come from the same ranker."
        )
    figures = []
    for title, series in curves.items():
        points = [
            (position, value, name, f"Position {position}, {name}: {number(value)}")
            for name, values in series.items()
            for position, value in enumerate(values, 1)
            if value is not None
        ]
        figures.append(Figure(title, points, list(series)))
    return [Detail([Heading("Position effect"), Paragraph(text, "quiet"), Figures(figures)])]
