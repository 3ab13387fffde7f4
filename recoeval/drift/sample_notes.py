"""What a comparison did not test, and what got worse without failing the gate."""

from collections.abc import Iterator, Mapping

from recoeval.core.tolerances import amount
from recoeval.drift.baseline import SMALLEST_NAMED_SLICE
from recoeval.drift.rule import Rule
from recoeval.evaluation.clusters import suggestion
from recoeval.evaluation.comparison import MIN_SLICE
from recoeval.measures.measure import mean_of
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.comparison import Comparison
from recoeval.records.results import Questions
from recoeval.records.verdict import WITHIN_NOISE, WORSE_NOT_GATED, Note

_NAMED_SLICES = 3
_FEW_CLUSTERS = 10


def sample_notes(
    before: Baseline,
    after: Baseline,
    questions: Questions,
    comparison: Comparison,
    rules: Mapping[str, Rule],
) -> Iterator[Note]:
    yield from _passed_although_worse(before.head, comparison, rules)
    slices = questions.slices
    untested = len(slices) - len({change.slice for change in comparison.slices})
    if not comparison.slices:
        why = f"none has {MIN_SLICE} measured queries" if slices else "the case has none"
        yield Note("no-slices", f"No slices were checked: {why}.")
    elif untested:
        text = f"{untested} of {len(slices)} slices have under {MIN_SLICE} queries: untested."
        yield Note("small-slices", text)
    yield from _small_slices_that_lost(before, after, questions, comparison)
    yield from _about_clusters(questions, comparison)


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
            source = "seeds or repeats" if change.clusters is None else "clusters"
            source = source if change.queries_before is None else "questions"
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
    """They are not gated, but the group that was harmed may be among them."""
    name = next((n for n in after.head.gated_measures if comparison.measures[n].queries), None)
    if name is None or comparison.measures[name].queries_before is not None:
        return
    definition, weights = after.head.definitions[name], questions.weights.get(name)
    losses = []
    for label, rows in sorted(questions.slices.items()):
        if SMALLEST_NAMED_SLICE <= len(rows) < MIN_SLICE:
            sides = before.values[name][rows], after.values[name][rows]
            old, new = (mean_of(side, None if weights is None else weights[rows]) for side in sides)
            loss = 0 if old is None or new is None else definition.sign * (old - new)
            if loss > amount(definition.tolerance or 0, old or 0):
                losses.append((-loss, f"{label} ({len(rows)} queries) from {old:.4f} to {new:.4f}"))
    if worst := "; ".join(text for _, text in sorted(losses)[:_NAMED_SLICES]):
        text = f"Too small to test, and not gated, but worse on {name}: {worst}."
        yield Note("small-slices-worse", text)


def _about_clusters(questions: Questions, comparison: Comparison) -> Iterator[Note]:
    if questions.clusters is None:
        repeating = [
            name.partition("=")[0] for name, rows in questions.slices.items() if len(rows) > 1
        ]
        yield from (Note("clusters-suggested", text) for text in suggestion(repeating))
        return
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
