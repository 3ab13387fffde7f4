"""A job's results against a baseline: the status, the reasons for it, and what else to know."""

from dataclasses import dataclass, field

import numpy as np

from recoeval.core.job import DriftSettings
from recoeval.drift.baseline import Baseline
from recoeval.drift.config_diff import config_changes
from recoeval.drift.notes import context_notes, differing_parts, limit_notes
from recoeval.drift.redaction import Redactor
from recoeval.drift.rule import Rule, describe_regression
from recoeval.evaluation.comparison import Side, compare_sides, signs_of
from recoeval.evaluation.report import in_order
from recoeval.evaluation.results import IdRows, Json, Results


@dataclass(frozen=True)
class Finding:
    status: str
    reasons: list[str]
    notes: list[str] = field(default_factory=list)
    config_diff: list[Json] = field(default_factory=list)
    comparison: Json | None = None


def against_baseline(baseline: Baseline, results: Results, drift: DriftSettings) -> Finding:
    report = results.report
    old, new = baseline.head["fingerprint_parts"], report["fingerprint_parts"]
    changes = _config_diff(baseline, results)
    if differing := differing_parts(old["inputs"], new["inputs"]):
        reason = f"The inputs differ from the baseline's in: {', '.join(differing)}."
        return Finding("incomparable", [reason], config_diff=changes)
    gated = in_order(report, "gated")
    alike = [
        name for name in in_order(report) if old["measures"].get(name) == new["measures"][name]
    ]
    signs = {name: signs_of(report["definitions"])[name] for name in alike}
    before = Side(baseline.head["measures"], baseline.values, baseline.items)
    after = Side(report["system"]["measures"], results.responses.values, _items(baseline, results))
    comparison = compare_sides(before, after, results.questions, signs, gated, drift.alpha)
    regressions = _apply_rules(comparison, report["definitions"], signs, drift)
    gaps = _gaps(baseline, report, comparison["measures"], drift)
    is_same = old["results"]["responses"] == new["results"]["responses"] and all(
        _same_values(before, after, name) for name in alike
    )
    notes = [*limit_notes(drift), *context_notes(baseline, results, comparison, is_same)]
    if regressions or gaps:
        status, reasons = "regressed" if regressions else "incomparable", regressions + gaps
    elif is_same:
        status, reasons = "unchanged", []
    elif drift.exact:
        status, reasons = "changed", ["The results differ from the baseline's, under drift.exact."]
    else:
        improved = any(entry["status"] == "improved" for entry in comparison["measures"].values())
        status, reasons = "improved" if improved else "ok", []
    return Finding(status, reasons, notes, changes, comparison)


def _config_diff(baseline: Baseline, results: Results) -> list[Json]:
    key, redactor = baseline.head["redaction"], Redactor()
    old = baseline.head["config"]
    new = redactor.config(results.config) if key else results.config
    if not key and results.config["output"]["redact"]:
        old, new = redactor.config(old), redactor.config(new)
    return [change for change in config_changes(old, new) if not change["key"].startswith("drift")]


def _items(baseline: Baseline, results: Results) -> IdRows | None:
    """The new lists in the baseline's form, if this machine can make that form."""
    key, redactor, items = baseline.head["redaction"], Redactor(), results.responses.items
    if key is None:
        return items
    return IdRows(items.offsets, redactor.each(items.flat)) if key == redactor.key_id else None


def _same_values(before: Side, after: Side, name: str) -> bool:
    old, new = before.values.get(name, ()), after.values.get(name, ())
    return before.means[name] == after.means[name] and np.array_equal(old, new, equal_nan=True)


def _apply_rules(
    comparison: Json, definitions: Json, signs: dict[str, int], drift: DriftSettings
) -> list[str]:
    regressions = []
    slices = [(entry["measure"], entry) for entry in comparison["slices"]]
    for name, entry in [*comparison["measures"].items(), *slices]:
        if entry["difference"] is None:
            entry["status"] = "not-measured"
        elif not definitions[name]["gated"]:
            entry["status"] = "not-gated"
        else:
            tolerance = None if "slice" in entry else definitions[name]["tolerance"]
            entry |= Rule(signs[name], tolerance, drift.min_effect, drift.alpha).apply(entry)
            if entry["status"] == "regressed":
                regressions.append(describe_regression(name, entry, tolerance))
    return regressions


def _gaps(baseline: Baseline, report: Json, entries: Json, drift: DriftSettings) -> list[str]:
    """Comparisons that were expected and could not be made. Adds those measures to `entries`."""
    old_means, is_asked = baseline.head["measures"], drift.measures is not None
    made = [
        name
        for name in in_order(report, "gated")
        if entries.get(name, {}).get("difference") is not None
    ]
    gaps = []
    for name in in_order(report):
        now = report["system"]["measures"][name]
        if name not in entries:
            status = "incomparable" if name in old_means else "new"
            entries[name] = {"before": None, "after": now, "difference": None, "status": status}
        if name in made or not report["definitions"][name]["gated"]:
            continue
        if entries[name]["status"] == "incomparable":
            gaps.append(f"{name} is defined differently now (its formula, dialect or judge).")
        elif now is None and old_means.get(name) is not None:
            gaps.append(f"{name} became null: it could not be measured this time.")
        elif is_asked:
            gaps.append(f"{name} is in drift.measures, but the baseline has no value for it.")
    for name, definition in baseline.head["definitions"].items():
        was_checked = definition.get("gated") and old_means[name] is not None
        if was_checked and name not in entries and not is_asked:
            gaps.append(f"{name} was gated in the baseline and is no longer measured.")
    return gaps or ([] if made else ["No gated measure could be compared, so nothing was checked."])
