"""A job's results against a baseline: the status, the reasons for it, and what else to know."""

from dataclasses import replace

import numpy as np

from recoeval.core.job import DriftSettings
from recoeval.drift.config_diff import config_changes
from recoeval.drift.gaps import measure_gaps, slice_gaps
from recoeval.drift.losses import lost_values, unanswered
from recoeval.drift.max_drop import open_drop
from recoeval.drift.notes import context_notes, differing_parts, has_untested_seeds, limit_notes
from recoeval.drift.redaction import Redactor
from recoeval.drift.rule import Rule
from recoeval.drift.sample_notes import sample_notes
from recoeval.evaluation.comparison import Side, change_of, compare_sides
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.comparison import Comparison
from recoeval.records.results import IdRows, Results
from recoeval.records.verdict import MEAN_REGRESSED, Finding, Note, SettingChange, VerdictStatus


def against_baseline(baseline: Baseline, results: Results, drift: DriftSettings) -> Finding:
    """The comparison, with what differs around it: settings, code, limits and environment."""
    head, changes = baseline.head, _config_diff(baseline.head, results)
    inputs = head.fingerprint_parts.inputs, results.report.fingerprint_parts.inputs
    if differing := differing_parts(*inputs):
        text = f"The inputs differ from the baseline's in: {', '.join(differing)}."
        return Finding("incomparable", (Note("inputs-differ", text),), config_diff=changes)
    finding = compare(baseline, results, drift)
    around = *limit_notes(drift), *context_notes(head, results, finding)
    return replace(finding, notes=(*around, *finding.notes), config_diff=changes)


def compare(baseline: Baseline, results: Results, drift: DriftSettings) -> Finding:
    """The gate's rule on two sides that answered the same queries."""
    head, report = baseline.head, results.report
    old, new = head.fingerprint_parts, report.fingerprint_parts
    alike = [name for name in report.measure_names if old.measures.get(name) == new.measures[name]]
    before = Side(head.measures, baseline.values, baseline.items, baseline.replicates)
    after = replace(Side.of(results), items=_items(head, results))
    is_same = old.results["responses"] == new.results["responses"] and all(
        _same_values(before, after, name) for name in alike
    )
    if is_same and not (before.replicates and after.replicates):
        # One side has only the first of the other's repeats, and there the two agree.
        before, after = replace(before, replicates={}), replace(after, replicates={})
    rules = {
        name: Rule(definition, drift, name in before.replicates or name in after.replicates)
        for name, definition in report.definitions.items()
    }
    comparison = _ruled_comparison(before, after, head, results, alike, rules, drift.alpha)
    is_same &= not any(change.has_moved for change in comparison.measures.values())
    seeds_untested = has_untested_seeds(head, results)
    regressions = [
        Note(
            MEAN_REGRESSED, rules[name].describe_regression(name, c, seeds_untested=seeds_untested)
        )
        for name, c in comparison.changes
        if c.status == "regressed"
    ]
    compared = [n for n in report.gated_measures if comparison.measures[n].difference is not None]
    emptied, few_emptied = unanswered(baseline, results, drift)
    value_gaps, value_notes = lost_values(baseline, results, compared, drift)
    gone_slices, slice_notes = slice_gaps(head, results)
    gaps = [*measure_gaps(head, report, comparison.measures, drift), *value_gaps, *gone_slices]
    notes = *sample_notes(baseline, results, comparison, rules), *slice_notes
    status: VerdictStatus
    if reasons := [*regressions, *emptied, *gaps]:
        status = "regressed" if regressions or emptied else "incomparable"
    elif is_same:
        status = "unchanged"
    elif drift.exact:
        text = "The results differ from the baseline's, under drift.exact."
        status, reasons = "changed", [Note("not-exact", text)]
    elif doubt := open_drop(before, after, results, comparison, drift):
        status, reasons = "inconclusive", [doubt]
    else:
        improved = any(change.status == "improved" for change in comparison.measures.values())
        status = "improved" if improved else "ok"
    return Finding(status, tuple(reasons), (*notes, *few_emptied, *value_notes), (), comparison)


def _ruled_comparison(
    before: Side,
    after: Side,
    head: BaselineHead,
    results: Results,
    alike: list[str],
    rules: dict[str, Rule],
    alpha: float,
) -> Comparison:
    """With a status for each slice, and for each of the job's measures."""
    report = results.report
    signs = {name: report.definitions[name].sign for name in alike}
    primary = next((name for name in alike if report.definitions[name].primary), None)
    found = compare_sides(
        before, after, results.questions, signs, report.gated_measures, alpha, primary
    )
    measures = {
        name: rules[name].applied_to(found.measures[name])
        if name in alike
        else replace(
            change_of(None, report.system.measures[name]),
            status="incomparable" if name in head.measures else "new",
        )
        for name in report.measure_names
    }
    slices = tuple(rules[change.measure].applied_to(change) for change in found.slices)
    return replace(found, measures=measures, slices=slices)


def _config_diff(head: BaselineHead, results: Results) -> tuple[SettingChange, ...]:
    redactor, old = Redactor(), head.config
    new = redactor.config(results.config) if head.redaction else results.config
    if not head.redaction and results.redact:
        old, new = redactor.config(old), redactor.config(new)
    return tuple(c for c in config_changes(old, new) if not c.key.startswith("drift"))


def _items(head: BaselineHead, results: Results) -> IdRows | None:
    """The new lists in the baseline's form, if this machine can make that form."""
    key, redactor, items = head.redaction, Redactor(), results.responses.items
    if key is None:
        return items
    return IdRows(items.offsets, redactor.each(items.flat)) if key == redactor.key_id else None


def _same_values(before: Side, after: Side, name: str) -> bool:
    old, new = before.values.get(name, ()), after.values.get(name, ())
    return before.means[name] == after.means[name] and np.array_equal(old, new, equal_nan=True)
