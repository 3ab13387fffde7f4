"""A sweep's systems ranked where they share inputs, and each one's spread over seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recoeval.core.arrays import Floats
from recoeval.evaluation.comparison import Side, compare_sides, signs_of
from recoeval.evaluation.repeats import spread
from recoeval.evaluation.report import SOUND, in_order
from recoeval.evaluation.results import Json, Questions
from recoeval.evaluation.statistics import holm


@dataclass(frozen=True, eq=False)
class Entrant:
    """`family` is the same for jobs that differ only in their seed."""

    name: str
    family: str
    report: Json
    values: Mapping[str, Floats]
    questions: Questions


def leaderboards(entrants: Sequence[Entrant], alpha: float) -> list[Json]:
    """Ranked by the first measure that ranks systems, with each one tested against the leader."""
    groups: dict[tuple[str, int, str, str], list[Entrant]] = defaultdict(list)
    for entrant in entrants:
        report = entrant.report
        means = report["system"]["measures"]
        measured = [name for name in in_order(report, "ranks_systems") if means[name] is not None]
        if report["status"] in SOUND and measured:
            definition = report["fingerprint_parts"]["measures"][measured[0]]
            inputs = report["fingerprints"]["inputs"]
            groups[inputs, report["case"]["seed"], measured[0], definition].append(entrant)
    return [_leaderboard(group, key[2], alpha) for key, group in groups.items() if len(group) > 1]


def _leaderboard(group: list[Entrant], measure: str, alpha: float) -> Json:
    sign = signs_of(group[0].report["definitions"])[measure]
    sides = {e.name: Side(e.report["system"]["measures"], e.values) for e in group}
    values = {name: sign * (side.means[measure] or 0) for name, side in sides.items()}
    leader, *others = sorted(values, key=lambda name: -values[name])
    questions = Questions(group[0].questions.ids, weights=group[0].questions.weights)
    gaps = [
        compare_sides(sides[leader], sides[name], questions, {measure: sign}, [measure], alpha)[
            "measures"
        ][measure]
        for name in others
    ]
    # The leader was picked after the fact, so each test is two-sided.
    two_sided = [min(1.0, 2 * gap.get("p", 1.0)) for gap in gaps]
    rows = [{"job": leader, "rank": 1, "value": sides[leader].means[measure]}]
    for place, (name, gap, p) in enumerate(zip(others, gaps, holm(two_sided), strict=True), 2):
        is_tied = gap["after"] == rows[-1]["value"]
        kept = {key: gap.get(key) for key in ("difference", "interval", "wins", "ties", "losses")}
        rank = rows[-1]["rank"] if is_tied else place
        rows.append({"job": name, "rank": rank, "value": gap["after"], "p": p, **kept})
    case = group[0].report["case"]
    return {"case": case["name"], "seed": case["seed"], "measure": measure, "rows": rows}


def over_seeds(entrants: Sequence[Entrant]) -> list[Json]:
    families: dict[str, list[Json]] = defaultdict(list)
    for entrant in entrants:
        if entrant.report["status"] in SOUND:
            families[entrant.family].append(entrant.report)
    return [
        {
            "job": family,
            "seeds": [report["case"]["seed"] for report in reports],
            "measures": {
                name: spread([report["system"]["measures"].get(name) for report in reports])
                for name in in_order(reports[0])
            },
        }
        for family, reports in families.items()
        if len(reports) > 1
    ]
