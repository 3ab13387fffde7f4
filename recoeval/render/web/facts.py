"""What a run was made of, and what it does not prove."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from recoeval.evaluation.report import DRY, in_order
from recoeval.evaluation.results import Json
from recoeval.render.blocks import Bullets, counted, listed, number, setting
from recoeval.render.page import caveat, provenance_facts
from recoeval.render.summary import Summary
from recoeval.render.view import View, measure_label
from recoeval.render.web.drawing import Part, draw, fold
from recoeval.render.web.markup import Markup, tag

_MOST_FACTS = 150
_FEW_QUERIES = 50
# These have sections of their own.
_OF_THE_CASE = {"checks", "slices", "audit", "review_questions"}
_OF_THE_SYSTEM = {
    *("measures", "violations", "violation_examples", "examples", "errors", "losses", "checks"),
    *("tie_ranges", "check_failures"),
}


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in sorted(tree.items(), key=lambda pair: str(pair[0])):
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield f"{prefix}{key}", setting(value)


def _fact_list(pairs: Iterable[tuple[str, str]]) -> Markup:
    facts = list(pairs)
    if len(facts) > _MOST_FACTS:
        facts[_MOST_FACTS:] = [("and", f"{len(facts) - _MOST_FACTS:,} more")]
    return tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in facts))


def _without(block: Json, keys: set[str]) -> Json:
    return {key: value for key, value in block.items() if key not in keys}


def provenance_part(summary: Summary, view: View | None) -> Part:
    provenance = summary.provenance
    packages = ", ".join(f"{name} {v}" for name, v in sorted(provenance["packages"].items()))
    facts = provenance_facts(provenance) | {"platform": provenance["platform"]}
    made = [job.results.provenance for job in summary.jobs if job.results is not None]
    if datasets := list(dict.fromkeys(own["dataset_version"] for own in made)):
        facts["dataset"] = listed(datasets, 12)
    body = [_fact_list([*facts.items(), ("packages", packages)])]
    if view is not None:
        report = view.report
        trees = {
            "The case": _without(report["case"], _OF_THE_CASE),
            "The system": _without(report["system"], _OF_THE_SYSTEM),
            "The provider": report["provider"],
            "The config": view.results.config,
            "Fingerprints": report["fingerprints"],
        }
        body += [fold(title, _fact_list(_flat(tree))) for title, tree in trees.items()]
    return Part("Provenance", body)


def limits_part(summary: Summary) -> Part:
    reports = [job.results.report for job in summary.jobs if job.results is not None]
    measured = [report for report in reports if report["status"] not in DRY]
    comparisons = [job.verdict["comparison"] for job in summary.jobs if job.verdict]
    limits = [caveat(summary)]
    if uncompared := len(summary.jobs) - sum(map(bool, comparisons)):
        who = counted(uncompared, "job") if summary.is_sweep else "This run"
        limits.append(f"{who} had no comparison with a baseline, so a regression would not show.")
    if (
        fewest := min((r["case"]["queries"] for r in measured), default=_FEW_QUERIES)
    ) < _FEW_QUERIES:
        queries = counted(fewest, "query", "queries")
        limits.append(f"With only {queries}, a real difference can go unseen.")
    if not summary.is_sweep and comparisons and comparisons[0]:
        entries = comparisons[0]["measures"].items()
        drops = [f"{n} under {number(d)}" for n, e in entries if (d := e.get("detectable_drop"))]
        if drops:
            limits.append(f"These queries could miss a drop in {listed(drops, 3)}.")
    if any(len(board["rows"]) > 2 for board in summary.leaderboards):
        limits.append(
            "The first of a leaderboard was picked on these queries, so its value is likely too "
            "good. Confirm it on others."
        )
    labelled = {
        measure_label(report, name): None
        for report in measured
        for name in in_order(report, "label")
    }
    if labelled:
        limits.append(f"Not to be taken at face value: {', '.join(labelled)}.")
    return Part("What this run does not prove", draw(Bullets(limits)))
