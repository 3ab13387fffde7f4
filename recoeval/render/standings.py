"""Who leads a sweep and who loses, in sentences. A case's leaderboards count as one over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from recoeval.records.outcome import Outcome, Summary
from recoeval.records.standings import Leaderboard
from recoeval.render.blocks import counted, listed, number
from recoeval.render.leaderboards import board_label, short_names

_NAMED_RESULTS = 3


@dataclass(frozen=True)
class Contest:
    """The systems of one case, best first, with their mean `values` and their `jobs` by seed.

    close       The systems whose gap to the leader noise could explain under some seed.
    first_under The seeds under which the leader is first, and `clear_under` first beyond noise.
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


def contests(summary: Summary) -> list[Contest]:
    groups: dict[tuple[str, frozenset[str]], list[Leaderboard]] = defaultdict(list)
    for board in summary.leaderboards:
        groups[board.measure, frozenset(_family(row.job, board) for row in board.rows)].append(
            board
        )
    jobs = {job.name: job for job in summary.jobs}
    return [_contest(boards, jobs) for boards in groups.values()]


def _family(job: str, board: Leaderboard) -> str:
    return job.replace(f"/seed-{board.seed}", "", 1)


def _contest(boards: Sequence[Leaderboard], jobs: dict[str, Outcome]) -> Contest:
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
    return Contest(
        case=first.case,
        measure=first.measure,
        label=board_label(first, jobs),
        values={name: means[name] for name in ranked},
        jobs={name: [jobs[table[name].job] for table in tables] for name in ranked},
        close=[name for name in others if not all(name in own for own in beaten)],
        is_tested=any(row.p is not None for board in boards for row in board.rows),
        first_under=sum(table[leader].rank == 1 for table in tables),
        clear_under=sum(len(own) == len(others) for own in beaten),
    )


def who_leads(summary: Summary) -> list[str]:
    """The standings, then what nobody should read them without."""
    if not (found := contests(summary)):
        return []
    decided = [contest for contest in found if contest.losers]
    regressed = [
        name + f" on {contest.case}" * (len(found) > 1)
        for contest in found
        for name in contest.leaders
        if any(job.verdict and job.verdict.status == "regressed" for job in contest.jobs[name])
    ]
    sentences = [_of_one(found[0]) if len(found) == 1 else _of_several(decided, found)]
    if regressed:
        sentences[0] += f" Though first, {listed(regressed)} regressed against the baseline."
    return sentences + [board.caveat for board in summary.leaderboards if board.caveat][:1]


def _of_one(contest: Contest) -> str:
    seeds = contest.seeds
    value = number(contest.values[contest.leader]) + f" over {seeds} seeds" * (seeds > 1)
    if len(contest.leaders) > 1:
        who = listed(contest.leaders) if contest.losers else "All systems"
        return f"{who} tie on {contest.label}, at {value}."
    text = f"{contest.leader} leads on {contest.label}, at {value}"
    if seeds > 1:
        text += f", and is first under {contest.first_under} of them"
    if not contest.is_tested:
        return f"{text}; there are too few queries to test whether the lead is real."
    if not contest.close:
        return f"{text}; the lead is real{' under every seed' * (seeds > 1)}, beyond noise."
    some = f" under {counted(seeds - contest.clear_under, 'seed')}" * (contest.clear_under > 0)
    return f"{text}; noise could explain its lead over {listed(contest.close, 1)}{some}."


def _of_several(decided: Sequence[Contest], every: Sequence[Contest]) -> str:
    if not decided:
        return f"All systems tie in each of {len(every):,} comparisons."
    alike: dict[tuple[str, str, str], list[Contest]] = defaultdict(list)
    for contest in decided:
        verb = "loses" if len(contest.losers) == 1 else "lose"
        losers = f"{listed(sorted(contest.losers))} {verb}"
        alike[losers, listed(contest.leaders), contest.label].append(contest)
    parts = []
    for (losers, leaders, label), own in list(alike.items())[:_NAMED_RESULTS]:
        cases = listed(list(dict.fromkeys(contest.case for contest in own)))
        parts.append(f"{losers} to {leaders} on {cases} ({label}, {_certainty(own)})")
    if more := sum(map(len, list(alike.values())[_NAMED_RESULTS:])):
        parts.append(f"the leaderboards have {counted(more, 'more result')}")
    if tied := len(every) - len(decided):
        parts.append(f"all systems tie in {counted(tied, 'other comparison')}")
    return f"{'; '.join(parts)}."


def _certainty(alike: Sequence[Contest]) -> str:
    if not any(contest.is_tested for contest in alike):
        return "with too few queries for a test"
    if close := [c.case for c in alike if set(c.close) & set(c.losers)]:
        return "which noise could explain" + f" on {listed(close)}" * (len(close) < len(alike))
    return "beyond noise"


def telling_jobs(summary: Summary) -> list[Outcome]:
    """The jobs that the headline is about: the first and the last, or else each case's last."""
    decided = [contest for contest in contests(summary) if contest.losers]
    lasts = [contest.jobs[contest.losers[-1]][0] for contest in decided]
    firsts = [contest.jobs[contest.leader][0] for contest in decided]
    return [*firsts, *lasts] if len(decided) == 1 else [*lasts, *firsts]
