"""Applies the gate's rule to two sides: a measure regressed when its drop is large, or else real.

Where the two sides' runs vary, or their queries differ, a large drop needs a test too. The notes
say what was not tested, and what got worse without failing the gate.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recoeval.measures.comparison import (
    MIN_SLICE,
    Side,
    change_of,
    compare_samples,
    compare_sides,
    worst_queries,
)
from recoeval.measures.measure import mean_of
from recoeval.model.job import DEFAULT_TOLERANCE, DriftSettings
from recoeval.model.records.report import Change, Comparison, Definition
from recoeval.model.records.results import Baseline, BaselineHead, Questions
from recoeval.model.records.verdict import (
    MEAN_REGRESSED,
    NEAR_MISS,
    NOT_COMPARED,
    VALUES_LOST,
    WITHIN_NOISE,
    WORSE_NOT_GATED,
    Check,
    Finding,
    Note,
)
from recoeval.model.settings import amount, spelt
from recoeval.pipeline.evaluation.clusters import names_an_owner
from recoeval.pipeline.evaluation.fingerprints import definition_part
from recoeval.pipeline.gate.checks import (
    LARGE_SHARE,
    large_open_drop,
    lost_values,
    measure_gaps,
    nothing_to_lose,
    on_a_log,
    open_drop,
    sparse_by_chance,
    thinned_values,
    unanswered,
    unanswered_share,
    unjudged_notes,
    unpaired_notes,
)
from recoeval.pipeline.gate.estimates import OPEN_SHARE, with_doubts
from recoeval.stats.differences import ENOUGH_RUNS, differ
from recoeval.store.baseline_file import have_same_lists
from recoeval.store.baselines import SMALLEST_NAMED_SLICE
from recoeval.store.redaction import Redactor

WHOLE_RUN_TOLERANCE = "20%"
# A random system is asked again from this multiple of alpha down, as more runs would show more.
_NEAR = 4
# A typical trace's latency or cost fails from this factor up, where too few sessions allow no test.
_SURE_RATIO = 3

_NAMED_SLICES = 3
_EXPLAINED, _LONGEST_ANSWER = 3, 1000
_FEW_CLUSTERS = 10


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

    @property
    def recorded(self) -> list[str]:
        """The measures that traces bring, such as latency, cost and feedback."""
        head = self.after.head
        is_of_traces = head.config["case"].get("type") == "traces"
        return [n for n, own in head.definitions.items() if is_of_traces and own.default_tolerance]


def finding_on(sides: Sides, drift: DriftSettings) -> Finding:
    before, after, questions, head = sides.before, sides.after, sides.questions, sides.after.head
    old, new = (
        Side(s.head.measures, s.values, s.items, s.replicates, s.head.uncertainty)
        for s in (before, after)
    )
    new = new if sides.has_same_ids else replace(new, items=None)
    is_same = sides.are_paired and _has_same_responses(sides, drift)
    is_same = is_same and all(_is_same(old, new, name) for name in sides.alike)
    if is_same and not (old.replicates and new.replicates):
        # One side has only the first of the other's repeats, and there the two agree.
        old, new = replace(old, replicates={}), replace(new, replicates={})
    elif before.head.unanswered_by_run and not old.replicates and new.replicates:
        # The baseline's system was asked again and answered alike, so the noise is all new.
        steady = {name: np.tile(own, (ENOUGH_RUNS, 1)) for name, own in old.values.items()}
        old = replace(old, replicates=steady)
    comparison, rules = _ruled_comparison(old, new, sides, drift)
    is_same &= not any(change.has_moved for change in comparison.measures.values())
    comparison, doubts = with_doubts(comparison, before.head, head, drift, is_same=is_same)
    comparison = _with_worst_queries(comparison, old, new, sides)
    regressions = [
        Check.failed(
            MEAN_REGRESSED, rules[name].describe_regression(name, change, sides.seeds_untested)
        )
        for name, change in comparison.changes
        if change.status == "regressed"
    ]
    compared = [n for n in head.gated_measures if comparison.measures[n].difference is not None]
    if sides.are_paired:
        emptied, few_emptied = unanswered(before, after, questions, drift)
        paired = [name for name in compared if name not in sides.recorded]
        lost = lost_values(before, after, questions, paired, drift)
    else:
        emptied, few_emptied = unanswered_share(before, after, drift)
        lost = [], [*unpaired_notes(before, after, questions)]
    by_chance = sparse_by_chance(before, after, drift)
    sampled = [name for name in compared if name in sides.recorded or not sides.are_paired]
    thinned = thinned_values(before, after, [name for name in sampled if name not in by_chance])
    given = old, new, head, questions, comparison, drift
    if not (checks := [*regressions, *emptied, *doubts]):
        if is_same:
            checks = [Check.held("same-results", "The results are the same.", "unchanged")]
        elif drift.exact:
            text = "The results differ from the baseline's, under drift.exact."
            checks = [Check.failed("not-exact", text, "changed")]
        elif doubt := open_drop(*given) or (sides.are_paired and large_open_drop(*given)):
            checks = [doubt]
        elif compared:
            improved = any(change.status == "improved" for change in comparison.measures.values())
            text = f"No regression was found in {', '.join(compared)}."
            checks = [Check.held("no-regression", text, "improved" if improved else "ok")]
            checks += _near_misses(comparison, rules)
    if not emptied:
        checks += nothing_to_lose(after, questions, comparison, compared)
    if sides.are_paired:
        checks += on_a_log(head, comparison, drift)
    checks.sort(key=lambda check: check.state != "failed")
    finding = Finding(tuple(checks), comparison=comparison)
    notes = *sample_notes(before, after, questions, comparison, rules), *few_emptied
    notes += tuple(
        unjudged_notes(before, after, questions, comparison, finding.status, drift, sides.redactor)
    )
    notes += tuple(_not_compared(comparison, sides.recorded, by_chance))
    gaps = measure_gaps(before.head, head, comparison.measures, drift, by_chance)
    return _with_thin_measures(finding.with_checks([*gaps, *thinned], notes).with_checks(*lost))


def _with_thin_measures(finding: Finding) -> Finding:
    """Call a measure incomparable if it lost too many values, unless the rest show a regression."""
    assert finding.comparison is not None
    texts, changes = finding.texts(VALUES_LOST), dict(finding.comparison.measures)
    for name, change in changes.items():
        if change.status != "regressed" and any(t.startswith(f"{name} has ") for t in texts):
            changes[name] = replace(change, status="incomparable")
    return replace(finding, comparison=replace(finding.comparison, measures=changes))


def _with_worst_queries(comparison: Comparison, old: Side, new: Side, sides: Sides) -> Comparison:
    """Rank queries by the measure that regressed, and give the first few their old response."""
    head, before, ids = sides.after.head, sides.before, sides.questions.ids
    signs = {name: head.definitions[name].sign for name in comparison.regressed(head.definitions)}
    # Feedback is sparse, so it is never paired.
    signs = {name: sign for name, sign in signs.items() if sign < 0 or name not in sides.recorded}
    worst = list(
        (sides.are_paired and worst_queries(old, new, ids, signs)) or comparison.worst_queries
    )
    for at, entry in enumerate(() if head.config["output"]["redact"] else worst[:_EXPLAINED]):
        row = ids.index(entry.query)
        text = (before.texts[row] or "")[:_LONGEST_ANSWER] if before.texts else None
        worst[at] = replace(entry, items_before=tuple(before.items.row(row)), text_before=text)
    return replace(comparison, worst_queries=tuple(worst))


def _not_compared(
    comparison: Comparison, recorded: Sequence[str], by_chance: Sequence[str]
) -> Iterator[Note]:
    changes = comparison.measures
    if new := [name for name in recorded if changes[name].status == "new"]:
        text = f"The baseline has no {' or '.join(new)} to compare with; accept a run that has."
        yield Note(NOT_COMPARED, text)
    if absent := [name for name in by_chance if name not in changes or changes[name].after is None]:
        text = f"No trace has {' or '.join(absent)}, which few of the baseline's had: not compared."
        yield Note(NOT_COMPARED, text)


@dataclass(frozen=True)
class Rule:
    """The rule for one measure.

    `is_noisy` says that the runs of a side differ, or that the sides had other queries. Then an
    unchanged system can fail by chance, so each test gets at most half of alpha. `shares_alpha`
    says that the correction has already halved it for the overall tests. For a measure that traces
    record, `traces` is their number on the smaller side. `is_estimate` says that the values come
    from a log's clicks, and so are noisy themselves.
    """

    definition: Definition
    drift: DriftSettings
    is_noisy: bool = False
    shares_alpha: bool = False
    traces: int | None = None
    is_estimate: bool = False

    def applied_to(self, change: Change) -> Change:
        """The change with its status, and the rules that gave it."""
        if change.difference is None or change.before is None:
            return replace(change, status="not-measured")
        if not self.definition.gated:
            return replace(change, status="not-gated")
        judged = _with_typical_rise(change)
        gain = judged.gain(self.definition.sign)
        p = judged.p_of_its_direction(self.definition.sign)
        is_halved = self.is_noisy and (bool(change.slice) or not self.shares_alpha)
        is_significant = p is not None and p <= self.drift.alpha / (2 if is_halved else 1)
        holds = {
            "large": self.exceeded(change) is not None
            and not self._is_within_noise(change, is_significant),
            "real": is_significant and abs(gain) > self._least_effect(change.before),
        }
        if not any(holds.values()):
            return replace(change, status="ok" if change.has_moved else "unchanged")
        return replace(
            change,
            status="regressed" if gain < 0 else "improved",
            rules=tuple(name for name, held in holds.items() if held),
            noise_could_explain=None if change.queries and p is None else not is_significant,
        )

    def _least_effect(self, before: float) -> float:
        """The change that a test must show. A measure such as a cost may move by its tolerance."""
        if self.definition.default_tolerance is None:
            return self.drift.min_effect * abs(before)
        return amount(self.definition.tolerance or 0, before)

    def exceeded(self, change: Change) -> float | str | None:
        """The tolerance that the change is beyond, if any. A slice has the test alone."""
        tolerance = self.definition.tolerance
        if tolerance is None or change.slice:
            return None
        limits = [tolerance]
        if change.queries is None and not (self.definition.own_tolerance or type(tolerance) is str):
            limits.append(WHOLE_RUN_TOLERANCE)
        size = abs(_with_typical_rise(change).difference or 0)
        return next((limit for limit in limits if size > amount(limit, change.before or 0)), None)

    def _is_within_noise(self, change: Change, is_significant: bool) -> bool:
        """Whether a change beyond the tolerance fails its test. A stricter tolerance needs none."""
        limit = amount(self.definition.tolerance or 0, change.before or 0)
        is_default = self._has_default_tolerance or self.definition.default_tolerance is not None
        if is_significant or not (is_default or limit > DEFAULT_TOLERANCE):
            return False
        if self.is_estimate and change.p is not None:
            return abs(change.difference or 0) <= OPEN_SHARE * abs(change.before or 0)
        if self.traces is not None:
            # A day of ordinary size may have few ratings or sessions, and is not failed for that.
            is_enough = self.traces >= MIN_SLICE and (change.ratio or 0) < _SURE_RATIO
            return is_enough or change.detectable_drop is not None
        if change.queries_before is not None:
            # Too few queries can never be significant, and that must not pass a drop.
            is_enough = min(change.queries_before, change.queries or 0) >= MIN_SLICE
            return change.p is not None and (is_enough or change.detectable_drop is not None)
        return change.p_rerun is not None and change.p_rerun > self.drift.alpha / 2

    @property
    def _has_default_tolerance(self) -> bool:
        return self.definition.tolerance == DEFAULT_TOLERANCE and not self.definition.own_tolerance

    def describe_regression(self, name: str, change: Change, seeds_untested: bool) -> str:
        where = f" for {change.slice} ({change.queries} queries)" if change.slice else ""
        # A query's cost can be a small fraction of a cent.
        form = ".2g" if max(abs(change.before or 0), abs(change.after or 0)) < 0.001 else ".4f"
        text = f"{name} went from {change.before:{form}} to {change.after:{form}}{where}"
        if change.ratio is not None:
            text += f" (a typical trace's by a factor of {change.ratio:.3g})"
        if "large" not in change.rules:
            return f"{text}{_about_noise(change, seeds_untested)}."
        limit = self.exceeded(change) or 0
        text += f", worse by more than the tolerance of {spelt(limit)}"
        text += f"{_about_noise(change, seeds_untested)}."
        if (
            limit == DEFAULT_TOLERANCE
            and self._has_default_tolerance
            # The advice is of use only where the loss would pass under it.
            and abs(change.before or 0) > max(1, 10 * abs(change.difference or 0))
        ):
            text += (
                f" That default suits values from 0 to 1; for {name}, set a share, as in "
                f"drift.tolerances={{{name}:10%}}."
            )
        return text


def _with_typical_rise(change: Change) -> Change:
    """Replace a rise in a long-tailed mean, which a few outliers can make or hide.

    It becomes a typical trace's rise, or the least rise that the mean's interval allows.
    """
    if change.ratio is None or (change.ratio <= 1 and (change.difference or 0) <= 0):
        return change
    least = change.interval[0] if change.interval else 0
    return replace(change, difference=max((change.ratio - 1) * (change.before or 0), least, 0))


def _ruled_comparison(
    old: Side, new: Side, sides: Sides, drift: DriftSettings
) -> tuple[Comparison, dict[str, Rule]]:
    """With a status for each slice, and for each of the job's measures."""
    head, alike, recorded = sides.after.head, sides.alike, sides.recorded
    signs = {name: head.definitions[name].sign for name in alike}
    primary = next((name for name in alike if head.definitions[name].primary), None)
    given = old, new, sides.questions, signs, head.gated_measures, drift.alpha, primary
    if sides.are_paired:
        # One user's or one session's slice is a single cluster, which no test could speak about.
        owners = {own for own in sides.questions.slices if names_an_owner(own.partition("=")[0])}
        clusters = sides.questions.clusters
        alone = {
            label
            for label in owners
            if clusters is not None and not np.ptp(clusters[sides.questions.slices[label]])
        }
        found = compare_sides(
            *given,
            smallest=SMALLEST_NAMED_SLICE,
            unclustered=alone,
            recorded=recorded,
            unsliced=head.pooled_measures,
        )
    else:
        found = compare_samples(
            *given, sides.before.head.slice_samples or {}, recorded, head.pooled_measures
        )
    shares_alpha = any(change.has_moved and change.p is not None for change in found.slices)
    varied = {name for side in (old, new) for name, runs in side.replicates.items() if differ(runs)}
    rules = {
        name: Rule(
            definition,
            drift,
            name in varied or not sides.are_paired,
            shares_alpha,
            is_estimate=name in head.uncertainty,
        )
        for name, definition in head.definitions.items()
    }
    traces = min(len(side.query_ids) for side in (sides.before, sides.after))
    rules |= {name: replace(rules[name], is_noisy=True, traces=traces) for name in recorded}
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
    return replace(found, measures=measures, slices=slices), rules


