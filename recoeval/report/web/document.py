"""The HTML document, and the sections of a job's or a sweep's summary.html."""

import hashlib
import math
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from recoeval.model.hashing import canonical
from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.record import Json
from recoeval.model.records.verdict import MEAN_REGRESSED
from recoeval.report.blocks import (
    Block,
    Bullets,
    Heading,
    View,
    counted,
    listed,
    measure_label,
    number,
    setting,
)
from recoeval.report.faults import audit
from recoeval.report.job import findings, notes, review
from recoeval.report.leaderboards import (
    BOARDS_IN_FULL,
    MeasureColumn,
    headline_jobs,
    leaderboard,
    leaderboard_blocks,
    over_seeds,
    short_names,
)
from recoeval.report.overview import job_overview
from recoeval.report.sentences import headline_sentences, job_headline, problems, state, tone
from recoeval.report.summary import caveat, provenance_facts
from recoeval.report.sweep import (
    informative_measures,
    jobs_table,
    notable_jobs,
    skipped,
    sweep_notes,
)
from recoeval.report.web import plots
from recoeval.report.web.clicks import click_model_part
from recoeval.report.web.drawing import (
    PagePart,
    answer_list,
    badge,
    draw,
    fold,
    header,
    parts_of,
    subsections,
)
from recoeval.report.web.markup import Child, Markup, breakable, tag
from recoeval.report.web.queries import MOST_QUERIES, lists_beside, queries_part

_PRIVATE = (
    "This page shows real ids, titles and text, although output.redact is on. "
    "Share summary.md instead."
)

_MOST_FACTS = 150
_FEW_QUERIES = 50
# These have sections of their own.
_OF_THE_CASE = {"checks", "slices", "audit", "review_questions"}
_OF_THE_SYSTEM = {
    *("measures", "violations", "violation_examples", "examples", "errors", "losses", "checks"),
    *("tie_ranges", "check_failures"),
}

_MOST_REASONS = 100

_DETAILED_JOBS = 12
_KEPT_FOR_THE_HEADLINE = 2
_FOLDED_BOARDS = 24

_MOST_KEYS = 6
_MOST_MEASURES = 8
_MOST_DOTS = 4000
_MOST_NAMES = 60
_UNSET = "(default)"


def summary_page(summary: Summary) -> bytes:
    view = _view_of(summary.single) if summary.single else None
    if summary.single is None:
        from recoeval.report.sweep import sweep_overview

        answers, parts, details = sweep_overview(summary), sweep_parts(summary), []
    else:
        answers, parts = job_overview(summary.single), _job_parts(view) if view else []
        details = [*(tag("p", note.text) for note in summary.reasons), reasons(summary.single)]
    parts += [_provenance_part(summary, view), _limits_part(summary)]
    if any(job.label.redact for job in summary.jobs):
        details.append(tag("p", _PRIVATE, class_="quiet"))
    sentences, subject = headline_sentences(summary), _subject(summary)
    top = header(sentences, tone(summary), subject, answers, details)
    return html_page(f"{' '.join(sentences)} · {subject}", top, parts)


def plain_page(blocks: Sequence[Block]) -> bytes:
    """Draw the blocks of a text view, which begin with their heading, as a page."""
    first, *rest = blocks
    assert isinstance(first, Heading)
    top = tag("header", tag("h1", first.text), class_=f"verdict-{first.tone}")
    return html_page(first.text, top, [PagePart("Summary", [draw(block) for block in rest])])


def html_page(title: str, top: Child, parts: list[PagePart], *styles: str) -> bytes:
    """Assemble a page. `styles` names further style sheets beside page.css.

    Its content security policy allows only its own style and script, by their hashes.
    """
    style, script = _asset("page.css", *styles), _asset("queries.js", "page.js", "search.js")
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
    )
    body = top, _contents(parts) if parts[1:] else None, _main(parts), tag("script", script)
    document = tag("html", tag("head", head), tag("body", body), lang="en")
    return f"<!doctype html>\n{document}\n".encode(errors="replace")


def _asset(*names: str) -> Markup:
    return Markup("".join(Path(__file__).with_name(name).read_text("utf-8") for name in names))


