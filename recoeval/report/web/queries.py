"""The table of queries, worst first. The page's script searches it, sorts it and opens a row."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from recoeval.measures.invariants import INVARIANTS
from recoeval.model.arrays import Floats
from recoeval.model.case import stored_messages
from recoeval.model.hashing import canonical
from recoeval.model.job import DEFAULT_KEEP
from recoeval.model.records.outcome import Outcome
from recoeval.model.records.record import Json
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import IdRows, Responses, Results
from recoeval.model.records.verdict import QUESTIONS_DIFFER
from recoeval.report.blocks import (
    OWN_MEASURE,
    Block,
    Heading,
    Paragraph,
    Partial,
    View,
    change_of,
    is_count,
    meanings,
    measure_label,
    measure_meaning,
    values_of,
)
from recoeval.report.excerpts import (
    Excerpt,
    answer_measures,
    excerpt,
    query_measures,
    regressed_measures,
    strongest_reference,
)
from recoeval.report.faults import STAGES, broken_rules, faults_by_row, has_stages, relevant_items
from recoeval.stats.differences import mean_over_runs
from recoeval.store.baselines import on_rows_of, opened, readable_ids

MOST_QUERIES = 1000
# A query with an answer and passages, or with a score breakdown, takes several times the room.
_HEAVIER = 3
_OTHER_MEASURES = 5
_SLICES_EACH = 8

_MOST_ITEMS = 30
_LONGEST_ANSWER = 6000
_LONGEST_EVIDENCE = 900
_DEEPEST_EVIDENCE = 6
_SAMPLED_VALUES = 1000


class ListsBeside(NamedTuple):
    """The lists of a comparison system, which a page shows beside the job's own.

    `readable` gives the id that a stored one stands for. `cut_at` is the length at which the stored
    lists may have been cut.
    """

    name: str
    responses: Responses
    titles: Mapping[str, str]
    readable: Callable[[str], str] = str
    is_unreadable: bool = False
    cut_at: int | None = None


class _Column(NamedTuple):
    title: str
    kind: str
    cells: list[str]
    tones: Sequence[str] = ()


def queries_blocks(view: View, beside: ListsBeside | None, most: int = MOST_QUERIES) -> list[Block]:
    results, own = view.results, _over_runs(view.results.responses)
    if not view.job.has_lists:
        rest = "its folder has queries.jsonl"
        rest = f"{results.where_all_queries_are} has them" if results.is_compact else rest
        text = f"This sweep is too large to show every job's lists; {rest}."
        return [Heading("Queries", 3), Paragraph(text)]
    if not view.report.system.examples:
        return []
    results = replace(results, systems={**results.systems, SYSTEM: own})
    beside = beside and beside._replace(responses=_over_runs(beside.responses))
    if own.texts or own.evidence:
        most = max(most // _HEAVIER, min(most, 50))
    worst = view.comparison.worst_queries if view.comparison else ()
    preferred = [entry.measure for entry in worst] + regressed_measures(view.report, view.verdict)
    preferred += [] if beside and beside.name == "baseline" else answer_measures(results)
    others = beside.responses.values if beside else {}
    chosen = excerpt(
        results, others, most, preferred, {entry.query: n for n, entry in enumerate(worst)}
    )
    questions = results.questions
    faults, slices = faults_by_row(view.results), _slices_by_row(view, chosen.rows)
    payload: Json = _query_data(results, beside, chosen.rows) | {"orders": chosen.orders}
    payload["slices"] = names = sorted({name for own in slices.values() for name in own})
    codes = {name: code for code, name in enumerate(names)}
    rows = []
    for entry, (row, labels) in zip(payload["queries"], slices.items(), strict=True):
        entry |= {"slices": [codes[name] for name in labels]} if labels else {}
        more = [f"{len(labels) - _SLICES_EACH} more"] * (len(labels) > _SLICES_EACH)
        asked, shown = questions.texts and questions.texts[row], [*labels[:_SLICES_EACH], *more]
        asked = None if asked == questions.ids[row] else asked
        rows.append((questions.ids[row], faults.get(row, ()), asked, " · ".join(shown)))
    kinds = Counter(kind for row in chosen.rows for kind in faults.get(row, ()))
    measures = list(map(view.label, query_measures(results)))
    values = {
        "scope": _scope(view, beside, chosen),
        "measures": measures,
        "kinds": kinds.most_common(),
        "columns": _columns(view._replace(results=results), beside, chosen),
        "rows": rows,
        "terms": meanings([*measures, *kinds]),
        "data": payload,
    }
    return [Heading("Queries", 3), Partial("queries.html", values)]


def _over_runs(responses: Responses) -> Responses:
    """Give each query its mean over all seeds or repeats, which is what the gate compares."""
    means = {n: mean_over_runs(runs) for n, runs in responses.replicates.items()}
    return replace(responses, values={n: means.get(n, own) for n, own in responses.values.items()})


def lists_beside(view: View, peer: tuple[str, Outcome] | None = None) -> ListsBeside | None:
    """Choose the lists to compare with: the baseline's, a `peer` job's or a reference's.

    The baseline is chosen only if something differs from it.
    """
    results, baseline = view.results, view.job.baseline
    is_paired = not view.verdict.texts(QUESTIONS_DIFFER)
    if baseline is not None and view.comparison and has_moved(view.job) and is_paired:
        if view.verdict.queries is not None:
            baseline = on_rows_of(baseline, results)
        else:
            baseline = opened(baseline, results)
        # A measure that is defined differently now was not compared.
        compared = [n for n, entry in view.comparison.measures.items() if entry.queries]
        values = {name: baseline.values[name] for name in compared}
        responses = Responses(
            baseline.items, values, texts=baseline.texts, replicates=baseline.replicates
        )
        readable = readable_ids(baseline, results)
        cut = baseline.head.lists_cut_at
        cut = _may_be_cut_at(baseline.items, results) if cut is None else cut
        return ListsBeside("baseline", responses, {}, readable or str, readable is None, cut)
    if peer is not None and (other := peer[1].results) is not None and peer[1].has_lists:
        return ListsBeside(peer[0], other.responses, other.titles, cut_at=_cut_at(other))
    if (name := strongest_reference(results)) is not None:
        own = results.systems[name]
        return ListsBeside(name, own, {}, cut_at=_may_be_cut_at(own.items, results))
    return None


def _scope(view: View, beside: ListsBeside | None, chosen: Excerpt) -> str:
    total, shown = len(view.results.questions.ids), len(chosen.rows)
    text = f"All {total:,} queries" if total > 1 else "The one query"
    if shown < total:
        others = f", the {chosen.each:,} worst by each other measure" * (len(chosen.orders) > 1)
        text = f"{shown:,} of {total:,} queries: the {chosen.worst:,} worst{others}"
        text += " and an even sample of the rest"
    if chosen.measure and total > 1:
        is_compared = beside and chosen.measure in beside.responses.values
        against = f" against {beside.name}" if beside and is_compared else ""
        text += f". The table opens worst first by {view.label(chosen.measure)}{against}"
    rest = f" Search covers only these; {view.results.where_all_queries_are} has all of them."
    rest *= shown < total
    if view.results.responses.replicates:
        rest += " Values are means over all runs, and responses are the first run's."
    return f"{text}.{rest} {_remark_on(beside, view.job)}".strip()


def _listed(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def _columns(view: View, beside: ListsBeside | None, chosen: Excerpt) -> list[_Column]:
    values, rows, lead = view.results.responses.values, np.array(chosen.rows), chosen.measure
    # One cutoff of each measure; an opened query shows all of them.
    others = {name.partition("@")[0]: name for name in query_measures(view.results) if name != lead}
    telling = [*regressed_measures(view.report, view.verdict), *answer_measures(view.results)]
    names = [n for n in dict.fromkeys([*telling, *others.values()]) if n != lead and n in values]
    del names[_OTHER_MEASURES:]
    columns = []
    if lead is not None:
        now = values[lead][rows]
        columns.append(_Column(view.label(lead), "number", values_of(lead, _listed(now))))
        if beside and beside.responses.values.keys() & values.keys():
            theirs, sign = beside.responses.values.get(lead), view.report.definitions[lead].sign
            before = np.full(len(rows), np.nan) if theirs is None else theirs[rows]
            moved = (now - before).round(12)
            each = zip(*map(_listed, (before, now, moved)), strict=True)
            tones = np.select([sign * moved > 0, sign * moved < 0], ["good", "bad"], "").tolist()
            columns.append(_Column(beside.name, "number", values_of(lead, _listed(before))))
            columns.append(
                _Column("difference", "number", [change_of(lead, *own) for own in each], tones)
            )
    return columns + [
        _Column(view.label(n), "number extra", values_of(n, _listed(values[n][rows])))
        for n in names
    ]


def _slices_by_row(view: View, rows: Sequence[int]) -> dict[int, list[str]]:
    """List each row's slices, the most regressed first, since a row shows only a few."""
    questions, changes = view.results.questions, view.comparison.slices if view.comparison else ()
    losses: dict[str, float] = {}
    for change in changes:
        if change.status == "regressed":
            losses[change.slice] = max(losses.get(change.slice, 0), abs(change.difference or 0))
    slices: dict[int, list[str]] = {row: [] for row in rows}
    is_shown = np.zeros(len(questions.ids), bool)
    is_shown[rows] = True
    for name in sorted(questions.slices, key=lambda name: (-losses.get(name, 0), name)):
        members = questions.slices[name]
        for row in members[is_shown[members]].tolist():
            slices[row].append(name)
    return slices


