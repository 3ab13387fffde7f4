"""How a sweep's jobs rank, in tables and in sentences, and how they spread over seeds.

It also chooses the names and measure columns of any table over several jobs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from recoeval.measures.measure import UNCHECKED
from recoeval.model.records.outcome import Leaderboard, Outcome, Summary
from recoeval.model.records.report import SYSTEM, Report
from recoeval.report.blocks import (
    Block,
    Heading,
    Mark,
    Paragraph,
    Plot,
    counted,
    interval,
    listed,
    measure_label,
    milliseconds,
    number,
    numbers,
    p_value,
    signed,
    titled_table,
    values_of,
)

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

_NAMED_RESULTS = 3


@dataclass(frozen=True)
class CaseStanding:
    """The systems of one case, best first, with their mean `values` and their `jobs` by seed.

    `close` lists the systems whose gap to the leader noise could explain under some seed.
    `first_under` counts the seeds under which the leader is first, and `clear_under` those under
    which it is first beyond noise.
    """

    case: str
    measure: str
    label: str
    values: dict[str, float]
    jobs: dict[str, list[Outcome]]
    close: list[str]
    is_tested: bool
    first_under: int
    clear_under: int

    @property
    def leader(self) -> str:
        return next(iter(self.values))

    @property
    def losers(self) -> list[str]:
        return [name for name, value in self.values.items() if value != self.values[self.leader]]

    @property
    def leaders(self) -> list[str]:
        return list(self.values)[: len(self.values) - len(self.losers)]

    @property
    def seeds(self) -> int:
        return len(self.jobs[self.leader])


class _Key(NamedTuple):
    """What identifies a column. `definition` is the measure's hash, where it has a judge."""

    name: str
    caveat: str | None
    judge: str | None
    definition: str | None


class MeasureColumn(NamedTuple):
    """A measure's column in a table of jobs. Values from two judges never share one."""

    label: str
    key: _Key

    @property
    def name(self) -> str:
        return self.key.name

    def is_in(self, report: Report | None) -> bool:
        has_name = report is not None and self.name in report.definitions
        return report is not None and has_name and _key(report, self.name) == self.key

    def mean_in(self, report: Report | None) -> float | None:
        return report.system.measures[self.name] if report and self.is_in(report) else None


def leaderboard_blocks(summary: Summary) -> list[Block]:
    """Show a few leaderboards in full, or only the leaders where there are many."""
    jobs, boards = {job.name: job for job in summary.jobs}, summary.leaderboards
    if len(boards) > BOARDS_IN_FULL:
        return _leaders(summary, jobs)
    return [block for board in boards for block in leaderboard(board, jobs)]


def _board_label(board: Leaderboard, jobs: dict[str, Outcome]) -> str:
    leader = jobs[board.rows[0].job].results
    assert leader is not None
    reports = [job.report for job in jobs.values() if job.report]
    return _label_among(measure_columns(reports), leader.report, board.measure)


def leaderboard(board: Leaderboard, jobs: dict[str, Outcome]) -> list[Block]:
    entries, label = board.rows, _board_label(board, jobs)
    names = short_names([entry.job for entry in entries])
    rows = [
        [
            *(str(entry.rank), names[entry.job], value, signed(entry.difference)),
            interval(entry.interval),
            "" if entry.wins is None else f"{entry.wins}/{entry.ties}/{entry.losses}",
            p_value(entry.p),
        ]
        for entry, value in zip(entries, numbers([e.value for e in entries]), strict=True)
    ]
    blocks = titled_table(
        f"Leaderboard: {board.case}, seed {board.seed}",
        ["#", "system", label, "gap", "interval", "win/tie/loss", "p"],
        rows,
        2,
        most=_ROWS_IN_TEXT,
        extra=[4],
        caption=_HOW_TO_READ,
        plot=Plot("interval", 2, [Mark(e.difference or 0, e.interval) for e in entries]),
    )
    if board.is_all_tied and len(entries) <= SIDE_BY_SIDE:
        blocks = []
    blocks += [Paragraph(board.caveat)] if board.caveat else []
    if len(entries) <= SIDE_BY_SIDE:
        title = "Side by side" if blocks else f"Side by side: {board.case}, seed {board.seed}"
        blocks += _side_by_side(title, {short: jobs[name] for name, short in names.items()})
    return blocks


