"""A sweep's blocks: what failed or changed, every job, and how the jobs rank."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from recoeval.model.records.outcome import Outcome, Summary
from recoeval.model.records.verdict import MET
from recoeval.report.blocks import (
    NEXT,
    Block,
    Bullets,
    Command,
    Detail,
    Figure,
    Figures,
    Fold,
    Heading,
    Overview,
    Paragraph,
    counted,
    listed,
    number,
    setting,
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
    headline_jobs,
    leaderboard,
    leaderboard_blocks,
    measure_columns,
    over_seeds,
    short_names,
)
from recoeval.report.overview import (
    COMPARED,
    HAPPENED,
    TO_WHOM,
    WHY,
    about_the_options,
    explained,
    job_overview,
    said,
)
from recoeval.report.sentences import job_headline, problems, state
from recoeval.report.web.queries import MOST_QUERIES

_JOBS_IN_TEXT = 8
_DETAILED_JOBS = 12
_KEPT_FOR_THE_HEADLINE = 2
_FOLDED_BOARDS = 24
_COLUMNS_IN_TEXT = 3
_LONG_NAME = 30
_MOST_MEASURES = 8
_MOST_KEYS = 6
_MOST_DOTS = 4000
_NAMED = 3
_NAMED_OPTIONS = 12
_UNSET = "(default)"


def sweep_blocks(summary: Summary, *, public: bool) -> list[Block]:
    """Build a sweep's overview and its sections. Text views detail only the most urgent jobs."""
    names, notable = short_names([job.name for job in summary.jobs]), notable_jobs(summary)
    detailed = notable[:_JOBS_IN_TEXT] if public else detailed_jobs(summary)
    failing = [job for job in detailed if problems(job)]
    first: list[Block] = []
    others: list[Block] = []
    explained = set()
    for job in detailed:
        peer, most = _peer(summary, job, names), MOST_QUERIES // len(detailed)
        own = job_blocks(
            job, public=public, brief=True, with_lists=not public, peer=peer, most=most
        )
        # The jobs of a parameter sweep share a baseline, and one of them shows how they differ.
        kind = job.verdict and job.verdict.baseline.name, state(job)
        if job.verdict and kind in explained and kind[1] in (*MET, "regressed") and not job.review:
            own = [Detail(own, config_table(job.verdict.config_diff)[1:])]
        explained.add(kind)
        own, is_urgent = [Paragraph(job_headline(job)), *own], job in notable[:_JOBS_IN_TEXT]
        fold = Fold(names[job.name], own, state(job), failing == [job], is_urgent)
        (first if job in notable else others).append(fold)
    unremarkable = sum(not job.is_skipped for job in summary.jobs) - len(notable)
    title = "The other jobs in detail" if first else "Jobs in detail"
    count = counted(len(notable), "job")
    return [
        _overview(summary, public),
        *_folds("Jobs that need a look", first, len(notable), f" (the most urgent of {count})"),
        *leaderboard_blocks(summary),
        Detail([] if public else [*_folded_boards(summary), *_curves(summary)]),
        *jobs_table(summary),
        *skipped(summary, public),
        *over_seeds(summary),
        Detail(_folds(title, others, unremarkable)),
        *sweep_notes(summary),
    ]


def detailed_jobs(summary: Summary) -> list[Outcome]:
    """Pick the jobs to show in full: failed or moved ones, those in the headline, the best."""
    ranks = {row.job: row.rank for board in summary.leaderboards for row in board.rows}
    ran = [job for job in summary.jobs if not job.is_skipped]
    ran.sort(key=lambda job: ranks.get(job.name, 1))
    notable = notable_jobs(summary)
    first = notable[: _DETAILED_JOBS - _KEPT_FOR_THE_HEADLINE]
    return list(dict.fromkeys([*first, *headline_jobs(summary), *notable, *ran]))[:_DETAILED_JOBS]


def _folds(title: str, folds: list[Block], total: int, remark: str = "") -> list[Block]:
    text = f"{len(folds):,} of {total:,} are shown; the run's folder has the files of all."
    heading = Heading(title, remark=remark * (total > _JOBS_IN_TEXT))
    left_out = Detail([Paragraph(text, "quiet")] * (len(folds) < total))
    return [heading, left_out, *folds] if folds else []


def _peer(summary: Summary, job: Outcome, names: dict[str, str]) -> tuple[str, Outcome] | None:
    """Pick the job to show beside this one: its leaderboard's first, or else the second."""
    for board in summary.leaderboards:
        ranked = [row.job for row in board.rows]
        if job.name in ranked:
            name = ranked[ranked[0] == job.name]
            return names[name], next(other for other in summary.jobs if other.name == name)
    return None


def _folded_boards(summary: Summary) -> list[Block]:
    boards, jobs = summary.leaderboards, {job.name: job for job in summary.jobs}
    folds: list[Block] = [
        Fold(f"{b.case}, seed {b.seed}: {counted(len(b.rows), 'system')}", leaderboard(b, jobs))
        for b in sorted(boards, key=lambda board: board.is_all_tied)[:_FOLDED_BOARDS]
        if len(boards) > BOARDS_IN_FULL
    ]
    return _folds("Leaderboards", folds, len(boards))


