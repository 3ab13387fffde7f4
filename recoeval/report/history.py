"""A history as a page of text, as an HTML page of trends, as flat records and as CSV."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, pairwise
from typing import Any, NamedTuple

from recoeval.io.spreadsheets import csv_text
from recoeval.model.records.studies import DAY_KEYS, History, HistoryRow, Values
from recoeval.report.blocks import (
    OWN_MEASURE,
    Block,
    Bullets,
    Command,
    Detail,
    Fold,
    Heading,
    Overview,
    Paragraph,
    Partial,
    TableBlock,
    counted,
    listed,
    measure_meaning,
    number,
    numbers,
    printable,
    setting,
)
from recoeval.report.page import Page
from recoeval.report.web.plots import Scale

_NAMED_CHANGES = 6
_LONGEST_VALUE = 60
_FACTS = (
    *("name", "commit", "time", "source", "path", "subject", "status", "verdict", "dirty"),
    *("queries", "changes", "changed_files", "changed_data", "redefined", "data_date", "reason"),
)

_TOLD_FALLS = 3
_SMALLEST_FALL = 0.0005
_SYSTEM_KEYS = ("retriever", "strategy", "provider")
_READING = (
    "A dot is one {}, and its bar is the 95% interval of the mean. A reference system met the same "
    "data, so where both lines fall, the data was harder. Intervals that overlap do not show that "
    "nothing changed: the gate compares query by query."
)


class _Dot(NamedTuple):
    """A value and the ends of its interval, in percent of the plot."""

    x: float
    y: float
    span: list[float]
    kind: str
    title: str


class _Fall(NamedTuple):
    """A step that lost this `share` of a measure. `is_datas` if new data may explain it."""

    row: HistoryRow
    share: float
    is_datas: bool
    sentence: str
    evidence: str


def history_page(history: History) -> Page:
    """Draw each measure over a baseline's or a job's versions, with its interval."""
    series = history.by_name
    noun = "run" if history.rows and history.rows[0].origin.source == "run" else "version"
    kind = "job" if noun == "run" else "baseline"
    subject = f"History of {next(iter(series)) if len(series) == 1 else counted(len(series), kind)}"
    subject += f" · {counted(len(history.rows), noun)}"
    is_dated = all(row.data_date for row in history.rows)
    if dates := sorted(_date(row) if is_dated else row.origin.time[:10] for row in history.rows):
        subject += f" · {'data of ' * is_dated}{' to '.join(dict.fromkeys([dates[0], dates[-1]]))}"
    headline, answers = _overview(history)
    command = "diff RUN RUN" if noun == "run" else "OVERRIDES drift.anchor=REV"
    advice = f"To test two {noun}s against each other, query by query, fill in the capitals:"
    answers["Next"] = [Paragraph(advice), Command(f"python -m recoeval {command}")]
    blocks: list[Block] = [Overview(answers), Detail([Paragraph(_READING.format(noun), "quiet")])]
    fallen = [fall.row.name for fall in _largest_falls(history)]
    for name in dict.fromkeys([*fallen, *series]):
        rows = series[name]
        changes = [f"{version(row)}: {what}" for row in rows if (what := _what_changed(row))]
        short: list[Block] = [_measures_table(rows), *[Bullets(changes)] * bool(changes)]
        blocks += [Heading(name), Detail(_series(rows), short)]
    definitions = [row.definitions for row in history.rows]
    return Page(headline, subject=subject, blocks=blocks, definitions=definitions)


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
        "data_date": row.data_date or "",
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


def _references(rows: Sequence[HistoryRow]) -> list[str]:
    return list(dict.fromkeys(name for row in reversed(rows) for name in row.references))


def value_of(row: HistoryRow, name: str, label: str, reference: str = "") -> float | None:
    own = row.definitions.get(name)
    is_alike = own is not None and label == (f"{name} ({own.label})" if own.label else name)
    means = row.references.get(reference, {}) if reference else row.measures
    return means.get(name) if is_alike else None


def _measures_table(rows: Sequence[HistoryRow]) -> TableBlock:
    columns = {
        "run" if rows[0].origin.source == "run" else "commit": [version(row) for row in rows],
        "time (UTC)": [row.origin.time[:16].replace("T", " ") for row in rows],
    }
    if any(row.data_date for row in rows):
        columns["data of"] = [row.data_date or "" for row in rows]
    figures = {}
    for label, name in _labels_of(rows).items():
        figures[label] = numbers([value_of(row, name, label) for row in rows])
        for reference in _references(rows) if name in _gated(rows[-1])[:1] else ():
            values = [value_of(row, name, label, reference) for row in rows]
            figures[f"{label} of {reference}"] = numbers(values)
    cells = list(zip(*columns.values(), *figures.values(), strict=True))
    return TableBlock([*columns, *figures], cells, len(columns))


def _has_other_exam(row: HistoryRow) -> bool:
    return any(own.key.startswith("case") and own.key not in DAY_KEYS for own in row.changes)


def breaks(row: HistoryRow) -> list[str]:
    """Why this row cannot be compared with the one before it. A new day goes without saying."""
    is_news = bool(row.changed_data) and (_has_other_exam(row) or not row.is_other_day)
    reasons = [f"the data changed ({', '.join(row.changed_data)})"] * is_news
    return reasons + [f"the definition of {listed(row.redefined)} changed"] * bool(row.redefined)


def _is_faulty(row: HistoryRow) -> bool:
    return row.origin.status in ("invariants-violated", "automated-checks-failed")


def _changes(row: HistoryRow) -> list[str]:
    changes = [
        f"{change.key} {_short(change.before)} to {_short(change.after)}"
        for change in row.changes
        if not (row.data_date and change.key in DAY_KEYS)
    ]
    changes += [f"{path} changed" for path in row.changed_files]
    if len(changes) > _NAMED_CHANGES + 1:
        changes[_NAMED_CHANGES:] = [f"{len(changes) - _NAMED_CHANGES} more changes"]
    return changes


def _what_changed(row: HistoryRow) -> str:
    outcomes = [f"its status is {row.origin.status}"] * _is_faulty(row)
    outcomes += ["its verdict was regressed"] * (row.origin.verdict == "regressed")
    outcomes += [f'accepted because: "{row.origin.reason}"'] * bool(row.origin.reason)
    return "; ".join([*breaks(row), *_changes(row), *outcomes])


def _short(value: Any) -> str:
    return printable(setting(value), _LONGEST_VALUE)


def _overview(history: History) -> tuple[str, dict[str, list[Block]]]:
    """The headline and the top of every view: the largest falls, and where each line went."""
    series, falls = history.by_name, _largest_falls(history)
    groups: dict[bool, list[Block]] = {False: [], True: []}
    named = set()
    for fall in falls:
        row, own = fall.row, groups[fall.is_datas]
        if len(own) < _TOLD_FALLS or row.origin.losses or row.name not in named:
            named.add(row.name)
            who = f"{row.name}: " * (len(series) > 1)
            own.append(Paragraph(f"{who}{fall.sentence} {fall.evidence}"))
    headline = "No measure fell from one step to the next."
    if falls:
        first = falls[0]
        which = ", where the data changed too" * first.is_datas
        if any(fall.share > first.share for fall in falls):
            which = ", leaving out those that the data may explain"
        headline = (
            f"Largest fall{which}{f', in {first.row.name}' * (len(series) > 1)}: {first.sentence}"
        )
    courses = {f"{name}: " * (len(series) > 1): _course(rows) for name, rows in series.items()}
    return headline if len(history.rows) > len(series) else "There is no step to compare yet.", {
        "Largest falls": groups[False],
        "Falls that the data may explain": groups[True],
        "From first to last": [Paragraph(who + own) for who, own in courses.items() if own],
        "Notes": [Paragraph(note.text) for note in history.notes],
    }


def _largest_falls(history: History) -> list[_Fall]:
    falls = (fall for rows in history.by_name.values() for fall in _falls(rows))
    return sorted(falls, key=lambda fall: (fall.is_datas, -fall.share))


def _falls(rows: Sequence[HistoryRow]) -> Iterator[_Fall]:
    """Yield each step that lost, by the gated measure that lost most."""
    for old, new in pairwise(rows):
        # A run's verdict is against its baseline, so it repeats until the loss is repaired.
        is_repeated = new.origin.source == "run" and old.origin.verdict == "regressed"
        is_regressed = new.origin.verdict == "regressed" and not is_repeated
        shares = {
            name: _share_lost(old.measures, new.measures, name, new)
            for name in _gated(new)
            if name not in new.redefined and old.labels.get(name) == new.labels[name]
        }
        # The leading measure speaks for the step, unless another lost twice as much.
        lead = next(iter(shares), None)
        name = max(shares, key=lambda own: shares[own] * (1 + (own == lead)), default="")
        is_run, commit = new.origin.source == "run", new.origin.commit
        about = f"commit {commit[:7]}" if is_run and commit else new.origin.subject
        where = f"{'in run' if is_run else 'at'} {version(new)}" + f" ({about})" * bool(about)
        if new.data_date:
            where += f", on the data of {new.data_date}"
        if (share := shares.get(name, 0)) >= _SMALLEST_FALL:
            verb = "fell" if new.definitions[name].sign > 0 else "worsened"
            values = " to ".join(numbers([old.measures[name], new.measures[name]]))
            sentence = f"{new.labels[name]} {verb} {_percent(share)}, from {values}, {where}."
        elif is_regressed or new.origin.losses:
            sentence = f"A loss that the means do not show was found {where}."
        else:
            continue
        said = [f'Accepted because: "{new.origin.reason}".'] * bool(new.origin.reason)
        said += ["Its verdict was regressed."] * is_regressed
        is_tested, is_datas = is_regressed or bool(new.origin.losses), False
        if new.changed_data and share >= _SMALLEST_FALL:
            is_datas, fact, reading = _beside_the_data(old, new, name, share)
            said += [fact] if is_tested else [fact, reading]
        if new.changed_data or share < _SMALLEST_FALL:
            said += [f"The gate found: {loss}" for loss in new.origin.losses[:1]]
        if changes := _changes(new):
            said.append(f"Recorded there: {'; '.join(changes)}.")
        yield _Fall(new, share, is_datas and not is_tested, sentence, " ".join(said))


def _beside_the_data(
    old: HistoryRow, new: HistoryRow, name: str, share: float
) -> tuple[bool, str, str]:
    """Return whether new data may explain a fall, what the reference did, and how to read that."""
    is_edited = bool(new.changed_files) or any(c.key.startswith(_SYSTEM_KEYS) for c in new.changes)
    fact = "The data changed" + (
        " too" if is_edited else ", and no recorded part of the system did"
    )
    bounds = [row.intervals[name] for row in (old, new) if name in row.intervals]
    noise = math.hypot(*((high - low) / 2 for low, high in bounds)) / abs(old.measures[name] or 1)
    shared = None
    for reference, means in new.references.items():
        if (then := old.references.get(reference, {})).get(name) and means.get(name) is not None:
            shared = _share_lost(then, means, name, new)
            moved = f"{'lost' if shared > 0 else 'gained'} {_percent(abs(shared))}"
            fact += f"; the reference {reference} {moved if shared else 'held'}"
            break
    if share <= noise:
        return True, f"{fact}.", "Noise could explain it."
    if shared and share - shared <= (noise if is_edited else max(noise, shared)):
        return True, f"{fact}.", "That points to harder data."
    reading = "Whether the system got worse was not tested."
    return not is_edited and shared is None, f"{fact}.", reading


def _gated(row: HistoryRow) -> list[str]:
    names = [n for n in row.labels if row.definitions[n].gated] or list(row.labels)[:1]
    return sorted(names, key=lambda name: not row.definitions[name].primary)


def _share_lost(old: Values, new: Values, name: str, row: HistoryRow) -> float:
    before, after = old.get(name), new.get(name)
    if before is None or after is None or before == after:
        return 0.0
    return row.definitions[name].sign * (before - after) / abs(before or after)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _course(rows: Sequence[HistoryRow]) -> str:
    """Say where the leading measure went, under its present definition."""
    for name in _gated(rows[-1]):
        start = max((at for at, row in enumerate(rows) if name in row.redefined), default=0)
        own = [row for row in _by_date(rows[start:]) if row.measures.get(name) is not None]
        if own:
            values = numbers([row.measures[name] for row in (own[0], own[-1])])
            went = f"went from {' to '.join(values)}" if own[1:] else f"is {values[0]}"
            data = ", on data that changed" * any(row.changed_data for row in own[1:])
            return f"{rows[-1].labels[name]} {went}{data}."
    return ""


def _by_date(rows: Sequence[HistoryRow]) -> list[HistoryRow]:
    return sorted(rows, key=lambda row: row.data_date or "")


def _date(row: HistoryRow) -> str:
    return row.data_date or row.origin.time[:10]


def _series(rows: Sequence[HistoryRow]) -> list[Block]:
    dated = _by_date(rows)
    # Data that changes at most steps is a stream, also where it has no times.
    is_stream = sum(bool(row.changed_data) for row in rows) > max(len(rows) / 2, 1)
    cuts = {
        at
        for at, row in enumerate(dated)
        if at and row.changed_data and (_has_other_exam(row) or not (is_stream or row.is_other_day))
    }
    keys = {
        "data": ("the data changed", cuts),
        "definition": ("the measure's definition changed", any(row.redefined for row in rows)),
        "uncommitted": ("not committed", rows[-1].origin.source == "uncommitted"),
        "regressed": ("regressed", any(row.origin.verdict == "regressed" for row in rows)),
        "faulty": ("broke a rule or failed a check", any(map(_is_faulty, rows))),
    }
    figures = (_figure(dated, cuts, name, label) for label, name in _labels_of(rows).items())
    drawn = {
        "figures": list(filter(None, figures)),
        "keys": {kind: text for kind, (text, is_used) in keys.items() if is_used},
        "references": _references(rows),
        "is_dated": dated[-1].data_date is not None,
    }
    told = [
        [version(row), _date(row), " · ".join(filter(None, [row.origin.subject, what]))]
        for row in reversed(rows)
        if (what := _what_changed(row)) or row.origin.subject
    ]
    values = _measures_table(rows[::-1])
    header = [values.header[0], "data of" if drawn["is_dated"] else "date", "changes"]
    changes: list[Block] = [Heading("What changed, newest first", 4), TableBlock(header, told, 3)]
    return [Partial("trend.html", drawn), *changes * bool(told), Fold("The values", [values])]


def _places(rows: Sequence[HistoryRow]) -> list[float]:
    """Place rows by their data's dates where those all differ, and otherwise evenly."""
    days = [date.fromisoformat(row.data_date).toordinal() for row in rows if row.data_date]
    days = days if len(set(days)) == len(rows) else list(range(len(rows)))
    return [round(100 * (day - days[0] + 0.5) / (days[-1] - days[0] + 1), 2) for day in days]


