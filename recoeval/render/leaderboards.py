"""How a sweep's jobs rank where they share inputs, and how they spread over seeds."""

import re

from recoeval.records.outcome import Outcome, Summary
from recoeval.records.report import SYSTEM
from recoeval.records.standings import Leaderboard
from recoeval.render.blocks import (
    Block,
    Heading,
    Mark,
    Paragraph,
    Plot,
    interval,
    listed,
    milliseconds,
    number,
    numbers,
    p_value,
    signed,
    titled_table,
)
from recoeval.render.measure_columns import label_among, measure_columns
from recoeval.render.terms import values_of

SIDE_BY_SIDE = 6
BOARDS_IN_FULL = 2
_ROWS_IN_TEXT = 15
_HOW_TO_READ = (
    "The gap is each system minus the first. The p values are corrected for the number of "
    "systems; the intervals are not."
)
# A slash or a plus parts a job's name, but not the value of a swept key.
_WORD = re.compile(r"[^ /=]*=[^ ]*|\+?[^ /+]+")
_KEY = re.compile(r"(?<![^ ])((?:\w+\.)*)(\w+=)")


def short_names(names: list[str]) -> dict[str, str]:
    """Without the parts that all of them share, and with keys cut to their last part."""
    words = [_WORD.findall(name) for name in names]
    shared = set.intersection(*map(set, words))
    kept = [[word for word in own if word not in shared] for own in words]
    short = ["".join(w if w[0] == "+" else f" {w}" for w in own).lstrip(" +") for own in kept]
    keys = {key for name in short for key in _KEY.findall(name)}
    if len({last for _, last in keys}) == len(keys):
        short = [_KEY.sub(r"\2", name) for name in short]
    short = [name or "(default)" for name in short]
    return dict(zip(names, short if len(set(short)) == len(names) > 1 else names, strict=True))


def leaderboard_blocks(summary: Summary, roomy: bool = False) -> list[Block]:
    """A few in full; of many, only who leads each."""
    jobs, boards = {job.name: job for job in summary.jobs}, summary.leaderboards
    if len(boards) > BOARDS_IN_FULL:
        return _leaders(summary, jobs)
    return [block for board in boards for block in leaderboard(board, jobs, roomy)]


def board_label(board: Leaderboard, jobs: dict[str, Outcome], roomy: bool = False) -> str:
    leader = jobs[board.rows[0].job].results
    assert leader is not None
    reports = [job.report for job in jobs.values() if job.report]
    return label_among(measure_columns(reports, roomy), leader.report, board.measure)


def leaderboard(board: Leaderboard, jobs: dict[str, Outcome], roomy: bool) -> list[Block]:
    entries, label = board.rows, board_label(board, jobs, roomy)
    names = short_names([entry.job for entry in entries])
    rows = [
        [
            *(str(entry.rank), names[entry.job], value, signed(entry.difference)),
            *[interval(entry.interval)] * roomy,
            "" if entry.wins is None else f"{entry.wins}/{entry.ties}/{entry.losses}",
            p_value(entry.p),
        ]
        for entry, value in zip(entries, numbers([e.value for e in entries]), strict=True)
    ]
    blocks = titled_table(
        f"Leaderboard: {board.case}, seed {board.seed}",
        ["#", "system", label, "gap", *["interval"] * roomy, "win/tie/loss", "p"],
        rows,
        2,
        most=_ROWS_IN_TEXT,
        caption=_HOW_TO_READ,
        plot=Plot("interval", 2, [Mark(e.difference or 0, e.interval) for e in entries]),
    )
    if board.is_all_tied and len(entries) <= SIDE_BY_SIDE:
        blocks = []
    blocks += [Paragraph(board.caveat)] if board.caveat else []
    if len(entries) <= SIDE_BY_SIDE:
        title = "Side by side" if blocks else f"Side by side: {board.case}, seed {board.seed}"
        blocks += _side_by_side(title, {short: jobs[name] for name, short in names.items()}, roomy)
    return blocks


def _side_by_side(title: str, jobs: dict[str, Outcome], roomy: bool) -> list[Block]:
    finished = [job.results for job in jobs.values() if job.results is not None]
    rows = [
        [column.label, *values_of(column.name, [column.mean_in(r.report) for r in finished])]
        for column in measure_columns([r.report for r in finished], roomy)
    ]
    latencies = [r.provenance.latency_p50_ms.get(SYSTEM) for r in finished]
    rows.append(["p50 latency, ms", *map(milliseconds, latencies)])
    return titled_table(title, ["measure", *jobs], rows)


def _leaders(summary: Summary, jobs: dict[str, Outcome]) -> list[Block]:
    has_seeds = len({board.seed for board in summary.leaderboards}) > 1
    decided = [board for board in summary.leaderboards if not board.is_all_tied]
    rows = []
    for board in decided:
        first, *_ = entries = board.rows
        tied = sum(entry.rank == 1 for entry in entries)
        names = short_names([entry.job for entry in entries])
        rows.append(
            [
                board.case + f" seed-{board.seed}" * has_seeds,
                board_label(board, jobs),
                names[first.job] if tied == 1 else f"{tied} of {len(entries)} tie",
                names[entries[tied].job],
                number(first.value),
                number(entries[tied].value),
                p_value(entries[tied].p),
            ]
        )
    header = ["case", "measure", "first", "next", "first's value", "next one's", "p"]
    caption = "The first system of each leaderboard, and the best one behind it."
    blocks = titled_table("Leaders", header, rows, 4, caption=caption) or [Heading("Leaders", 3)]
    blocks += [Paragraph(board.caveat) for board in decided if board.caveat][:BOARDS_IN_FULL]
    if undecided := [board for board in summary.leaderboards if board.is_all_tied]:
        share = f"{len(undecided)} of {len(summary.leaderboards)} leaderboards"
        measures = listed(list(dict.fromkeys(board_label(board, jobs) for board in undecided)))
        blocks.append(Paragraph(f"In {share}, all systems tie on {measures}."))
    return blocks


def over_seeds(summary: Summary, roomy: bool = False) -> list[Block]:
    """In text, only what the seed moved."""
    if not summary.over_seeds:
        return []
    names = short_names([family.job for family in summary.over_seeds])
    columns = measure_columns(summary.reports)
    labels = {
        (job.name.replace(f"/seed-{report.case.seed}", "", 1), name): label_among(
            columns, report, name
        )
        for job in summary.jobs
        if (report := job.report)
        for name in report.measure_names
    }
    rows = [
        [
            names[family.job],
            *(labels.get((family.job, name), name), str(len(family.seeds))),
            *numbers([spread.mean, spread.sd]),
        ]
        for family in summary.over_seeds
        for name, spread in family.measures.items()
        if spread and (roomy or spread.sd or name == next(iter(family.measures)))
    ]
    return titled_table("Over seeds", ["job", "measure", "seeds", "mean", "sd"], rows, 2)
