"""One job's blocks, in the order of a report or of a comment on a change."""

import shlex
from collections.abc import Sequence
from typing import Any

from recoeval.model.records.outcome import Outcome
from recoeval.model.records.verdict import CAUSE_UNTESTED, MEAN_REGRESSED, SettingChange
from recoeval.report.blame import blame_blocks
from recoeval.report.blocks import (
    Block,
    Bullets,
    Command,
    Detail,
    Fold,
    Heading,
    Mark,
    Paragraph,
    Plot,
    Section,
    Tone,
    View,
    counted,
    listed,
    numbers,
    setting,
    titled_table,
)
from recoeval.report.faults import (
    answers,
    audit,
    checks,
    losses,
    only_response,
    violations,
    worst_queries,
)
from recoeval.report.measures import (
    against_baseline,
    against_references,
    click_model,
    folds,
    measures,
    not_gated,
    slices,
    spreads,
)
from recoeval.report.overview import job_overview
from recoeval.report.sentences import job_headline
from recoeval.report.web.queries import MOST_QUERIES, lists_beside, queries_blocks

_SHOWN_REGRESSIONS = 3
_MOST_REGRESSIONS = 100
_LISTED_QUERIES = 20

_SHOWN_GROUPS = 10
_MOST_GROUPS = 500
_VALUES = ("recall", "exposure")
_HOW_TO_READ = (
    "Recall is over the n queries with a relevant item in the group. Exposure, which the bars "
    "show, is the group's mean share of a list. Nothing is tested here."
)
_POPULARITY = "Cold items have no training row, and the head is the top fifth of the others. "

_TONES: dict[str, Tone] = {"accepted": "good", "rejected": "bad", "blocked": "bad"}
_UNANSWERED = ("pending", "stale")


def job_blocks(
    job: Outcome,
    *,
    public: bool,
    brief: bool = False,
    with_lists: bool = False,
    peer: tuple[str, Outcome] | None = None,
    most: int = MOST_QUERIES,
) -> list[Block]:
    """Build a job's overview and its sections.

    A `public` page is read beside a change, so it leads with the config diff. With `brief`, text
    views leave out what a sweep's tables show. `with_lists` adds the `most` worst queries, beside
    the lists of the baseline or of a `peer`.
    """
    blocks: list[Block] = [job_overview(job, public)]
    if job.results is None or job.verdict is None:
        return blocks
    view = View(job, job.results, job.verdict, public)
    if texts := job.verdict.texts(MEAN_REGRESSED):
        title = f"The gate found {counted(len(texts), 'regression')}"
        listing = Bullets(texts[:_MOST_REGRESSIONS], _SHOWN_REGRESSIONS)
        blocks.append(Fold(title, [listing], in_text=True))

    def queries(view: View) -> list[Block]:
        table = queries_blocks(view, lists_beside(view, peer), most) if with_lists else []
        return [Detail(table, [*worst_queries(view), *([] if brief else only_response(view))])]

    # The comparison behind the verdict precedes the references.
    beside: list[Section] = [measures, against_references]
    first, last = ([against_baseline], beside) if view.comparison else (beside, [])
    values: list[Section] = [*first, folds, slices]
    values = [config_diff, *values] if public else [*values, config_diff]
    repeated = [against_references, answers, spreads, losses, audit, notes]
    repeated += [item_groups, measures if view.comparison else slices]
    further: list[Section] = [answers, losses, item_groups, not_gated, *last, spreads, click_model]
    # A reviewer reads the examples next, and a long comment loses its end.
    further = [queries, *further] if public else [*further, queries]
    order = [causes, *values, _other_queries, limits, _held, checks, violations, *further]
    for section in [*order, review, audit, notes]:
        blocks += [Detail(section(view))] if brief and section in repeated else section(view)
    return blocks


def causes(view: View) -> list[Block]:
    return blame_blocks(view.verdict.blame, view.show) if view.verdict.blame else []


def config_diff(view: View) -> list[Block]:
    files = [[path] for path in view.verdict.changed_files]
    return [
        *config_table(view.verdict.config_diff),
        *titled_table("Changed files", ["file"], files),
    ]


def _other_queries(view: View) -> list[Block]:
    """Show the queries that the baseline does not have as they are today."""
    if (queries := view.verdict.queries) is None:
        return []
    lists = {"added": queries.added, "edited": queries.edited, "removed": queries.removed}
    rows = [
        [kind, f"{queries.counts[kind]:,}", listed([*map(view.show, ids)], _LISTED_QUERIES)]
        for kind, ids in lists.items()
        if ids
    ]
    return titled_table("Queries that were not compared", ["change", "count", "queries"], rows, 3)


