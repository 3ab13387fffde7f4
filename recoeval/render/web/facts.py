"""What a run was made of, and what it does not prove."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from recoeval.core.canonical import canonical
from recoeval.core.stored import Json
from recoeval.records.outcome import Summary
from recoeval.render.blocks import Bullets, counted, listed, number, setting
from recoeval.render.page import caveat, provenance_facts
from recoeval.render.view import View, measure_label
from recoeval.render.web.drawing import Part, draw, fold
from recoeval.render.web.markup import Markup, breakable, tag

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
    rows = (tag("div", tag("dt", breakable(k)), tag("dd", breakable(v))) for k, v in facts)
    return tag("dl", rows)


def _without(block: Json, keys: set[str]) -> Json:
    return {key: value for key, value in block.items() if key not in keys}


def provenance_part(summary: Summary, view: View | None) -> Part:
    provenance = summary.provenance
    packages = ", ".join(f"{name} {v}" for name, v in sorted(provenance.packages.items()))
    facts = provenance_facts(provenance) | {"platform": provenance.platform}
    made = [job.results.provenance for job in summary.jobs if job.results is not None]
    if datasets := list(dict.fromkeys(own.dataset_version for own in made)):
        facts["dataset"] = listed(datasets, 12)
    body = [_fact_list([*facts.items(), ("packages", packages)])]
    if view is not None:
        report = view.report
        trees = {
            "The case": _without(report.case.to_json(), _OF_THE_CASE),
            "The system": _without(report.system.to_json(), _OF_THE_SYSTEM),
            "The provider": report.provider.to_json(),
            "The config": view.results.config,
            "Fingerprints": report.fingerprints.to_json(),
        }
        body += [fold(title, _fact_list(_flat(canonical(tree)))) for title, tree in trees.items()]
    return Part("Provenance", body)


def limits_part(summary: Summary) -> Part:
    measured = [report for report in summary.reports if not report.is_dry]
    comparisons = [job.verdict.comparison for job in summary.jobs if job.verdict]
    limits = [caveat(summary)]
    if uncompared := len(summary.jobs) - sum(map(bool, comparisons)):
        who = "This run" if summary.single else counted(uncompared, "job")
        limits.append(f"{who} had no comparison with a baseline, so a regression would not show.")
    if (fewest := min((r.case.queries for r in measured), default=_FEW_QUERIES)) < _FEW_QUERIES:
        queries = counted(fewest, "query", "queries")
        limits.append(f"With only {queries}, a real difference can go unseen.")
    if summary.single and comparisons and (comparison := comparisons[0]):
        entries = comparison.measures.items()
        drops = [f"{n} under {number(d)}" for n, e in entries if (d := e.detectable_drop)]
        if drops:
            limits.append(f"These queries could miss a drop in {listed(drops, 3)}.")
    if any(len(board.rows) > 2 for board in summary.leaderboards):
        limits.append(
            "The first of a leaderboard was picked on these queries, so its value is likely too "
            "good. Confirm it on others."
        )
    labelled = {
        measure_label(report, name): None
        for report in measured
        for name in report.measure_names
        if report.definitions[name].label
    }
    if labelled:
        limits.append(f"Not to be taken at face value: {', '.join(labelled)}.")
    return Part("What this run does not prove", draw(Bullets(limits)))