def _near_misses(comparison: Comparison, rules: Mapping[str, Rule]) -> list[Check]:
    """A check that held, but that more runs of a random system could overturn."""
    for name, change in comparison.changes:
        rule = rules[name]
        drop = -change.gain(rule.definition.sign)
        if change.status != "ok" or drop <= 0 or change.queries_before or not rule.is_noisy:
            continue
        is_large = rule.exceeded(change) or drop > LARGE_SHARE * abs(change.before or 0)
        is_near = change.p is not None and change.p <= _NEAR * rule.drift.alpha
        if is_near or (is_large and not change.slice):
            return [Check.held(NEAR_MISS, f"The drop in {name} is within the runs' variation.")]
    return []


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


def _about_noise(change: Change, seeds_untested: bool) -> str:
    if change.queries is None:
        return "; it is a whole-run measure, which has no test"
    if change.p is None:
        return ""
    if change.noise_could_explain and change.p_rerun is not None:
        return "; the variation among runs is unlikely to explain it"
    if change.noise_could_explain:
        return (
            f"; on {change.queries} queries, noise could explain it (corrected p = {change.p:.2f})"
        )
    p = "< 0.001" if change.p < 0.001 else f"= {change.p:.3f}"
    noise = "the choice of queries" if seeds_untested else "noise"
    return f"; {noise} is unlikely to explain it (corrected p {p})"


