"""The top of a sweep's page. It answers the same questions as a job's."""

import shlex
from collections.abc import Sequence

from recoeval.records.outcome import Outcome, Summary
from recoeval.render.blocks import Block, Command, Paragraph, counted, listed, number
from recoeval.render.glance import (
    COMPARED,
    HAPPENED,
    NEXT,
    TO_WHOM,
    WHY,
    Answer,
    explained,
    job_glance,
    said,
)
from recoeval.render.leaderboards import short_names
from recoeval.render.measure_columns import about_judges
from recoeval.render.sentences import job_headline, problems
from recoeval.render.standings import Contest, contests
from recoeval.render.sweep_sections import about_all_answers, notable_jobs

_NAMED = 3


def sweep_glance(summary: Summary) -> list[Answer]:
    names, every = short_names([job.name for job in summary.jobs]), contests(summary)
    decided = [contest for contest in every if contest.losers]
    failing = [job for job in notable_jobs(summary) if problems(job)]
    failing += [job for job in summary.jobs if job.exit_code and job not in failing]
    happened = [
        *said(*(note.text for note in summary.reasons)),
        *(Paragraph(f"{names[job.name]}: {job_headline(job)}") for job in failing[:1]),
        *said(*map(_first_and_last, decided[:_NAMED])),
        *said(*about_all_answers(summary)[:_NAMED]),
    ]
    happened = happened or said("No job failed, and none ranks above another.")
    answers = [
        Answer(COMPARED, said(*_compared(summary), *about_judges(summary.reports))),
        Answer(HAPPENED, [*happened, *(explained(c.measure) for c in (decided or every)[:1])]),
    ]
    if failing:
        return [*answers, *_about_failing(failing, names)]
    return [
        *answers,
        Answer(TO_WHOM, said(*_who_lost(summary, decided))),
        Answer(WHY, said(*_what_differs(decided[0])) if decided else []),
        Answer(NEXT, _next(summary, every)),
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


def _first_and_last(contest: Contest) -> str:
    first, last = (
        f"{n} has {number(contest.values[n])}" for n in (contest.leader, contest.losers[-1])
    )
    ends = f"{first} and {last}" if len(contest.values) == 2 else f"{first}, and the last, {last}"
    return f"In {contest.label} on {contest.case}, {ends}."


def _about_failing(failing: Sequence[Outcome], names: dict[str, str]) -> list[Answer]:
    """The most urgent job speaks for them."""
    own = dict(job_glance(failing[0]))
    commands = (at for at, block in enumerate(own[NEXT]) if isinstance(block, Command))
    first_command = next(commands, len(own[NEXT]))
    who = listed([names[job.name] for job in failing], _NAMED)
    lead = f"{counted(len(failing), 'job needs', 'jobs need')} a look: {who}."
    lead += " What follows is about the first." * (len(failing) > 1)
    return [
        Answer(TO_WHOM, [*said(lead), *own.get(TO_WHOM, ())]),
        Answer(WHY, own[WHY]),
        Answer(NEXT, own[NEXT][: first_command + 1]),
    ]


def _who_lost(summary: Summary, decided: Sequence[Contest]) -> list[str]:
    rows = {row.job: row for board in summary.leaderboards for row in board.rows}
    found = []
    for contest in decided[:_NAMED]:
        name = contest.losers[0]
        row = rows[contest.jobs[name][0].name]
        if row.wins is None or rows[contest.jobs[contest.leader][0].name].difference is not None:
            continue
        total = row.wins + (row.ties or 0) + (row.losses or 0)
        where = contest.case + " under the first seed" * (contest.seeds > 1)
        queries = f"{row.losses:,} of {total:,} queries, and better on {row.wins:,}"
        found.append(
            f"On {where}, {name} is worse than {contest.leader} on "
            f"{queries if total > 1 else 'the one query'}."
        )
    return found


def _what_differs(contest: Contest) -> list[str]:
    first, last = (contest.jobs[name][0] for name in (contest.leader, contest.losers[-1]))
    assert first.report is not None and last.report is not None
    ours, theirs = first.label.varied, last.label.varied
    keys = [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]
    keys = [key for key in keys if not key.startswith(("drift", "output."))]
    if not keys:
        return []
    found = [f"{contest.leader} and {contest.losers[-1]} differ in {listed(keys, 4)}."]
    found += ["Which of these matters was not tested."] * (len(keys) > 1)
    if own := [text for text in last.report.observations if text not in first.report.observations]:
        found.append(f"A note on {contest.losers[-1]} in {contest.case}: {own[0]}")
    return found


def _next(summary: Summary, every: Sequence[Contest]) -> list[Block]:
    if summary.reasons:
        return said("Put right what failed above, and run the sweep again.")
    if len(every) != 1 or not every[0].losers:
        return said("Open a job below to see its measures and its queries.")
    contest = every[0]
    if contest.close:
        return said(
            "Do not choose by this ranking alone. Add queries, or choose among the close "
            "systems by cost or speed. Open a job below to see its queries."
        )
    folder = shlex.quote(str(contest.jobs[contest.leader][0].folder))
    return [
        Paragraph(f"Confirm {contest.leader} on other queries. To make it the baseline:"),
        Command(f"python -m recoeval accept {folder}"),
    ]
