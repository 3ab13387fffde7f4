"""What a comparison did not test, and what got worse without failing the gate."""

from collections import Counter
from collections.abc import Iterator, Mapping

from recoeval.core.tolerances import amount
from recoeval.drift.baseline import SMALLEST_NAMED_SLICE
from recoeval.drift.rule import Rule
from recoeval.evaluation.comparison import MIN_SLICE
from recoeval.measures.measure import mean_of
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.comparison import Comparison
from recoeval.records.results import Questions, Results
from recoeval.records.verdict import WITHIN_NOISE, WORSE_NOT_GATED, Note

_NAMED_SLICES = 3
_FEW_CLUSTERS = 10
_OWNERS = ("user", "session", "customer", "visitor", "account", "conversation", "thread", "member")


def sample_notes(
    baseline: Baseline, results: Results, comparison: Comparison, rules: Mapping[str, Rule]
) -> Iterator[Note]:
    yield from _passed_although_worse(baseline.head, comparison, rules)
    slices = results.questions.slices
    untested = len(slices) - len({change.slice for change in comparison.slices})
    if not comparison.slices:
        why = f"none has {MIN_SLICE} measured queries" if slices else "the case has none"
        yield Note("no-slices", f"No slices were checked: {why}.")
    elif untested:
        text = f"{untested} of {len(slices)} slices have under {MIN_SLICE} queries: untested."
        yield Note("small-slices", text)
    yield from _small_slices_that_lost(baseline, results, comparison)
    yield from _about_clusters(results.questions, comparison)


def _passed_although_worse(
    head: BaselineHead, comparison: Comparison, rules: Mapping[str, Rule]
) -> Iterator[Note]:
    for name, change in comparison.measures.items():
        rule = rules[name]
        drop = -change.gain(rule.definition.sign)
        if drop <= 0 or change.before is None:
            continue
        moved = f"{name} went from {change.before:.4f} to {change.after:.4f}"
        is_expected = rule.definition.ranks_systems or head.definitions[name].gated
        if change.status == "not-gated" and is_expected:
            if drop > rule.drift.min_effect * abs(change.before):
                yield Note(WORSE_NOT_GATED, f"{moved}, which is worse, but it is not gated.")
        elif change.status == "ok" and rule.exceeded(change) is not None:
            source = "seeds or repeats" if change.clusters is None else "clusters"
            text = f"{moved}, beyond the tolerance but within the variation among {source}."
            yield Note(WITHIN_NOISE, text)
    dropped = [n for n, old in head.definitions.items() if old.gated and n not in rules]
    if dropped and all(rule.drift.measures is not None for rule in rules.values()):
        text = f"Gated in the baseline, and no longer measured: {', '.join(dropped)}."
        yield Note(WORSE_NOT_GATED, text)


def _small_slices_that_lost(
    baseline: Baseline, results: Results, comparison: Comparison
) -> Iterator[Note]:
    """They are not gated, but the group that was harmed may be among them."""
    report, questions = results.report, results.questions
    name = next((n for n in report.gated_measures if comparison.measures[n].queries), None)
    if name is None:
        return
    definition, weights = report.definitions[name], questions.weights.get(name)
    losses = []
    for label, rows in sorted(questions.slices.items()):
        if SMALLEST_NAMED_SLICE <= len(rows) < MIN_SLICE:
            sides = baseline.values[name][rows], results.responses.values[name][rows]
            old, new = (mean_of(side, None if weights is None else weights[rows]) for side in sides)
            loss = 0 if old is None or new is None else definition.sign * (old - new)
            if loss > amount(definition.tolerance or 0, old or 0):
                losses.append((-loss, f"{label} ({len(rows)} queries) from {old:.4f} to {new:.4f}"))
    if worst := "; ".join(text for _, text in sorted(losses)[:_NAMED_SLICES]):
        text = f"Too small to test, and not gated, but worse on {name}: {worst}."
        yield Note("small-slices-worse", text)


def _about_clusters(questions: Questions, comparison: Comparison) -> Iterator[Note]:
    if questions.clusters is None:
        repeating = Counter(
            label.partition("=")[0] for label, rows in questions.slices.items() if len(rows) > 1
        )
        for column in sorted(filter(names_an_owner, repeating))[:1]:
            yield Note("clusters-suggested", cluster_suggestion(column))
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


def names_an_owner(column: str) -> bool:
    return column.casefold().removesuffix("id").rstrip("_- ") in _OWNERS


def cluster_suggestion(column: str) -> str:
    return (
        f"Several queries have the same {column}, and the tests took them as independent, which "
        f"raises false alarms. Set case.cluster={column}."
    )
