"""A job's values: against the baseline, on slices, and beside its references."""

from recoeval.model.records.report import Change, Comparison, Report
from recoeval.report.blocks import (
    STATE_TONES,
    Block,
    Mark,
    Paragraph,
    Plot,
    Tone,
    View,
    change_of,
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
_SLICES_WITH_ROOM = 500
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
    rows = [
        [view.label(name), *_change(name, entries[name])]
        for name in view.report.measure_names
        if name in entries and entries[name].status == "not-gated"
    ]
    header = ["measure", "baseline", "now", "change"]
    caption = "These are reported, and cannot fail the gate."
    return titled_table("Measures that are not gated", header, rows, caption=caption)


def folds(view: View) -> list[Block]:
    """Each fold of a backtest, oldest first, whether or not it moved."""
    if not (periods := view.report.system.details.get("folds")):
        return []
    names = sorted(periods[0]["measures"], key=lambda name: view.report.definitions[name].order)
    names = names if view.roomy else names[:4]
    columns = [numbers([period["measures"][name] for period in periods]) for name in names]
    rows = [
        [str(period["fold"]), period["cutoff"], f"{period['queries']:,}", *cells]
        for period, *cells in zip(periods, *columns, strict=True)
    ]
    return titled_table("Folds", ["fold", "from", "n", *map(view.label, names)], rows, 2)


def slices(view: View) -> list[Block]:
    """Show the slices that moved against the baseline, or else each slice's own values."""
    comparison = view.comparison
    if comparison is None:
        return _slice_means(view)
    moved = [entry for entry in comparison.slices if _has_evidence(entry)]
    if not moved:
        return _slice_means(view) if view.roomy else []
    signs = {name: definition.sign for name, definition in view.report.definitions.items()}
    moved.sort(key=lambda entry: (entry.status != "regressed", entry.gain(signs[entry.measure])))
    regressed = sum(entry.status == "regressed" for entry in moved)
    moved = moved[: max(_SLICES_WITH_ROOM if view.roomy else _SHOWN_SLICES, regressed)]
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
    kept = range(len(header)) if view.roomy else (0, 1, 2, 3, 4, 6, 8)
    share = f"{len(rows):,} of {len(comparison.slices):,} comparisons"
    return titled_table(
        "Slices" if view.roomy else f"Slices, worst first ({share})",
        [header[index] for index in kept],
        [[row[index] for index in kept] for row in rows],
        3,
        caption=f"Those that moved, worst first: {share}.",
        plot=Plot("interval", 3, list(map(_mark, moved))),
    )


def _slice_means(view: View) -> list[Block]:
    names, means = slice_means(view.results)
    names = names if view.roomy else names[:4]
    shown = means[: _SLICES_WITH_ROOM if view.roomy else _SHOWN_SLICES]
    if not shown:
        return []
    columns = [numbers([entry.means[name] for entry in shown]) for name in names]
    rows = [[e.name, f"{e.size:,}", *cells] for e, *cells in zip(shown, *columns, strict=True)]
    share = f"{len(shown):,} of {len(view.results.questions.slices):,}"
    firsts = [entry.means[names[0]] for entry in shown]
    return titled_table(
        "Slices" if view.roomy else f"Slices, worst first ({share})",
        ["slice", "n", *map(view.label, names)],
        rows,
        caption=f"{share}, worst first by {names[0]}, which the bars show. Nothing is tested here.",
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
    """Compare with each reference on the first ranking measure, or on all on a roomy page."""
    report, rows, marks, confidence = view.report, [], [], ""
    for name, block in report.references.items():
        if (comparison := block.comparison) is None:
            continue
        entries = {m: comparison.measures[m] for m in report.ranking_measures}
        tested = [measure for measure, entry in entries.items() if (entry.queries or 0) > 1]
        for measure in tested if view.roomy else tested[:1]:
            entry, confidence = entries[measure], _confidence(comparison)
            evidence = _evidence(entry, report, measure)
            rows.append([name, view.label(measure), signed(entry.difference), *evidence])
            sign = report.definitions[measure].sign
            p, is_better = entry.p_of_its_direction(sign), entry.gain(sign) > 0
            is_real = p is not None and p <= comparison.alpha
            marks.append(_mark(entry, ("good" if is_better else "bad") if is_real else "plain"))
    header = ["reference", "measure", "difference", confidence, "p", "win/tie/loss"]
    width = len(header) if view.roomy else 5
    return titled_table(
        "This system minus each reference",
        header[:width],
        [row[:width] for row in rows],
        2,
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