def _query_data(results: Results, beside: ListsBeside | None, rows: Sequence[int]) -> Json:
    """Build what the page's script needs to open a query: both lists and their evidence."""
    measures = query_measures(results)
    questions, own = results.questions, results.responses
    broken, cuts = broken_rules(results), [_cut_at(results), beside and beside.cut_at]
    queries, words = [], STAGES if has_stages(results) else {}
    ids: set[str] = set()
    systems = [own, *([beside.responses] if beside else [])]
    values = [_values(responses, measures, rows) for responses in systems]
    for index, row in enumerate(rows):
        lists = [own.items.row(row)]
        lists += [list(map(beside.readable, beside.responses.items.row(row)))] if beside else []
        sides = [
            _side(responses, row, items) for responses, items in zip(systems, lists, strict=True)
        ]
        for at, side in enumerate(sides):
            side["values"] = values[at][index]
            side |= _beyond_the_page(lists[at], lists[at - 1], cuts[at])
        shown = [item for side in sides for item in side["items"]]
        relevant = relevant_items(systems, row)
        missed = _row(own.missed, row)
        stages = own.stages[own.missed.span(row)] if own.missed else ()
        query = {
            "question": questions.texts and _cut(questions.texts[row], _LONGEST_ANSWER),
            "history": _bounded(list(stored_messages(questions.further, row))[-_MOST_ITEMS:]),
            "answers": questions.answers and _bounded(list(questions.answers[row])),
            "seeds": _row(questions.seed_items, row),
            "missed": [
                [item, words.get(stage)] for item, stage in zip(missed, stages, strict=False)
            ],
            "relevant": sorted(relevant.intersection(shown)),
            "unlisted": _unlisted(own, row, len(missed)),
            "broken": [[item, INVARIANTS[rule]] for rule, item in broken.get(row, ())],
            "sides": sides,
        }
        queries.append({key: value for key, value in query.items() if value})
        ids.update(missed, _row(questions.seed_items, row), *(side["items"] for side in sides))
    others = beside.titles if beside else {}
    titles = {item: results.titles.get(item) or others.get(item) for item in sorted(ids)}
    return {
        "names": ["this system", *([beside.name] if beside else [])],
        "measures": [measure_label(results.report, name) for name in measures],
        "meanings": [measure_meaning(name) or OWN_MEASURE for name in measures],
        "signs": [results.report.definitions[name].sign for name in measures],
        "counts": [is_count(name, _some_values(systems, name)) for name in measures],
        "titles": [[item, _cut(title, 200)] for item, title in titles.items() if title],
        "queries": queries,
    }