def _allowed(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{b2a_base64(digest, newline=False).decode()}'"


def _subject(summary: Summary) -> str:
    reports = summary.reports
    if summary.single is None:
        cases = list(dict.fromkeys(report.case.name for report in reports))
        return f"a sweep over {cases[0] if len(cases) == 1 else counted(len(cases), 'case')}"
    sizes = [counted(report.case.queries, "query", "queries") for report in reports]
    return " · ".join([summary.jobs[0].name, *sizes])


def _contents(parts: list[PagePart]) -> Markup:
    links = (tag("a", part.title, href=f"#part-{n}") for n, part in enumerate(parts, 1))
    return tag("nav", links, aria_label="Contents")


def _main(parts: list[PagePart]) -> Markup:
    sections = (
        tag("section", tag("h2", part.title), part.body, id=f"part-{n}")
        for n, part in enumerate(parts, 1)
    )
    return tag("main", sections)


def _view_of(job: Outcome) -> View | None:
    if job.results is None or job.verdict is None:
        return None
    return View(job, job.results, job.verdict, roomy=True)


def _job_parts(
    view: View, peer: tuple[str, Outcome] | None = None, most: int = MOST_QUERIES
) -> list[PagePart]:
    said, *tally = parts_of(review(view))
    return [
        *parts_of([block for section in findings(view) for block in section(view)]),
        *click_model_part(view),
        *queries_part(view, lists_beside(view, peer), most),
        PagePart(said.title, [said.body, subsections(tally)]),
        *parts_of([*audit(view), *notes(view)]),
    ]


def reasons(job: Outcome) -> Markup:
    """List every regression in the gate's own words, in a collapsed section."""
    if not (texts := job.verdict.texts(MEAN_REGRESSED) if job.verdict else []):
        return Markup("")
    title = tag("summary", f"The gate found {counted(len(texts), 'regression')}")
    return tag("details", title, draw(Bullets(texts[:_MOST_REASONS])), class_="terms")


def sweep_parts(summary: Summary) -> list[PagePart]:
    names, notable = short_names([job.name for job in summary.jobs]), notable_jobs(summary)
    detailed = detailed_jobs(summary)
    failing = [job for job in detailed if problems(job)]
    most = MOST_QUERIES // max(1, len(detailed))
    folds = {
        job: _job_fold(job, names[job.name], _peer(summary, job, names), most, failing == [job])
        for job in detailed
    }
    first = [folds[job] for job in detailed if job in notable]
    others = [folds[job] for job in detailed if job not in notable]
    unremarkable = sum(not job.is_skipped for job in summary.jobs) - len(notable)
    return [
        *_folds("Jobs that need a look", first, len(notable)),
        *parts_of(leaderboard_blocks(summary, roomy=True)),
        *_folded_boards(summary),
        *_curves_part(summary),
        *parts_of([*jobs_table(summary, roomy=True), *skipped(summary, public=False)]),
        *parts_of(over_seeds(summary, roomy=True)),
        *_folds("The other jobs in detail" if first else "Jobs in detail", others, unremarkable),
        *parts_of(sweep_notes(summary)),
    ]


def detailed_jobs(summary: Summary) -> list[Outcome]:
    """Pick the jobs to show in full: failed or moved ones, those in the headline, the best."""
    ranks = {row.job: row.rank for board in summary.leaderboards for row in board.rows}
    ran = [job for job in summary.jobs if not job.is_skipped]
    ran.sort(key=lambda job: ranks.get(job.name, 1))
    notable = notable_jobs(summary)
    first = notable[: _DETAILED_JOBS - _KEPT_FOR_THE_HEADLINE]
    return list(dict.fromkeys([*first, *headline_jobs(summary), *notable, *ran]))[:_DETAILED_JOBS]


def _folds(title: str, folds: list[Markup], total: int) -> list[PagePart]:
    remark = f"{len(folds):,} of {total:,} are shown; the run's folder has the files of all."
    body = tag("p", remark, class_="quiet") if len(folds) < total else None, folds
    return [PagePart(title, body)] if folds else []


def _peer(summary: Summary, job: Outcome, names: dict[str, str]) -> tuple[str, Outcome] | None:
    """Pick the job to show beside this one: its leaderboard's first, or else the second."""
    for board in summary.leaderboards:
        ranked = [row.job for row in board.rows]
        if job.name in ranked:
            name = ranked[ranked[0] == job.name]
            return names[name], next(other for other in summary.jobs if other.name == name)
    return None


def _job_fold(
    job: Outcome, name: str, peer: tuple[str, Outcome] | None, most: int, is_open: bool
) -> Markup:
    view = _view_of(job)
    body = (
        tag("p", tag("strong", job_headline(job))),
        answer_list(job_overview(job)),
        reasons(job),
        view and subsections(_job_parts(view, peer, most)),
    )
    return fold([tag("span", breakable(name)), " ", badge(state(job))], body, is_open)


def _folded_boards(summary: Summary) -> list[PagePart]:
    boards, jobs = summary.leaderboards, {job.name: job for job in summary.jobs}
    if len(boards) <= BOARDS_IN_FULL:
        return []
    folds = [
        fold(
            f"{board.case}, seed {board.seed}: {counted(len(board.rows), 'system')}",
            subsections(parts_of(leaderboard(board, jobs, roomy=True))),
        )
        for board in sorted(boards, key=lambda board: board.is_all_tied)[:_FOLDED_BOARDS]
    ]
    return _folds("Leaderboards", folds, len(boards))


def _curves_part(summary: Summary) -> list[PagePart]:
    """Plot a sweep's measures against each swept key, with a dot for each job."""
    sound = [job for job in summary.jobs if job.results and job.results.report.is_sound]
    jobs = [replace(job, label=replace(job.label, varied=_settings(job))) for job in sound]
    names = dict.fromkeys(key for job in jobs for key in job.label.varied)
    keys = [key for key in names if len({_value(job, key) for job in jobs}) > 1]
    keys.sort(key="seed".__eq__)
    columns = informative_measures(jobs)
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
    return [PagePart("Swept values", tag("div", body, class_="curves"))]


def _settings(job: Outcome) -> dict[str, Any]:
    """Return a job's swept values and overrides, without those of the gate and the output."""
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


def _provenance_part(summary: Summary, view: View | None) -> PagePart:
    provenance = summary.provenance
    packages = ", ".join(f"{name} {v}" for name, v in sorted(provenance.packages.items()))
    facts = provenance_facts(provenance) | {"platform": provenance.platform}
    made = [job.results.provenance for job in summary.jobs if job.results is not None]
    if datasets := list(dict.fromkeys(own.dataset_version for own in made)):
        facts["dataset"] = listed(datasets, 12)
    body = [_fact_list([*facts.items(), ("packages", packages)])]
    if view is not None:
        report = view.report
        trees = {
            "The case": _without(report.case.to_json(), _OF_THE_CASE),
            "The system": _without(report.system.to_json(), _OF_THE_SYSTEM),
            "The provider": report.provider.to_json(),
            "The config": view.results.config,
            "Fingerprints": report.fingerprints.to_json(),
        }
        body += [fold(title, _fact_list(_flat(canonical(tree)))) for title, tree in trees.items()]
    return PagePart("Provenance", body)


def _limits_part(summary: Summary) -> PagePart:
    measured = [report for report in summary.reports if not report.is_dry]
    comparisons = [job.verdict.comparison for job in summary.jobs if job.verdict]
    limits = [caveat(summary)]
    if uncompared := len(summary.jobs) - sum(map(bool, comparisons)):
        who = "This run" if summary.single else counted(uncompared, "job")
        limits.append(f"{who} had no comparison with a baseline, so a regression would not show.")
    if (fewest := min((r.case.queries for r in measured), default=_FEW_QUERIES)) < _FEW_QUERIES:
        queries = counted(fewest, "query", "queries")
        limits.append(f"With only {queries}, a real difference can go unseen.")
    if summary.single and comparisons and (comparison := comparisons[0]):
        entries = comparison.measures.items()
        drops = [f"{n} under {number(d)}" for n, e in entries if (d := e.detectable_drop)]
        if drops:
            limits.append(f"These queries could miss a drop in {listed(drops, 3)}.")
    if any(len(board.rows) > 2 for board in summary.leaderboards):
        limits.append(
            "The first of a leaderboard was picked on these queries, so its value is likely too "
            "good. Confirm it on others."
        )
    labelled = {
        measure_label(report, name): None
        for report in measured
        for name in report.measure_names
        if report.definitions[name].label and not report.definitions[name].is_pooled
    }
    if labelled:
        limits.append(f"Not to be taken at face value: {', '.join(labelled)}.")
    return PagePart("What this run does not prove", draw(Bullets(limits)))


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in sorted(tree.items(), key=lambda pair: str(pair[0])):
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", setting(value)


def _fact_list(pairs: Iterable[tuple[str, str]]) -> Markup:
    facts = list(pairs)
    if len(facts) > _MOST_FACTS:
        facts[_MOST_FACTS:] = [("and", f"{len(facts) - _MOST_FACTS:,} more")]
    rows = (tag("div", tag("dt", breakable(k)), tag("dd", breakable(v))) for k, v in facts)
    return tag("dl", rows)


def _without(block: Json, keys: set[str]) -> Json:
    return {key: value for key, value in block.items() if key not in keys}