def _side_by_side(title: str, jobs: dict[str, Outcome]) -> list[Block]:
    finished = [job.results for job in jobs.values() if job.results is not None]
    rows = [
        [column.label, *values_of(column.name, [column.mean_in(r.report) for r in finished])]
        for column in measure_columns([r.report for r in finished], True)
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
                _board_label(board, jobs),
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
        measures = listed(list(dict.fromkeys(_board_label(board, jobs) for board in undecided)))
        blocks.append(Paragraph(f"In {share}, all systems tie on {measures}."))
    return blocks


def over_seeds(summary: Summary) -> list[Block]:
    """Show the spread over seeds. Text views have the first measure and those that varied."""
    if not summary.over_seeds:
        return []
    names = short_names([family.job for family in summary.over_seeds])
    columns = measure_columns(summary.reports)
    labels = {
        (job.name.replace(f"/seed-{report.case.seed}", "", 1), name): _label_among(
            columns, report, name
        )
        for job in summary.jobs
        if (report := job.report)
        for name in report.measure_names
    }
    spreads = [
        (bool(spread.sd) or not at, family, name, spread)
        for family in summary.over_seeds
        for at, (name, spread) in enumerate(family.measures.items())
        if spread
    ]
    rows = [
        [
            names[family.job],
            *(labels.get((family.job, name), name), str(len(family.seeds))),
            *numbers([spread.mean, spread.sd]),
        ]
        for _, family, name, spread in sorted(spreads, key=lambda own: not own[0])
    ]
    header, most = ["job", "measure", "seeds", "mean", "sd"], sum(own[0] for own in spreads)
    return titled_table("Over seeds", header, rows, 2, most=min(most, 3 * _ROWS_IN_TEXT))


def case_standings(summary: Summary) -> list[CaseStanding]:
    """Merge each case's leaderboards over its seeds into one standing."""
    groups: dict[tuple[str, frozenset[str]], list[Leaderboard]] = defaultdict(list)
    for board in summary.leaderboards:
        groups[board.measure, frozenset(_family(row.job, board) for row in board.rows)].append(
            board
        )
    jobs = {job.name: job for job in summary.jobs}
    return [_standing(boards, jobs) for boards in groups.values()]


def _family(job: str, board: Leaderboard) -> str:
    return job.replace(f"/seed-{board.seed}", "", 1)


def _standing(boards: Sequence[Leaderboard], jobs: dict[str, Outcome]) -> CaseStanding:
    first = boards[0]
    results = jobs[first.rows[0].job].results
    assert results is not None
    sign, alpha = results.report.definitions[first.measure].sign, results.config["drift"]["alpha"]
    names = short_names([_family(row.job, first) for row in first.rows])
    tables = [{names[_family(row.job, board)]: row for row in board.rows} for board in boards]
    means = {name: round(fmean(t[name].value for t in tables), 12) for name in tables[0]}
    leader, *others = ranked = sorted(means, key=lambda name: -sign * means[name])
    # A leaderboard tests its rows against its own first alone.
    beaten = [
        {name for name, row in table.items() if row.p is not None and row.p <= alpha}
        if table[leader].difference is None
        else set()
        for table in tables
    ]
    return CaseStanding(
        case=first.case,
        measure=first.measure,
        label=_board_label(first, jobs),
        values={name: means[name] for name in ranked},
        jobs={name: [jobs[table[name].job] for table in tables] for name in ranked},
        close=[name for name in others if not all(name in own for own in beaten)],
        is_tested=any(row.p is not None for board in boards for row in board.rows),
        first_under=sum(table[leader].rank == 1 for table in tables),
        clear_under=sum(len(own) == len(others) for own in beaten),
    )


def who_leads(summary: Summary) -> list[str]:
    """Say who leads and who loses, followed by the first caveat of a leaderboard."""
    if not (found := case_standings(summary)):
        return []
    decided = [standing for standing in found if standing.losers]
    regressed = [
        name + f" on {standing.case}" * (len(found) > 1)
        for standing in found
        for name in standing.leaders
        if any(job.verdict and job.verdict.status == "regressed" for job in standing.jobs[name])
    ]
    sentences = [_of_one(found[0])] if len(found) == 1 else _of_several(decided, found)
    if regressed:
        sentences.append(f"Though first, {listed(regressed)} regressed against the baseline.")
    return sentences + [board.caveat for board in summary.leaderboards if board.caveat][:1]


def _of_one(standing: CaseStanding) -> str:
    seeds = standing.seeds
    value = number(standing.values[standing.leader]) + f" over {seeds} seeds" * (seeds > 1)
    if len(standing.leaders) > 1:
        who = listed(standing.leaders) if standing.losers else "All systems"
        return f"{who} tie on {standing.label}, at {value}."
    text = f"{standing.leader} leads on {standing.label}, at {value}"
    if seeds > 1:
        text += f", and is first under {standing.first_under} of them"
    if not standing.is_tested:
        return f"{text}; there are too few queries to test whether the lead is real."
    if not standing.close:
        return f"{text}; the lead is real{' under every seed' * (seeds > 1)}, beyond noise."
    some = f" under {counted(seeds - standing.clear_under, 'seed')}" * (standing.clear_under > 0)
    return f"{text}; noise could explain its lead over {listed(standing.close, 1)}{some}."


def _of_several(decided: Sequence[CaseStanding], every: Sequence[CaseStanding]) -> list[str]:
    if not decided:
        return [f"All systems tie in each of {len(every):,} comparisons."]
    alike: dict[tuple[str, str, str], list[CaseStanding]] = defaultdict(list)
    for standing in decided:
        verb = "loses" if len(standing.losers) == 1 else "lose"
        losers = f"{listed(sorted(standing.losers))} {verb}"
        alike[losers, listed(standing.leaders), standing.label].append(standing)
    parts = []
    for (losers, leaders, label), own in list(alike.items())[:_NAMED_RESULTS]:
        cases = listed(list(dict.fromkeys(standing.case for standing in own)))
        parts.append(f"{losers} to {leaders} on {cases} ({label}, {_certainty(own)})")
    if more := sum(map(len, list(alike.values())[_NAMED_RESULTS:])):
        parts.append(f"The leaderboards have {counted(more, 'more result')}")
    if tied := len(every) - len(decided):
        parts.append(f"All systems tie in {counted(tied, 'other comparison')}")
    return [f"{part}." for part in parts]


def _certainty(alike: Sequence[CaseStanding]) -> str:
    if not any(standing.is_tested for standing in alike):
        return "with too few queries for a test"
    if close := [c.case for c in alike if set(c.close) & set(c.losers)]:
        return "which noise could explain" + f" on {listed(close)}" * (len(close) < len(alike))
    return "beyond noise"


def headline_jobs(summary: Summary) -> list[Outcome]:
    """The jobs that the headline is about: the first and the last, or else each case's last."""
    decided = [standing for standing in case_standings(summary) if standing.losers]
    lasts = [standing.jobs[standing.losers[-1]][0] for standing in decided]
    firsts = [standing.jobs[standing.leader][0] for standing in decided]
    return [*firsts, *lasts] if len(decided) == 1 else [*lasts, *firsts]


def _key(report: Report, name: str) -> _Key:
    own = report.definitions[name]
    return _Key(name, own.label, own.judge, own.judge and report.fingerprint_parts.measures[name])


def measure_columns(reports: Sequence[Report], with_direction: bool = False) -> list[MeasureColumn]:
    """List the columns for these reports. A label names the judge if a measure has several."""
    labels: dict[_Key, str] = {}
    for report in reports:
        for name in report.measure_names:
            labels.setdefault(_key(report, name), measure_label(report, name, with_direction))
    judges = _judges_by_measure(reports)
    return [
        MeasureColumn(
            f"{key.name} by {judges[key.name][key.definition]}{label.removeprefix(key.name)}"
            if key.definition and len(judges[key.name]) > 1
            else label,
            key,
        )
        for key, label in labels.items()
    ]


def _label_among(columns: Sequence[MeasureColumn], report: Report, name: str) -> str:
    return next(column.label for column in columns if column.key == _key(report, name))


def _judges_by_measure(reports: Sequence[Report]) -> dict[str, dict[str, str]]:
    """Name each measure's judges by definition, numbering those that share a name."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for key in (_key(report, name) for report in reports for name in report.measure_names):
        if key.definition and key.judge:
            found[key.name][key.definition] = key.judge
    for titles in found.values():
        uses, seen = Counter(titles.values()), Counter[str]()
        for definition, title in titles.items():
            seen[title] += 1
            titles[definition] += f" #{seen[title]}" * (uses[title] > 1)
    return found


def about_judges(reports: Sequence[Report]) -> list[str]:
    mixed = {name: own for name, own in _judges_by_measure(reports).items() if len(own) > 1}
    titles = list(dict.fromkeys(title for own in mixed.values() for title in own.values()))
    remark = (
        f"The values of {listed(list(mixed), 4)} come from different judges ({listed(titles, 4)}), "
        "so they cannot be compared, and each judge has its own column."
    )
    return [remark] if mixed else []


def judges_of(report: Report) -> str:
    """Name a report's judges, as in "proxy, not checked against people"."""
    named = (
        f"{own.judge}, {'checked against people' if own.checked_against_people else UNCHECKED}"
        for own in report.definitions.values()
        if own.judge
    )
    return "; ".join(dict.fromkeys(named))


def short_names(names: list[str]) -> dict[str, str]:
    """Shorten job names by dropping the parts that all share and the prefixes of keys."""
    words = [_WORD.findall(name) for name in names]
    shared = set.intersection(*map(set, words))
    kept = [[word for word in own if word not in shared] for own in words]
    short = ["".join(w if w[0] == "+" else f" {w}" for w in own).lstrip(" +") for own in kept]
    keys = {key for name in short for key in _KEY.findall(name)}
    if len({last for _, last in keys}) == len(keys):
        short = [_KEY.sub(r"\2", name) for name in short]
    short = [name or "(default)" for name in short]
    return dict(zip(names, short if len(set(short)) == len(names) > 1 else names, strict=True))