def _held(view: View) -> list[Block]:
    """List the gate's checks that held. The others open the page."""
    shown = (c for c in view.verdict.checks if c.state == "held" and c.comparison and c.text)
    texts = list(dict.fromkeys(check.text for check in shown))
    return (
        [Heading("Checks that held", 3), Bullets(texts)]
        if view.verdict.mode == "gate" and texts
        else []
    )


def limits(view: View) -> list[Block]:
    rows = [
        [
            limit.name,
            "passed" if limit.is_met else "FAILED",
            limit.kind,
            *numbers([limit.limit, limit.value]),
        ]
        for limit in view.verdict.limits
    ]
    return titled_table("Fixed limits", ["value", "result", "kind", "limit", "now"], rows, 3)


def config_table(changes: Sequence[SettingChange]) -> list[Block]:
    rows = [[c.key, setting(c.before), setting(c.after)] for c in changes]
    return titled_table("Config diff", ["setting", "before", "after"], rows, 3)


def notes(view: View) -> list[Block]:
    # A comment does not repeat what its headline and its overview say.
    said = job_headline(view.job) * view.public
    own = (n for n in view.verdict.notes if not (view.public and n.code == CAUSE_UNTESTED))
    remarks = [*(note.text for note in own if note.text not in said), *view.report.observations]
    return [Heading("Notes", 3), Bullets(list(dict.fromkeys(remarks)))] if remarks else []


def item_groups(view: View) -> list[Block]:
    """Show recall and exposure for each group of items."""
    by_field: dict[str | None, list[dict[str, Any]]] = {}
    for row in view.report.system.details.get("item_groups", ()):
        by_field.setdefault(row["field"], []).append(row)
    return [block for field, rows in by_field.items() for block in _group_table(view, field, rows)]


def _group_table(view: View, field: str | None, every: list[dict[str, Any]]) -> list[Block]:
    shown = every
    if field is not None:
        shown = sorted(every, key=lambda row: (-row["queries"], -(row["exposure"] or 0)))
        shown = shown[:_MOST_GROUPS]
    header = ["group", "items", "n", *_VALUES]
    columns = [[row[value] for row in shown] for value in _VALUES]
    for name, reference in view.report.references.items():
        rows = reference.details.get("item_groups", ())
        theirs = {row["group"]: row for row in rows if row["field"] == field}
        header += [f"{value} of {name}" for value in _VALUES]
        columns += [[theirs.get(row["group"], {}).get(v) for row in shown] for v in _VALUES]
    title = "Cold, tail and head items" if field is None else f"Items by {field}"
    if len(shown) < len(every):
        title += f" (the {len(shown):,} of {len(every):,} groups with the most queries)"
    repeats = view.report.system.repeats
    first = f" These are the values of the first of {repeats.count} runs." if repeats else ""
    return titled_table(
        title,
        header,
        [
            [row["group"], f"{row['items']:,}", f"{row['queries']:,}", *cells]
            for row, *cells in zip(shown, *map(numbers, columns), strict=True)
        ],
        most=_SHOWN_GROUPS,
        extra=range(3 + len(_VALUES), len(header)),
        caption=_POPULARITY * (field is None) + _HOW_TO_READ + first,
        plot=Plot("bar", 1, [None if share is None else Mark(share) for share in columns[1]]),
    )


def review(view: View) -> list[Block]:
    """Show what people said of a job's results. A review is stored apart from the report."""
    status, report = view.job.review, view.report
    blocks: list[Block] = [Heading("Review by people", 3)]
    if status is None or status.state not in ("accepted", "rejected", "compared"):
        blocks.append(Paragraph(unmeasured(list(report.human))))
    if status is not None:
        # It may name a file, and its tables name people and queries.
        text = f"The review's state: {status.state}." if view.hides else status.description
        blocks.append(Paragraph(text, _TONES.get(status.state, "plain")))
    if status is not None and status.tally and not view.public:
        for table in [*status.tally["tables"], *status.tally.get("letters", ())]:
            title, *parts = (table[key] for key in ("title", "header", "rows", "text_columns"))
            blocks += [Heading(title, 4), *titled_table(title, *parts)[1:]] if table["rows"] else []
        blocks.append(Bullets(status.tally["notes"]))
    elif report.is_sound and (status is None or status.state in _UNANSWERED):
        questions = () if view.hides else report.case.review_questions
        blocks += [Bullets(questions)] if questions else []
        blocks += [
            Paragraph("To judge the responses blind:"),
            Command(f"python -m recoeval review {shlex.quote(str(view.job.folder))}"),
        ]
    return blocks if status else [Detail(blocks)]


def unmeasured(names: list[str]) -> str:
    return f"{', '.join(names).replace('_', ' ').capitalize()}: unmeasured."