def _unlisted(own: Responses, row: int, named: int) -> int:
    """Count the relevant items that are neither in the shown list nor named among its misses."""
    if row in own.errors:
        return 0
    return len(relevant_items([own], row).difference(_row(own.items, row))) - named


def _beyond_the_page(items: list[str], others: list[str], cut: int | None) -> Json:
    """Where the other list's items stand in the part of this one that is not shown."""
    side: Json = {"cut": True} if cut is not None and len(items) >= cut else {}
    if hidden := items[_MOST_ITEMS:]:
        wanted, ranks = set(others[:_MOST_ITEMS]), enumerate(hidden, _MOST_ITEMS)
        side |= {"more": len(hidden), "below": [[i, rank] for rank, i in ranks if i in wanted]}
    return side


def _some_values(systems: Sequence[Responses], name: str) -> list[float]:
    columns = (own.values[name][:_SAMPLED_VALUES] for own in systems if name in own.values)
    return [value for column in columns for value in column[np.isfinite(column)].tolist()]


def _values(responses: Responses, measures: list[str], rows: Sequence[int]) -> list[list[float]]:
    table = np.full((len(rows), len(measures)), np.nan)
    for column, name in enumerate(measures):
        if name in responses.values:
            table[:, column] = responses.values[name][rows]
    listed: list[list[float]] = table.round(4).tolist()
    return listed


