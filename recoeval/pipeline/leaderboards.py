"""Ranks a sweep's systems where they share inputs, and gives each one's spread over seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from recoeval.measures.comparison import Side, compare_sides
from recoeval.model.records.outcome import (
    Leaderboard,
    Outcome,
    OverSeeds,
    Standing,
)
from recoeval.model.records.report import Report
from recoeval.model.records.results import Results
from recoeval.pipeline.evaluation.scoring import spread
from recoeval.pipeline.evaluation.unjudged import about_lead, moved_by_holes
from recoeval.stats.differences import holm


def leaderboards(jobs: Sequence[Outcome], alpha: float) -> list[Leaderboard]:
    """Rank systems by the primary or first ranking measure, and test each against the leader."""
    groups: dict[tuple[str, int, str, str], dict[str, Results]] = defaultdict(dict)
    for job in jobs:
        if job.results is None or not (report := job.results.report).is_sound:
            continue
        if (measure := _deciding_measure(report)) is not None:
            definition = report.fingerprint_parts.measures[measure]
            key = report.fingerprints.inputs, report.case.seed, measure, definition
            groups[key][job.name] = job.results
    return [_leaderboard(group, key[2], alpha) for key, group in groups.items() if len(group) > 1]


def _deciding_measure(report: Report) -> str | None:
    primary = [name for name, definition in report.definitions.items() if definition.primary]
    names = (*primary, *report.ranking_measures)
    return next((name for name in names if report.system.measures[name] is not None), None)


def _leaderboard(group: Mapping[str, Results], measure: str, alpha: float) -> Leaderboard:
    first = next(iter(group.values()))
    sign, questions = first.report.definitions[measure].sign, replace(first.questions, slices={})
    sides = {name: replace(Side.of(results), items=None) for name, results in group.items()}
    weights = questions.weights.get(measure)
    values = {name: side.mean(measure, weights) or 0.0 for name, side in sides.items()}
    leader, *others = sorted(values, key=lambda name: -sign * values[name])
    gaps = [
        compare_sides(
            sides[leader], sides[name], questions, {measure: sign}, [measure], alpha
        ).measures[measure]
        for name in others
    ]
    # The leader was picked after the fact, so each test is two-sided.
    corrected = holm([1.0 if gap.p is None else min(1.0, 2 * gap.p) for gap in gaps])
    rows = [Standing(leader, 1, values[leader])]
    for place, (name, gap, p) in enumerate(zip(others, gaps, corrected, strict=True), 2):
        rank = rows[-1].rank if values[name] == rows[-1].value else place
        counts = gap.wins, gap.ties, gap.losses
        tested = None if gap.p is None else p
        rows.append(
            Standing(name, rank, values[name], gap.difference, gap.interval, *counts, tested)
        )
    ranking = moved_by_holes(measure, first.report.definitions[measure], first.report.dialect)
    lists = {name: results.responses.items for name, results in group.items()}
    caveats = (
        about_lead(ranking, questions, {n: lists[n] for n in (leader, name)}, gap.difference)
        for name, gap in zip(others, gaps, strict=True)
    )
    case = first.report.case
    return Leaderboard(
        case.name, case.seed, measure, tuple(rows), next(filter(None, caveats), None)
    )


def over_seeds(jobs: Sequence[Outcome]) -> list[OverSeeds]:
    families: dict[str, list[Report]] = defaultdict(list)
    for job in jobs:
        if job.report is not None and job.report.is_sound:
            families[job.label.family].append(job.report)
    return [
        OverSeeds(
            family,
            tuple(report.case.seed for report in reports),
            {
                name: spread([report.system.measures.get(name) for report in reports])
                for name in reports[0].measure_names
            },
        )
        for family, reports in families.items()
        if len(reports) > 1
    ]
