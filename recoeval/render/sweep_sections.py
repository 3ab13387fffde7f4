"""A sweep's page: what failed or changed, every job, and how the jobs rank."""

from collections import defaultdict
from collections.abc import Sequence

from recoeval.records.outcome import Outcome, Summary
from recoeval.records.verdict import MET
from recoeval.render.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    counted,
    listed,
    titled_table,
)
from recoeval.render.job_sections import config_table, job_blocks
from recoeval.render.leaderboards import (
    BOARDS_IN_FULL,
    SIDE_BY_SIDE,
    leaderboard_blocks,
    over_seeds,
    short_names,
)
from recoeval.render.measure_columns import MeasureColumn, about_judges, measure_columns
from recoeval.render.query_faults import about_answers
from recoeval.render.sentences import job_headline, problems, state
from recoeval.render.terms import values_of

_DETAILED_JOBS = 8
_COLUMNS_IN_TEXT = 3
_LONG_NAME = 30
_COLUMNS_WITH_ROOM = 8


def sweep_blocks(summary: Summary, *, public: bool) -> list[Block]:
    notable = notable_jobs(summary)
    blocks: list[Block] = []
    explained = set()
    for job in notable[:_DETAILED_JOBS]:
        blocks += [Heading(job.name), Paragraph(job_headline(job))]
        # The jobs of a parameter sweep share a baseline, and one of them shows how they differ.
        kind = job.verdict and job.verdict.baseline.name, state(job)
        if (
            job.verdict
            and kind in explained
            and state(job) in (*MET, "regressed")
            and not job.review
        ):
            blocks += config_table(job.verdict.config_diff)[1:]
        else:
            blocks += job_blocks(job, public=public, brief=True, diff_first=public)
        explained.add(kind)
    if len(notable) > _DETAILED_JOBS:
        more = counted(len(notable) - _DETAILED_JOBS, "more job")
        blocks.append(Paragraph(f"Left out: {more} to look at. Their folders have the details."))
    return [
        *blocks,
        *([Heading("The sweep")] if blocks else []),
        *map(Paragraph, about_all_answers(summary)[:_DETAILED_JOBS]),
        *leaderboard_blocks(summary),
        *jobs_table(summary),
        *skipped(summary, public),
        *over_seeds(summary),
        *sweep_notes(summary),
    ]


def about_all_answers(summary: Summary) -> list[str]:
    names = short_names([job.name for job in summary.jobs])
    texts = ((job, about_answers(job.results)) for job in summary.jobs if job.results)
    return [f"With {names[job.name]}, {text}" for job, text in texts if text]


def notable_jobs(summary: Summary) -> list[Outcome]:
    """Those that failed, then those that regressed, then those that moved or have a review."""

    def moved(job: Outcome) -> bool:
        return bool(job.verdict and job.verdict.status in ("ok", "improved"))

    ran = [job for job in summary.jobs if not job.is_skipped]
    return sorted((job for job in ran if problems(job) or moved(job) or job.review), key=_urgency)


def _urgency(job: Outcome) -> tuple[int, bool]:
    return -job.exit_code, state(job) != "regressed"


def telling_measures(jobs: Sequence[Outcome]) -> list[MeasureColumn]:
    """A measure on which all jobs agree says little, so it comes last."""
    reports = [job.report for job in jobs if job.report is not None]
    values: dict[str, set[float]] = defaultdict(set)
    ranking: set[str] = set()
    for report in reports:
        for name in report.measure_names:
            if (value := report.system.measures[name]) is not None:
                values[name].add(value)
                ranking.update([name] * report.definitions[name].ranks_systems)
    columns = [column for column in measure_columns(reports) if column.name in values]
    return sorted(columns, key=lambda c: (len(values[c.name]) == 1, c.name not in ranking))


def jobs_table(summary: Summary, roomy: bool = False) -> list[Block]:
    """Nothing where the headline and the table of systems side by side say it all."""
    sizes = [len(board.rows) for board in summary.leaderboards]
    is_alike = len(set(map(state, summary.jobs))) == 1
    if is_alike and sizes == [len(summary.jobs)] and sizes[0] <= SIDE_BY_SIDE:
        return []
    names = short_names([job.name for job in summary.jobs])
    # Among many leaderboards, the few jobs that lose would be hard to find.
    boards = summary.leaderboards if len(sizes) > BOARDS_IN_FULL else ()
    losers = {row.job for board in boards for row in board.rows if row.rank > 1}
    jobs = sorted(summary.jobs, key=lambda job: (*_urgency(job), job.name not in losers))
    shown = telling_measures(jobs)[: _COLUMNS_WITH_ROOM if roomy else _COLUMNS_IN_TEXT]
    if not roomy and max(map(len, names.values())) > _LONG_NAME:
        shown = shown[: _COLUMNS_IN_TEXT - 1]
    columns = [values_of(own.name, [own.mean_in(job.report) for job in jobs]) for own in shown]
    rows = [[names[job.name], state(job), *row] for job, *row in zip(jobs, *columns, strict=True)]
    return titled_table("Jobs", ["job", "result", *(column.label for column in shown)], rows, 2)


def skipped(summary: Summary, public: bool) -> list[Block]:
    names = short_names([job.name for job in summary.jobs])
    rows = [[names[j.name], *problems(j, public=public)] for j in summary.jobs if j.is_skipped]
    return titled_table("Skipped", ["job", "reason"], rows, 2)


def sweep_notes(summary: Summary) -> list[Block]:
    """Each remark once, with the jobs that it is about."""
    names = short_names([job.name for job in summary.jobs])
    about: dict[str, list[str]] = defaultdict(list)
    for job in summary.jobs:
        if job.results is not None and job.verdict is not None:
            for text in (
                *job.results.report.observations,
                *(note.text for note in job.verdict.notes),
            ):
                about[text].append(names[job.name])
    notes = [
        text if len(jobs) == len(names) else f"{listed(jobs)}: {text}"
        for text, jobs in list(about.items())[:25]
    ]
    if len(about) > len(notes):
        notes.append(f"The jobs' reports have {counted(len(about) - len(notes), 'more note')}.")
    notes = [*about_judges(summary.reports), *notes]
    if summary.duplicates:
        notes.append(f"{counted(summary.duplicates, 'duplicate job')} ran only once.")
    return [Heading("Notes", 3), Bullets(notes)] if notes else []
