"""One job's page, in the order of a report or of a comment on a change."""

from collections.abc import Sequence

from recoeval.drift.verdict import accept_command
from recoeval.evaluation.report import SOUND
from recoeval.evaluation.results import Json
from recoeval.render.blocks import (
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    counted,
    setting,
    titled_table,
)
from recoeval.render.fault_sections import (
    audit,
    checks,
    losses,
    only_response,
    violations,
    worst_queries,
)
from recoeval.render.measure_sections import (
    against_baseline,
    against_references,
    measures,
    not_gated,
    slices,
    spreads,
)
from recoeval.render.review_section import review
from recoeval.render.sentences import problems
from recoeval.render.summary import JobOutcome
from recoeval.render.view import Section, View

_ACCEPTABLE = ("no-baseline", "regressed", "incomparable", "changed")
_SHOWN_REGRESSIONS = 3


def job_blocks(
    job: JobOutcome, *, public: bool, brief: bool = False, diff_first: bool = True
) -> list[Block]:
    """`brief` leaves out what a sweep's own tables already show."""
    blocks = problem_list(job, public)
    if job.results is None or job.verdict is None:
        return blocks
    view = View(job, job.results, job.verdict, public)
    closing = [worst_queries, only_response, review, audit, notes, how_to_accept]
    sections = [*findings(view, diff_first), *closing]
    if brief:
        left_out = [against_references, spreads, losses, only_response, audit, notes]
        left_out += [measures] if view.comparison else [slices]
        sections = [section for section in sections if section not in left_out]
    return blocks + [block for section in sections for block in section(view)]


def findings(view: View, diff_first: bool = False) -> Sequence[Section]:
    """The comparison that decided the verdict comes first, and the references after its cause."""
    beside: list[Section] = [measures, against_references]
    first, last = ([against_baseline], beside) if view.comparison else (beside, [])
    values: list[Section] = [*first, slices]
    values = [config_diff, *values] if diff_first else [*values, config_diff]
    return [*values, checks, violations, losses, not_gated, *last, spreads]


def problem_list(job: JobOutcome, public: bool) -> list[Block]:
    found = problems(job, public=public)
    if job.verdict and (comparison := job.verdict["comparison"]):
        # The reasons begin with one for each regression, which the tables repeat.
        entries = [*comparison["measures"].values(), *comparison["slices"]]
        regressions = sum(entry["status"] == "regressed" for entry in entries)
        if regressions > _SHOWN_REGRESSIONS + 1:
            hidden = set(job.verdict["reasons"][_SHOWN_REGRESSIONS:regressions])
            found = [text for text in found if text not in hidden]
            found.append(f"The tables show {counted(len(hidden), 'more regression')}.")
    return [Bullets(found)] if found else []


def config_diff(view: View) -> list[Block]:
    return config_table(view.verdict["config_diff"])


def config_table(changes: list[Json]) -> list[Block]:
    rows = [[c["key"], setting(c["before"]), setting(c["after"])] for c in changes]
    return titled_table("Config diff", ["setting", "before", "after"], rows, 3)


def notes(view: View) -> list[Block]:
    remarks = [*view.verdict["notes"], *view.report["observations"]]
    return [Heading("Notes", 3), Bullets(remarks)] if remarks else []


def how_to_accept(view: View) -> list[Block]:
    verdict = view.verdict
    is_open = verdict["status"] in _ACCEPTABLE and verdict["mode"] != "diff"
    if not is_open or view.report["status"] not in SOUND:
        return []
    return [
        Paragraph("If these results are what you intend, make them the baseline:"),
        Command(accept_command(verdict, view.job.folder)),
    ]