def sample_notes(
    before: Baseline,
    after: Baseline,
    questions: Questions,
    comparison: Comparison,
    rules: Mapping[str, Rule],
) -> Iterator[Note]:
    yield from _passed_although_worse(before.head, comparison, rules)
    slices = questions.slices
    is_paired = all(change.queries_before is None for change in comparison.measures.values())
    fewest = SMALLEST_NAMED_SLICE if is_paired else MIN_SLICE
    # A small slice in which too little moved has been checked, and is not listed.
    checked = {label for label, rows in slices.items() if fewest <= len(rows) < MIN_SLICE}
    untested = len(slices) - len(checked | {change.slice for change in comparison.slices})
    if untested == len(slices):
        why = f"none has {fewest} measured queries" if slices else "the case has none"
        yield Note("no-slices", f"No slices were checked: {why}.")
    elif untested:
        text = f"{untested} of {len(slices)} slices have too few queries for a test."
        yield Note("small-slices", text)
    yield from _small_slices_that_lost(before, after, questions, comparison)
    yield from _about_clusters(comparison)


def _passed_although_worse(
    head: BaselineHead, comparison: Comparison, rules: Mapping[str, Rule]
) -> Iterator[Note]:
    not_gated = []
    for name, change in comparison.measures.items():
        rule = rules[name]
        drop = -change.gain(rule.definition.sign)
        if drop <= 0 or change.before is None:
            continue
        moved = f"{name} went from {change.before:.4f} to {change.after:.4f}"
        is_expected = rule.definition.ranks_systems or head.definitions[name].gated
        if change.status == "not-gated" and is_expected:
            if drop > rule.drift.min_effect * abs(change.before):
                not_gated.append(moved)
        elif change.status == "ok" and rule.exceeded(change) is not None:
            source = "seeds or repeats" if change.queries_before is None else "questions"
            source = "the logged clicks" if rule.is_estimate else source
            source = source if rule.traces is None else "traces"
            text = f"{moved}, beyond the tolerance but within the variation among {source}."
            yield Note(WITHIN_NOISE, text)
    if not_gated:
        yield Note(WORSE_NOT_GATED, f"Worse, and not gated: {'; '.join(not_gated)}.")
    dropped = [n for n, old in head.definitions.items() if old.gated and n not in rules]
    if dropped and all(rule.drift.measures is not None for rule in rules.values()):
        text = f"Gated in the baseline, and no longer measured: {', '.join(dropped)}."
        yield Note(WORSE_NOT_GATED, text)


