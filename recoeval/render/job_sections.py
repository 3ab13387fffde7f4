"""One job's page, in the order of a report or of a comment on a change."""

from collections.abc import Sequence

from recoeval.drift.verdict import accept_command
from recoeval.records.outcome import Outcome
from recoeval.records.verdict import MEAN_REGRESSED, SettingChange
from recoeval.render.blame import blame_blocks
from recoeval.render.blocks import (
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    counted,
    listed,
    numbers,
    setting,
    titled_table,
)
from recoeval.render.fault_sections import (
    answers,
    audit,
    checks,
    losses,
    only_response,
    violations,
    worst_queries,
)
from recoeval.render.group_sections import item_groups
from recoeval.render.measure_sections import (
    against_baseline,
    against_references,
    folds,
    measures,
    not_gated,
    slices,
    spreads,
)
from recoeval.render.review_section import review
from recoeval.render.sentences import is_acceptable, problems
from recoeval.render.view import Section, View

_SHOWN_REGRESSIONS = 3
_LISTED_QUERIES = 20


def job_blocks(
    job: Outcome, *, public: bool, brief: bool = False, diff_first: bool = True
) -> list[Block]:
    """`brief` leaves out what a sweep's own tables already show."""
    blocks = problem_list(job, public)
    if job.results is None or job.verdict is None:
        return blocks
    view = View(job, job.results, job.verdict, public)
    closing = [worst_queries, only_response, review, audit, notes, how_to_accept]
    sections = [*findings(view, diff_first), *closing]
    if brief:
        left_out = [against_references, answers, spreads, losses, only_response, audit, notes]
        left_out += [item_groups, measures if view.comparison else slices]
        sections = [section for section in sections if section not in left_out]
    return blocks + [block for section in sections for block in section(view)]


def findings(view: View, diff_first: bool = False) -> Sequence[Section]:
    """The comparison that decided the verdict comes first, and the references after its cause."""
    beside: list[Section] = [measures, against_references]
    first, last = ([against_baseline], beside) if view.comparison else (beside, [])
    values: list[Section] = [*first, folds, slices]
    values = [config_diff, *values] if diff_first else [*values, config_diff]
    return [
        causes,
        *values,
        other_queries,
        limits,
        checks,
        violations,
        answers,
        losses,
        item_groups,
        not_gated,
        *last,
        spreads,
    ]


def problem_list(job: Outcome, public: bool) -> list[Block]:
    found = problems(job, public=public)
    # The tables repeat each of these.
    regressions = job.verdict.texts(MEAN_REGRESSED) if job.verdict else []
    if len(hidden := regressions[_SHOWN_REGRESSIONS:]) > 1:
        found = [text for text in found if text not in hidden]
        found.append(f"The tables show {counted(len(hidden), 'more regression')}.")
    return [Bullets(found)] if found else []


def causes(view: View) -> list[Block]:
    return blame_blocks(view.verdict.blame, view.show) if view.verdict.blame else []


def config_diff(view: View) -> list[Block]:
    files = [[path] for path in view.verdict.changed_files]
    return [
        *config_table(view.verdict.config_diff),
        *titled_table("Changed files", ["file"], files),
    ]


def other_queries(view: View) -> list[Block]:
    """Those that `drift.queries=shared` left out."""
    if (queries := view.verdict.queries) is None:
        return []
    lists = {"added": queries.added, "edited": queries.edited, "removed": queries.removed}
    rows = [
        [kind, f"{queries.counts[kind]:,}", listed([*map(view.show, ids)], _LISTED_QUERIES)]
        for kind, ids in lists.items()
        if ids
    ]
    return titled_table("Queries that were not compared", ["change", "count", "queries"], rows, 3)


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
    remarks = [*(note.text for note in view.verdict.notes), *view.report.observations]
    return [Heading("Notes", 3), Bullets(list(dict.fromkeys(remarks)))] if remarks else []


def how_to_accept(view: View) -> list[Block]:
    if not is_acceptable(view.job):
        return []
    return [
        Paragraph("If these results are what you intend, make them the baseline:"),
        Command(accept_command(view.verdict, view.job.folder)),
    ]
