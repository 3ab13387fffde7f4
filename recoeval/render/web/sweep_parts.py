"""A sweep's sections. The jobs that most need a look get all that a single job would."""

from recoeval.records.outcome import Outcome, Summary
from recoeval.render.blocks import counted
from recoeval.render.glance import job_glance
from recoeval.render.leaderboards import (
    BOARDS_IN_FULL,
    leaderboard,
    leaderboard_blocks,
    over_seeds,
    short_names,
)
from recoeval.render.sentences import job_headline, problems, state
from recoeval.render.standings import telling_jobs
from recoeval.render.sweep_sections import jobs_table, notable_jobs, skipped, sweep_notes
from recoeval.render.web.curves import curves_part
from recoeval.render.web.drawing import Part, badge, fold, parts_of, subsections
from recoeval.render.web.header import answer_list
from recoeval.render.web.job_parts import job_parts, reasons, view_of
from recoeval.render.web.markup import Markup, breakable, tag
from recoeval.render.web.queries import MOST_QUERIES

_DETAILED_JOBS = 12
_KEPT_FOR_THE_HEADLINE = 2
_FOLDED_BOARDS = 24


def detailed_jobs(summary: Summary) -> list[Outcome]:
    """Those that failed or moved, those that the headline names, and then the best."""
    ranks = {row.job: row.rank for board in summary.leaderboards for row in board.rows}
    ran = [job for job in summary.jobs if not job.is_skipped]
    ran.sort(key=lambda job: ranks.get(job.name, 1))
    notable = notable_jobs(summary)
    first = notable[: _DETAILED_JOBS - _KEPT_FOR_THE_HEADLINE]
    return list(dict.fromkeys([*first, *telling_jobs(summary), *notable, *ran]))[:_DETAILED_JOBS]


def sweep_parts(summary: Summary) -> list[Part]:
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
        *curves_part(summary),
        *parts_of([*jobs_table(summary, roomy=True), *skipped(summary, public=False)]),
        *parts_of(over_seeds(summary, roomy=True)),
        *_folds("The other jobs in detail" if first else "Jobs in detail", others, unremarkable),
        *parts_of(sweep_notes(summary)),
    ]


def _folds(title: str, folds: list[Markup], total: int) -> list[Part]:
    remark = f"{len(folds):,} of {total:,} are shown; the run's folder has the files of all."
    body = tag("p", remark, class_="quiet") if len(folds) < total else None, folds
    return [Part(title, body)] if folds else []


def _peer(summary: Summary, job: Outcome, names: dict[str, str]) -> tuple[str, Outcome] | None:
    """The first of its leaderboard, or the second where it is the first itself."""
    for board in summary.leaderboards:
        ranked = [row.job for row in board.rows]
        if job.name in ranked:
            name = ranked[ranked[0] == job.name]
            return names[name], next(other for other in summary.jobs if other.name == name)
    return None


def _job_fold(
    job: Outcome, name: str, peer: tuple[str, Outcome] | None, most: int, is_open: bool
) -> Markup:
    view = view_of(job)
    body = (
        tag("p", tag("strong", job_headline(job))),
        answer_list(job_glance(job)),
        reasons(job),
        view and subsections(job_parts(view, peer, most)),
    )
    return fold([tag("span", breakable(name)), " ", badge(state(job))], body, is_open)


def _folded_boards(summary: Summary) -> list[Part]:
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
