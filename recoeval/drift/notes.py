"""What a reader of a verdict should know beside its status."""

from recoeval.core.job import DriftSettings
from recoeval.drift.baseline import Baseline, environment_of
from recoeval.drift.redaction import Redactor
from recoeval.evaluation.comparison import MIN_SLICE, signs_of
from recoeval.evaluation.report import in_order
from recoeval.evaluation.results import Json, Results
from recoeval.measures.measure import mean_of

_LIMITS = ("tolerance", "tolerances", "min_effect", "alpha", "measures")
# A smaller slice's name could single out a person, and its mean says little.
_SMALLEST_NAMED = 5
_NAMED_SLICES = 3


def differing_parts(old: Json, new: Json) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def limit_notes(drift: DriftSettings) -> list[str]:
    """Loosened limits can turn any gate green, so they are said wherever the verdict is."""
    defaults = DriftSettings().model_dump(mode="json")
    own = {key: value for key, value in drift.model_dump(mode="json").items() if key in _LIMITS}
    changed = [f"drift.{key}={value}" for key, value in own.items() if value != defaults[key]]
    return [f"The gate's limits are not the defaults: {', '.join(changed)}."] if changed else []


def context_notes(
    baseline: Baseline, results: Results, comparison: Json, is_same: bool
) -> list[str]:
    notes = []
    old, new = baseline.head["fingerprint_parts"], results.report["fingerprint_parts"]
    if differing := differing_parts(old["system"], new["system"]):
        notes.append(f"Changed in settings, files or declared version: {', '.join(differing)}.")
    elif not is_same:
        notes.append("The system's settings are the baseline's, so code or a service changed.")
    slices = results.questions.slices
    untested = len(slices) - len({entry["slice"] for entry in comparison["slices"]})
    if not comparison["slices"]:
        why = f"none has {MIN_SLICE} measured queries" if slices else "the case has none"
        notes.append(f"No slices were checked: {why}.")
    elif untested:
        notes.append(
            f"{untested} of {len(slices)} slices have under {MIN_SLICE} queries: untested."
        )
    notes += _small_slices_that_lost(baseline, results, comparison)
    then, now = baseline.head["environment"], environment_of(results.provenance)
    shared = sorted(then.keys() & now.keys())
    if moved := [
        f"{name} {then[name]} -> {now[name]}" for name in shared if then[name] != now[name]
    ]:
        notes.append(f"The environment differs from the baseline's: {', '.join(moved)}.")
    if baseline.head["redaction"] not in (None, Redactor().key_id):
        notes.append("List churn is unknown: the baseline's ids were hashed with another key.")
    return notes


def _small_slices_that_lost(baseline: Baseline, results: Results, comparison: Json) -> list[str]:
    """They are not gated, but the group that was harmed may be among them."""
    report, questions = results.report, results.questions
    tested = [name for name in in_order(report) if "p" in comparison["measures"][name]]
    if not tested:
        return []
    name = tested[0]
    sign, weights = signs_of(report["definitions"])[name], questions.weights.get(name)
    losses = []
    for label, rows in sorted(questions.slices.items()):
        if _SMALLEST_NAMED <= len(rows) < MIN_SLICE:
            sides = baseline.values[name][rows], results.responses.values[name][rows]
            old, new = (mean_of(side, None if weights is None else weights[rows]) for side in sides)
            loss = 0 if old is None or new is None else sign * (old - new)
            if loss > report["definitions"][name]["tolerance"]:
                losses.append((-loss, f"{label} ({len(rows)} queries) from {old:.4f} to {new:.4f}"))
    worst = "; ".join(text for _, text in sorted(losses)[:_NAMED_SLICES])
    return [f"Too small to test, and not gated, but worse on {name}: {worst}."] if losses else []