def _small_slices_that_lost(
    before: Baseline, after: Baseline, questions: Questions, comparison: Comparison
) -> Iterator[Note]:
    """No test shows their loss, but the group that was harmed may be among them."""
    sliced = (n for n in after.head.gated_measures if not after.head.definitions[n].is_pooled)
    name = next((n for n in sliced if comparison.measures[n].queries), None)
    if name is None or comparison.measures[name].queries_before is not None:
        return
    definition, weights = after.head.definitions[name], questions.weights.get(name)
    losses, failed = [], {part.slice for part in comparison.slices if part.status == "regressed"}
    for label, rows in sorted(questions.slices.items()):
        if SMALLEST_NAMED_SLICE <= len(rows) < MIN_SLICE and label not in failed:
            sides = before.values[name][rows], after.values[name][rows]
            old, new = (mean_of(side, None if weights is None else weights[rows]) for side in sides)
            loss = 0 if old is None or new is None else definition.sign * (old - new)
            if loss > amount(definition.tolerance or 0, old or 0):
                losses.append((-loss, f"{label} ({len(rows)} queries) from {old:.4f} to {new:.4f}"))
    if worst := "; ".join(text for _, text in sorted(losses)[:_NAMED_SLICES]):
        text = f"Too small to show a drop, but worse on {name}: {worst}."
        yield Note("small-slices-worse", text)


def _about_clusters(comparison: Comparison) -> Iterator[Note]:
    thin = [
        change.slice or "the whole case"
        for _, change in comparison.changes
        if change.status == "ok" and (change.clusters or _FEW_CLUSTERS) < _FEW_CLUSTERS
    ]
    if names := list(dict.fromkeys(thin)):
        more = f" and {len(names) - _NAMED_SLICES} more" * (len(names) > _NAMED_SLICES)
        yield Note(
            "few-clusters",
            f"With under {_FEW_CLUSTERS} clusters, a test can hardly find a drop: "
            f"{', '.join(names[:_NAMED_SLICES])}{more}.",
        )