def _figure(
    rows: Sequence[HistoryRow], data_cuts: set[int], name: str, label: str
) -> dict[str, Any] | None:
    """Lay out one measure for trend.html. The first of its `lines` is the system's own."""
    columns = [
        [value_of(row, name, label, own) for row in rows] for own in ("", *_references(rows))
    ]
    if not (known := {at: value for at, value in enumerate(columns[0]) if value is not None}):
        return None
    bounds = {at: rows[at].intervals.get(name, ()) for at in known}
    every = [value for value in chain(*columns, *bounds.values()) if value is not None]
    scale, xs = Scale.over(every, is_tight=False), _places(rows)
    cuts = {at: "definition" for at, row in enumerate(rows) if at and name in row.redefined}
    cuts |= dict.fromkeys(data_cuts, "data")

    def y(value: float) -> float:
        return round(100 - scale.at(value), 2)

    def stretches(values: Sequence[float | None]) -> list[list[tuple[float, float]]]:
        """A line ends at a cut, and at a row without the measure."""
        found: list[list[tuple[float, float]]] = [[]]
        for at, value in enumerate(values):
            found += [[]] if at in cuts or value is None else []
            found[-1] += [] if value is None else [(xs[at], y(value))]
        return list(filter(None, found))

    dots = []
    for at, value in known.items():
        row, span = rows[at], f" ({' to '.join(numbers(bounds[at]))})" * bool(bounds[at])
        kind: str = "faulty" if _is_faulty(row) else row.origin.source
        kind += " regressed" * (row.origin.verdict == "regressed")
        told = filter(None, [number(value) + span, version(row), _date(row), _what_changed(row)])
        dots.append(_Dot(xs[at], y(value), list(map(y, bounds[at])), kind, " · ".join(told)))
    is_falling = rows[max(known)].definitions[name].sign < 0
    return {
        "label": label,
        "remark": f"last {number(known[max(known)])}" + ", lower is better" * is_falling,
        "meaning": measure_meaning(name) or OWN_MEASURE,
        "scale": scale,
        "dots": dots,
        "lines": list(map(stretches, columns)),
        "cuts": [((xs[at - 1] + xs[at]) / 2, kind, breaks(rows[at])) for at, kind in cuts.items()],
        "ends": [(_date(row), _under_the_date(row)) for row in (rows[0], *rows[1:][-1:])],
    }


def _under_the_date(row: HistoryRow) -> str:
    if row.origin.source != "run":
        return version(row)
    return "" if row.data_date else row.origin.time[11:16]
