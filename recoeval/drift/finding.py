"""The gate's rule on two sides: the status, and its reasons."""

from dataclasses import dataclass, replace

import numpy as np

from recoeval.core.job import DriftSettings
from recoeval.drift.cut_lists import have_same_lists
from recoeval.drift.gaps import measure_gaps
from recoeval.drift.losses import lost_values, unanswered
from recoeval.drift.max_drop import open_drop
from recoeval.drift.redaction import Redactor
from recoeval.drift.rule import Rule
from recoeval.drift.sample_notes import sample_notes
from recoeval.drift.unjudged import unjudged_notes
from recoeval.drift.unpaired import thinned_values, unanswered_share, unpaired_notes
from recoeval.evaluation.comparison import Side, change_of, compare_sides
from recoeval.evaluation.fingerprints import definition_part
from recoeval.evaluation.unpaired import compare_samples
from recoeval.records.baseline import Baseline
from recoeval.records.comparison import Comparison
from recoeval.records.results import Questions
from recoeval.records.verdict import MEAN_REGRESSED, Finding, Note, VerdictStatus


@dataclass(frozen=True, eq=False)
class Sides:
    """Without `has_same_ids`, two keys hashed the sides' items, so the lists cannot be compared.

    With `has_other_labels`, the comparison allows for queries whose quotes differ.
    The `redactor` hashed both sides.
    """

    before: Baseline
    after: Baseline
    questions: Questions
    has_same_ids: bool = True
    seeds_untested: bool = False
    has_other_labels: bool = False
    are_paired: bool = True
    redactor: Redactor | None = None

    @property
    def alike(self) -> list[str]:
        """The measures that both sides define in the same way."""
        old, new = (side.head.fingerprint_parts.measures for side in (self.before, self.after))
        part = definition_part if self.has_other_labels else str
        return [n for n in self.after.head.measure_names if part(old.get(n, "")) == part(new[n])]


def finding_on(sides: Sides, drift: DriftSettings) -> Finding:
    before, after, questions, head = sides.before, sides.after, sides.questions, sides.after.head
    old, new = (Side(s.head.measures, s.values, s.items, s.replicates) for s in (before, after))
    new = new if sides.has_same_ids else replace(new, items=None)
    is_same = sides.are_paired and _has_same_responses(sides, drift)
    is_same = is_same and all(_is_same(old, new, name) for name in sides.alike)
    if is_same and not (old.replicates and new.replicates):
        # One side has only the first of the other's repeats, and there the two agree.
        old, new = replace(old, replicates={}), replace(new, replicates={})
    rules = {
        name: Rule(
            definition, drift, not sides.are_paired or name in {*old.replicates, *new.replicates}
        )
        for name, definition in head.definitions.items()
    }
    comparison = _ruled_comparison(old, new, sides, rules, drift.alpha)
    is_same &= not any(change.has_moved for change in comparison.measures.values())
    regressions = [
        Note(MEAN_REGRESSED, rules[name].describe_regression(name, change, sides.seeds_untested))
        for name, change in comparison.changes
        if change.status == "regressed"
    ]
    compared = [n for n in head.gated_measures if comparison.measures[n].difference is not None]
    if sides.are_paired:
        emptied, few_emptied = unanswered(before, after, questions, drift)
        lost = lost_values(before, after, questions, compared, drift)
    else:
        emptied, few_emptied = unanswered_share(before, after, drift)
        lost = thinned_values(before, after, compared), [*unpaired_notes(before, after, questions)]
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
    notes += tuple(
        unjudged_notes(before, after, questions, comparison, status, drift, sides.redactor)
    )
    return (
        Finding(status, tuple(reasons), notes, comparison=comparison)
        .with_gaps(measure_gaps(before.head, head, comparison.measures, drift))
        .with_gaps(*lost)
    )


def _ruled_comparison(
    old: Side, new: Side, sides: Sides, rules: dict[str, Rule], alpha: float
) -> Comparison:
    """With a status for each slice, and for each of the job's measures."""
    head, alike = sides.after.head, sides.alike
    signs = {name: head.definitions[name].sign for name in alike}
    primary = next((name for name in alike if head.definitions[name].primary), None)
    given = old, new, sides.questions, signs, head.gated_measures, alpha, primary
    old_slices = sides.before.head.slice_samples or {}
    found = compare_sides(*given) if sides.are_paired else compare_samples(*given, old_slices)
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
    return have_same_lists(before, after)


def _is_same(before: Side, after: Side, name: str) -> bool:
    if name not in before.values or name not in after.values:
        return before.means[name] == after.means[name]
    return np.array_equal(before.values[name], after.values[name], equal_nan=True)
