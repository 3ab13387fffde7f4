"""The gate's rule on two sides that answered the same queries: the status, and its reasons."""

from dataclasses import dataclass, replace

import numpy as np

from recoeval.core.job import DriftSettings
from recoeval.drift.gaps import measure_gaps
from recoeval.drift.losses import lost_values, unanswered
from recoeval.drift.max_drop import open_drop
from recoeval.drift.rule import Rule
from recoeval.drift.sample_notes import sample_notes
from recoeval.drift.unjudged import unjudged_notes
from recoeval.evaluation.comparison import Side, change_of, compare_sides
from recoeval.records.baseline import Baseline
from recoeval.records.comparison import Comparison
from recoeval.records.results import Questions
from recoeval.records.verdict import MEAN_REGRESSED, Finding, Note, VerdictStatus


@dataclass(frozen=True, eq=False)
class Sides:
    """Without `has_same_ids`, two keys hashed the sides' items, so the lists cannot be compared."""

    before: Baseline
    after: Baseline
    questions: Questions
    has_same_ids: bool = True
    seeds_untested: bool = False

    @property
    def alike(self) -> list[str]:
        """The measures that both sides define in the same way."""
        old, new = (side.head.fingerprint_parts.measures for side in (self.before, self.after))
        return [name for name in self.after.head.measure_names if old.get(name) == new[name]]


def finding_on(sides: Sides, drift: DriftSettings) -> Finding:
    before, after, questions, head = sides.before, sides.after, sides.questions, sides.after.head
    old, new = (Side(s.head.measures, s.values, s.items, s.replicates) for s in (before, after))
    new = new if sides.has_same_ids else replace(new, items=None)
    is_same = _has_same_responses(sides, drift) and all(_is_same(old, new, n) for n in sides.alike)
    if is_same and not (old.replicates and new.replicates):
        # One side has only the first of the other's repeats, and there the two agree.
        old, new = replace(old, replicates={}), replace(new, replicates={})
    rules = {
        name: Rule(definition, drift, name in old.replicates or name in new.replicates)
        for name, definition in head.definitions.items()
    }
    comparison = _ruled_comparison(old, new, sides, rules, drift.alpha)
    is_same &= not any(change.has_moved for change in comparison.measures.values())
    regressions = [
        Note(MEAN_REGRESSED, rules[name].describe_regression(name, change, sides.seeds_untested))
        for name, change in comparison.changes
        if change.status == "regressed"
    ]
    emptied, few_emptied = unanswered(before, after, questions, drift)
    status: VerdictStatus
    if reasons := [*regressions, *emptied]:
        status = "regressed"
    elif is_same:
        status = "unchanged"
    elif drift.exact:
        text = "The results differ from the baseline's, under drift.exact."
        status, reasons = "changed", [Note("not-exact", text)]
    elif doubt := open_drop(old, new, head, questions, comparison, drift):
        status, reasons = "inconclusive", [doubt]
    else:
        improved = any(change.status == "improved" for change in comparison.measures.values())
        status = "improved" if improved else "ok"
    notes = *sample_notes(before, after, questions, comparison, rules), *few_emptied
    notes += tuple(unjudged_notes(before, after, questions, comparison, status, drift))
    compared = [n for n in head.gated_measures if comparison.measures[n].difference is not None]
    return (
        Finding(status, tuple(reasons), notes, comparison=comparison)
        .with_gaps(measure_gaps(before.head, head, comparison.measures, drift))
        .with_gaps(*lost_values(before, after, questions, compared, drift))
    )


def _ruled_comparison(
    old: Side, new: Side, sides: Sides, rules: dict[str, Rule], alpha: float
) -> Comparison:
    """With a status for each slice, and for each of the job's measures."""
    head, alike = sides.after.head, sides.alike
    signs = {name: head.definitions[name].sign for name in alike}
    primary = next((name for name in alike if head.definitions[name].primary), None)
    found = compare_sides(old, new, sides.questions, signs, head.gated_measures, alpha, primary)
    measures = {
        name: rules[name].applied_to(found.measures[name])
        if name in alike
        else replace(
            change_of(None, head.measures[name]),
            status="incomparable" if name in sides.before.head.measures else "new",
        )
        for name in head.measure_names
    }
    slices = tuple(rules[change.measure].applied_to(change) for change in found.slices)
    return replace(found, measures=measures, slices=slices)


def _has_same_responses(sides: Sides, drift: DriftSettings) -> bool:
    """The fingerprint covers all queries. Of the shared ones, only the lists are stored."""
    before, after = sides.before, sides.after
    old, new = (side.head.fingerprint_parts for side in (before, after))
    if old.results["responses"] == new.results["responses"]:
        return True
    if old.inputs == new.inputs or (drift.exact and after.has_text is not None):
        return False
    same_lengths = np.array_equal(before.items.offsets, after.items.offsets)
    return same_lengths and before.items.flat == after.items.flat


def _is_same(before: Side, after: Side, name: str) -> bool:
    if name not in before.values or name not in after.values:
        return before.means[name] == after.means[name]
    return np.array_equal(before.values[name], after.values[name], equal_nan=True)
