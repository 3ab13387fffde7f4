"""A sweep's page: what failed or changed, every job, and how the jobs rank."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.verdict import MET
from recoeval.report.blocks import (
    Block,
    Bullets,
    Command,
    Heading,
    Paragraph,
    counted,
    listed,
    number,
    titled_table,
    values_of,
)
from recoeval.report.faults import about_answers
from recoeval.report.job import config_table, job_blocks
from recoeval.report.leaderboards import (
    BOARDS_IN_FULL,
    SIDE_BY_SIDE,
    CaseStanding,
    MeasureColumn,
    about_judges,
    case_standings,
    leaderboard_blocks,
    measure_columns,
    over_seeds,
    short_names,
)
from recoeval.report.overview import (
    COMPARED,
    HAPPENED,
    NEXT,
    TO_WHOM,
    WHY,
    OverviewEntry,
    explained,
    job_overview,
    said,
)
from recoeval.report.sentences import job_headline, problems, state

_DETAILED_JOBS = 8
_COLUMNS_IN_TEXT = 3
_LONG_NAME = 30
_COLUMNS_WITH_ROOM = 8

_NAMED = 3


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
        *map(Paragraph, _about_all_answers(summary)[:_DETAILED_JOBS]),
        *leaderboard_blocks(summary),
        *jobs_table(summary),
        *skipped(summary, public),
        *over_seeds(summary),
        *sweep_notes(summary),
    ]


def _about_all_answers(summary: Summary) -> list[str]:
    names = short_names([job.name for job in summary.jobs])
    texts = ((job, about_answers(job.results)) for job in summary.jobs if job.results)
    return [f"With {names[job.name]}, {text}" for job, text in texts if text]


def notable_jobs(summary: Summary) -> list[Outcome]:
    """List the jobs that failed, then those that regressed, then moved or reviewed ones."""

    def moved(job: Outcome) -> bool:
        return bool(job.verdict and job.verdict.status in ("ok", "improved"))

    ran = [job for job in summary.jobs if not job.is_skipped]
    return sorted((job for job in ran if problems(job) or moved(job) or job.review), key=_urgency)


def _urgency(job: Outcome) -> tuple[int, bool]:
    return -job.exit_code, state(job) != "regressed"


def informative_measures(jobs: Sequence[Outcome]) -> list[MeasureColumn]:
    """List the measure columns, with those on which all jobs agree last."""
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
    """Show every job, unless the headline and the side-by-side table already say it all."""
    sizes = [len(board.rows) for board in summary.leaderboards]
    is_alike = len(set(map(state, summary.jobs))) == 1
    if is_alike and sizes == [len(summary.jobs)] and sizes[0] <= SIDE_BY_SIDE:
        return []
    names = short_names([job.name for job in summary.jobs])
    # Among many leaderboards, the few jobs that lose would be hard to find.
    boards = summary.leaderboards if len(sizes) > BOARDS_IN_FULL else ()
    losers = {row.job for board in boards for row in board.rows if row.rank > 1}
    jobs = sorted(summary.jobs, key=lambda job: (*_urgency(job), job.name not in losers))
    shown = informative_measures(jobs)[: _COLUMNS_WITH_ROOM if roomy else _COLUMNS_IN_TEXT]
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
    """Show each note once, with the jobs that it is about."""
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


def sweep_overview(summary: Summary) -> list[OverviewEntry]:
    """Build the top of a sweep's page, which answers the same questions as a job's."""
    names, every = short_names([job.name for job in summary.jobs]), case_standings(summary)
    decided = [standing for standing in every if standing.losers]
    failing = [job for job in notable_jobs(summary) if problems(job)]
    failing += [job for job in summary.jobs if job.exit_code and job not in failing]
    happened = [
        *said(*(note.text for note in summary.reasons)),
        *(Paragraph(f"{names[job.name]}: {job_headline(job)}") for job in failing[:1]),
        *said(*map(_first_and_last, decided[:_NAMED])),
        *said(*_about_all_answers(summary)[:_NAMED]),
    ]
    happened = happened or said("No job failed, and none ranks above another.")
    answers = [
        OverviewEntry(COMPARED, said(*_compared(summary), *about_judges(summary.reports))),
        OverviewEntry(
            HAPPENED, [*happened, *(explained(c.measure) for c in (decided or every)[:1])]
        ),
    ]
    if failing:
        return [*answers, *_about_failing(failing, names)]
    return [
        *answers,
        OverviewEntry(TO_WHOM, said(*_who_lost(summary, decided))),
        OverviewEntry(WHY, said(*_what_differs(decided[0])) if decided else []),
        OverviewEntry(NEXT, _next(summary, every)),
    ]


def _compared(summary: Summary) -> list[str]:
    cases = list(dict.fromkeys(report.case.name for report in summary.reports))
    keys = list(dict.fromkeys(key for job in summary.jobs for key in job.label.varied))
    keys = [key for key in keys if not key.startswith(("drift", "output."))]
    text = f"The sweep has {counted(len(summary.jobs), 'job')}"
    if cases:
        text += f" on {listed(cases) if len(cases) <= _NAMED else counted(len(cases), 'case')}"
    text += f". They differ in {listed(keys, 4)}." if keys else "."
    ranked = "Jobs on the same data are ranked against each other."
    compared = sum(bool(job.verdict and job.verdict.comparison) for job in summary.jobs)
    verb = "was" if compared < 2 else "were"
    return [
        text,
        ranked if summary.leaderboards else "No two of them could be ranked against each other.",
        f"{compared or 'None'} {verb} compared with a baseline.",
    ]


def _first_and_last(standing: CaseStanding) -> str:
    first, last = (
        f"{n} has {number(standing.values[n])}" for n in (standing.leader, standing.losers[-1])
    )
    ends = f"{first} and {last}" if len(standing.values) == 2 else f"{first}, and the last, {last}"
    return f"In {standing.label} on {standing.case}, {ends}."


def _about_failing(failing: Sequence[Outcome], names: dict[str, str]) -> list[OverviewEntry]:
    """Name the failing jobs, and take the answers from the overview of the most urgent one."""
    own = dict(job_overview(failing[0]))
    commands = (at for at, block in enumerate(own[NEXT]) if isinstance(block, Command))
    first_command = next(commands, len(own[NEXT]))
    who = listed([names[job.name] for job in failing], _NAMED)
    lead = f"{counted(len(failing), 'job needs', 'jobs need')} a look: {who}."
    lead += " What follows is about the first." * (len(failing) > 1)
    return [
        OverviewEntry(TO_WHOM, [*said(lead), *own.get(TO_WHOM, ())]),
        OverviewEntry(WHY, own[WHY]),
        OverviewEntry(NEXT, own[NEXT][: first_command + 1]),
    ]


def _who_lost(summary: Summary, decided: Sequence[CaseStanding]) -> list[str]:
    rows = {row.job: row for board in summary.leaderboards for row in board.rows}
    found = []
    for standing in decided[:_NAMED]:
        name = standing.losers[0]
        row = rows[standing.jobs[name][0].name]
        if row.wins is None or rows[standing.jobs[standing.leader][0].name].difference is not None:
            continue
        total = row.wins + (row.ties or 0) + (row.losses or 0)
        where = standing.case + " under the first seed" * (standing.seeds > 1)
        queries = f"{row.losses:,} of {total:,} queries, and better on {row.wins:,}"
        found.append(
            f"On {where}, {name} is worse than {standing.leader} on "
            f"{queries if total > 1 else 'the one query'}."
        )
    return found


def _what_differs(standing: CaseStanding) -> list[str]:
    first, last = (standing.jobs[name][0] for name in (standing.leader, standing.losers[-1]))
    assert first.report is not None and last.report is not None
    ours, theirs = first.label.varied, last.label.varied
    keys = [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]
    keys = [key for key in keys if not key.startswith(("drift", "output."))]
    if not keys:
        return []
    found = [f"{standing.leader} and {standing.losers[-1]} differ in {listed(keys, 4)}."]
    found += ["Which of these matters was not tested."] * (len(keys) > 1)
    if own := [text for text in last.report.observations if text not in first.report.observations]:
        found.append(f"A note on {standing.losers[-1]} in {standing.case}: {own[0]}")
    return found


def _next(summary: Summary, every: Sequence[CaseStanding]) -> list[Block]:
    if summary.reasons:
        return said("Put right what failed above, and run the sweep again.")
    if len(every) != 1 or not every[0].losers:
        return said("Open a job below to see its measures and its queries.")
    standing = every[0]
    if standing.close:
        return said(
            "Do not choose by this ranking alone. Add queries, or choose among the close "
            "systems by cost or speed. Open a job below to see its queries."
        )
    folder = shlex.quote(str(standing.jobs[standing.leader][0].folder))
    return [
        Paragraph(f"Confirm {standing.leader} on other queries. To make it the baseline:"),
        Command(f"python -m recoeval accept {folder}"),
    ]