def _row(ids: IdRows | None, row: int) -> list[str]:
    return [] if ids is None else ids.row(row)[:_MOST_ITEMS]


def _side(responses: Responses, row: int, items: list[str]) -> Json:
    side: Json = {"items": items[:_MOST_ITEMS]}
    if responses.scores is not None:
        scores = responses.scores[responses.items.span(row)][:_MOST_ITEMS]
        side["scores"] = list(map(_short, scores.tolist()))
    if responses.texts and (text := responses.texts[row]):
        side["text"] = _cut(text, _LONGEST_ANSWER)
    if responses.evidence and (evidence := responses.evidence[row]):
        side["evidence"] = _bounded(evidence)
    if reasons := [(name, own[row]) for name, own in responses.reasons.items() if own[row]]:
        # The filled measures share one reason, which is shown once.
        by_text = {text or "": name for name, text in reversed(reasons)}
        side["reasons"] = sorted([n, _cut(text, _LONGEST_ANSWER)] for text, n in by_text.items())
    if row in responses.errors:
        side["error"] = _cut(responses.errors[row], _LONGEST_EVIDENCE)
    return side


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [{len(text) - most:,} more characters]"


def _short(value: float) -> float | None:
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _bounded(value: Any, depth: int = _DEEPEST_EVIDENCE) -> Any:
    """Limit the length and depth of a system's own data, which may be of any size."""
    if isinstance(value, float):
        return _short(value)
    if isinstance(value, str):
        return _cut(value, _LONGEST_EVIDENCE)
    if not isinstance(value, list | Mapping):
        value = canonical(value)
    if isinstance(value, list):
        return [_bounded(entry, depth - 1) for entry in value[:_MOST_ITEMS]] if depth else "..."
    if isinstance(value, Mapping):
        pairs = list(value.items())[:_MOST_ITEMS]
        return {str(key): _bounded(entry, depth - 1) for key, entry in pairs} if depth else "..."
    return value


def _cut_at(results: Results) -> int | None:
    """Return the length at which `output.keep` cut the system's lists, or None if it cut none."""
    longest = _longest(results.responses.items)
    return longest if results.provenance.longest_list > longest else None


def _longest(items: IdRows) -> int:
    return int(items.lengths.max(initial=0))


def _may_be_cut_at(items: IdRows, results: Results) -> int | None:
    """Infer where a baseline's or a reference's lists were cut, as no full length is stored."""
    longest, keep = _longest(items), results.config["output"].get("keep") or DEFAULT_KEEP
    is_whole = longest < min(keep, DEFAULT_KEEP) or longest == results.report.case.request.get(
        "limit"
    )
    return None if is_whole else longest


def has_moved(job: Outcome) -> bool:
    verdict = job.verdict
    return bool(verdict and verdict.comparison and verdict.status != "unchanged")


def _remark_on(beside: ListsBeside | None, job: Outcome) -> str:
    if beside is not None and beside.is_unreadable:
        return "The baseline's ids were hashed with another key, so they match nothing here."
    if job.verdict and job.verdict.texts(QUESTIONS_DIFFER):
        return "The baseline had other questions, so its responses are not shown."
    if job.baseline is None and has_moved(job):
        if job.verdict and job.verdict.against:
            return "The old system's lists were not stored, so they are not shown."
        return "The baseline of this run has since been replaced, so its lists are not shown."
    return ""