def _curves(summary: Summary) -> list[Block]:
    """Plot the measures against each swept key, with a dot for each job."""
    jobs = {job: _swept(job) for job in summary.jobs if job.report and job.report.is_sound}
    spelt = {job: {key: setting(value) for key, value in own.items()} for job, own in jobs.items()}
    names = sorted(dict.fromkeys(key for own in jobs.values() for key in own), key="seed".__eq__)
    keys = [key for key in names if len({own.get(key) for own in spelt.values()}) > 1]
    if not keys or not (columns := informative_measures(list(jobs))):
        return []
    figures, shown = [], keys[:_MOST_KEYS]
    for column in columns[: min(_MOST_MEASURES, _MOST_DOTS // (len(jobs) * len(shown))) or 1]:
        for key in shown:
            points = []
            for job, own in spelt.items():
                if (value := column.mean_in(job.report)) is not None:
                    rest = " ".join(f"{k}={own[k]}" for k in keys if k != key and k in own)
                    x = (own if key == "seed" else jobs[job]).get(key, _UNSET)
                    title = f"{key}={own.get(key, _UNSET)} {rest}: {number(value)}"
                    points.append((x, value, rest or _UNSET * (len(keys) > 1), title))
            series = list(dict.fromkeys(point[2] for point in points))
            figures.append(Figure(f"{column.label} by {key}", points, series, True, column.label))
    text = "A dot is one job. A line joins jobs that differ in nothing else. "
    text += "Dots that would cover each other stand side by side."
    if left_out := len(summary.jobs) - len(jobs):
        text += f" Left out: {counted(left_out, 'job')} that failed or measured nothing."
    text += f" Not plotted: {listed(keys[_MOST_KEYS:])}." * (keys != shown)
    return [Heading("Swept values"), Paragraph(text, "quiet"), Figures(figures)]


def _swept(job: Outcome) -> dict[str, Any]:
    """Return a job's swept values and overrides, without those of the gate and the output."""
    pairs = (override.lstrip("+").partition("=") for override in job.label.overrides)
    own = {key: value for key, _, value in pairs} | dict(job.label.varied)
    return {key: value for key, value in own.items() if not key.startswith(("drift", "output."))}


def _about_all_answers(summary: Summary) -> list[str]:
    names = short_names([job.name for job in summary.jobs])
    texts = ((job, about_answers(job.results)) for job in summary.jobs if job.results)
    return [f"{names[job.name]}: {text}" for job, text in texts if text]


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


def jobs_table(summary: Summary) -> list[Block]:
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
    shown = informative_measures(jobs)[:_MOST_MEASURES]
    in_text = 2 + _COLUMNS_IN_TEXT - (max(map(len, names.values())) > _LONG_NAME)
    columns = [values_of(own.name, [own.mean_in(job.report) for job in jobs]) for own in shown]
    rows = [[names[job.name], state(job), *row] for job, *row in zip(jobs, *columns, strict=True)]
    header = ["job", "result", *(column.label for column in shown)]
    return titled_table("Jobs", header, rows, 2, extra=range(in_text, len(header)))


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


def _overview(summary: Summary, public: bool) -> Overview:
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
    systems = about_the_options(summary.jobs, "retriever", "strategy", "provider")
    compared = said(*_compared(summary), *about_judges(summary.reports))
    answers: dict[str, Sequence[Block]] = {
        COMPARED: [*compared, *[Bullets(systems, _NAMED_OPTIONS)] * bool(systems)],
        HAPPENED: [*happened, *(explained(c.measure) for c in (decided or every)[:1])],
        TO_WHOM: said(*_who_lost(summary, decided)),
        WHY: said(*_what_differs(decided[0])) if decided else [],
        NEXT: _next(summary, every),
    }
    answers |= _about_failing(failing, names, public) if failing else {}
    cases = [text.replace(" (case)", "", 1) for text in about_the_options(summary.jobs, "case")]
    return Overview(answers | {"Cases": [Bullets(cases, _NAMED_OPTIONS)] if cases else []})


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


def _about_failing(
    failing: Sequence[Outcome], names: dict[str, str], public: bool
) -> dict[str, Sequence[Block]]:
    """Name the failing jobs, and take the answers from the overview of the most urgent one."""
    own = job_overview(failing[0], public).answers
    commands = (at for at, block in enumerate(own[NEXT]) if isinstance(block, Command))
    first_command = next(commands, len(own[NEXT]))
    who = listed([names[job.name] for job in failing], _NAMED)
    lead = f"{counted(len(failing), 'job needs', 'jobs need')} a look: {who}."
    lead += " What follows is about the first." * (len(failing) > 1)
    whom = [*said(lead), *own.get(TO_WHOM, ())]
    return {TO_WHOM: whom, WHY: own[WHY], NEXT: own[NEXT][: first_command + 1]}


def _who_lost(summary: Summary, decided: Sequence[CaseStanding]) -> list[str]:
    rows = {row.job: row for board in summary.leaderboards for row in board.rows}
    found = []
    for standing in decided[:_NAMED]:
        name = standing.losers[-1]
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
        return said("Put right what failed, and run the sweep again.")
    if len(every) != 1 or not every[0].losers:
        return said("Open a job in summary.html to see its measures and its queries.")
    standing = every[0]
    if standing.close:
        return said(
            "Do not choose by this ranking alone. Add queries, or choose among the close "
            "systems by cost or speed. Open a job in summary.html to see its queries."
        )
    folder = shlex.quote(str(standing.jobs[standing.leader][0].folder))
    return [
        Paragraph(f"Confirm {standing.leader} on other queries. To make it the baseline:"),
        Command(f"python -m recoeval accept {folder}"),
    ]
