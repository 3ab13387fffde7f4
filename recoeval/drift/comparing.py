"""A job's results against a baseline: whether they can be compared, and what else differs."""

from dataclasses import replace

from recoeval.core.job import DriftSettings
from recoeval.core.progress import stage
from recoeval.core.provider import MODELS, REPLACED_MODEL
from recoeval.drift.baseline import (
    baseline_of,
    opened,
    opened_head,
    with_hashed_items,
    with_hashed_queries,
)
from recoeval.drift.config_diff import config_changes
from recoeval.drift.cut_lists import cut_alike
from recoeval.drift.finding import Sides, finding_on
from recoeval.drift.gaps import slice_gaps
from recoeval.drift.notes import (
    changed_code,
    context_notes,
    differing_parts,
    has_untested_seeds,
    limit_notes,
)
from recoeval.drift.redaction import KEYS_WITH_IDS, hidden_config, own_redactor, redactor_of
from recoeval.drift.shared import (
    Shared,
    data_notes,
    obstacles,
    shared_by,
    shared_notes,
    too_few,
    without_the_key,
)
from recoeval.evaluation.fingerprints import SELF_MATCHES_KEPT, combined, definition_part
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import Questions, Results
from recoeval.records.verdict import OTHER_MODELS, Finding, Note, SettingChange


def against_baseline(
    baseline: Baseline,
    results: Results,
    drift: DriftSettings,
    changed_files: tuple[str, ...] | None = None,
) -> Finding:
    """With what differs beside the results: settings, code, limits and environment."""
    head = opened_head(baseline.head, results)
    finding = compare(baseline, results, drift)
    finding = replace(
        finding,
        config_diff=_config_diff(head, results),
        changed_files=changed_code(head, results) if changed_files is None else changed_files,
    )
    finding = _given_the_models(finding, head, results)
    if finding.comparison is None:
        return finding
    around = *limit_notes(drift), *context_notes(head, results, finding)
    return replace(finding, notes=(*around, *finding.notes))


def _given_the_models(finding: Finding, head: BaselineHead, results: Results) -> Finding:
    """Equal results do not make a system unchanged if its own client calls another model."""
    if REPLACED_MODEL in results.report.observations and finding.changed_files:
        text = f"Your code changed, and may now ask for another model. {REPLACED_MODEL}"
        return Finding("incomparable", (Note("replaced-model", text),))
    old, new = (side.fingerprint_parts.system.get(MODELS) for side in (head, results.report))
    if finding.status == "unchanged" and old and new and old != new:
        text = "No regression found: your code calls other models, and the results are the same."
        return replace(finding, status="ok", notes=(Note(OTHER_MODELS, text), *finding.notes))
    return finding


@stage("comparing the results")
def compare(baseline: Baseline, results: Results, drift: DriftSettings) -> Finding:
    finding = _on_shared_inputs(_sides(baseline, results), drift)
    if finding.comparison is None:
        return finding
    return finding.with_gaps(*slice_gaps(opened_head(baseline.head, results), results))


def aligned(baseline: Baseline, results: Results) -> Sides:
    """Two sides that can be compared, with a row for each query that they share."""
    sides = _sides(baseline, results)
    is_same_data = sides.before.head.fingerprints.inputs == results.report.fingerprints.inputs
    if is_same_data and not _quotes_differ(baseline.head, sides.after.head):
        return sides
    return _cut(sides, shared_by(sides.before, sides.after, sides.questions))


def _cut(sides: Sides, shared: Shared) -> Sides:
    return replace(sides, before=shared.before, after=shared.after, questions=shared.questions)


def _sides(baseline: Baseline, results: Results) -> Sides:
    after = baseline_of(results)
    baseline = _with_self_matches(opened(baseline, results), after)
    redactor = redactor_of(baseline.head, results)
    if redactor is not None:
        is_same_data = baseline.head.fingerprints.inputs == after.head.fingerprints.inputs
        is_same_data &= not _quotes_differ(baseline.head, after.head)
        if is_same_data:
            after = with_hashed_items(cut_alike(baseline, after)[1], redactor)
        else:
            after = with_hashed_queries(with_hashed_items(after, redactor), redactor)
        after = replace(after, head=replace(after.head, redaction=redactor.key_id))
    return Sides(
        *cut_alike(baseline, after),
        results.questions,
        has_same_ids=baseline.head.redaction == after.head.redaction,
        redactor=redactor,
        seeds_untested=has_untested_seeds(results),
    )


def compare_baselines(before: Baseline, after: Baseline, drift: DriftSettings) -> Finding:
    """Overall alone, since a baseline does not store which query is in which slice."""
    before, after = _with_self_matches(before, after), _with_self_matches(after, before)
    has_same_ids = before.head.redaction == after.head.redaction
    # A ratio of sums cannot be tested without its weights, so its means are compared alone.
    old, new = (
        replace(side, values={n: v for n, v in side.values.items() if n not in side.head.weighted})
        for side in cut_alike(before, after)
    )
    return _on_shared_inputs(Sides(old, new, Questions(after.query_ids), has_same_ids), drift)


def _with_self_matches(baseline: Baseline, other: Baseline) -> Baseline:
    """Add the part that releases up to 0.2.0 left out of a baseline that kept self-matches.

    0.1.0, which stored no digests, always kept them. It goes with either setting, since it does not
    say whether its data had any.
    """
    head, setting = baseline.head, other if baseline.digests is None else baseline
    if not setting.head.config["case"].get("keep_self_matches"):
        return baseline
    parts = head.fingerprint_parts
    parts = replace(parts, inputs={**parts.inputs, **SELF_MATCHES_KEPT})
    head = replace(head, fingerprint_parts=parts, fingerprints=combined(parts))
    return replace(baseline, head=head)


def _on_shared_inputs(sides: Sides, drift: DriftSettings) -> Finding:
    """On all queries if the inputs are the same, or else on the shared ones if that is allowed."""
    before, after = sides.before, sides.after
    differing = differing_parts(*(side.head.fingerprint_parts.inputs for side in (before, after)))
    if drift.queries != "same" and _quotes_differ(before.head, after.head):
        differing.append("quotes")
    if not differing:
        return _on_the_same_inputs(sides, drift)
    if reasons := obstacles(before, after, differing, drift):
        return Finding("incomparable", tuple(reasons))
    sides = replace(sides, has_other_labels=True)
    if drift.queries == "unpaired":
        finding = finding_on(replace(sides, are_paired=False), drift)
        return replace(finding, notes=(*finding.notes, *data_notes(differing)))
    shared = shared_by(before, after, sides.questions)
    if reasons := too_few(shared.queries, len(before.query_ids)):
        return Finding("incomparable", tuple(reasons), queries=shared.queries)
    finding = finding_on(_cut(sides, shared), drift)
    notes = *shared_notes(shared, differing), *finding.notes
    return replace(finding, notes=notes, queries=shared.queries)


def _on_the_same_inputs(sides: Sides, drift: DriftSettings) -> Finding:
    """Rows are paired by their position, unless a key that one side lacks has shuffled them."""
    old, new = sides.before.head, sides.after.head
    if sides.has_same_ids or not (old.vault or new.vault) or len(sides.before.query_ids) == 1:
        return finding_on(sides, drift)
    if old.fingerprint_parts.results == new.fingerprint_parts.results:
        return finding_on(replace(sides, before=sides.after), drift)
    return Finding("incomparable", (Note("other-redaction-key", without_the_key(old, new)),))


def _quotes_differ(before: BaselineHead, after: BaselineHead) -> bool:
    old, new = before.fingerprint_parts.measures, after.fingerprint_parts.measures
    pairs = ((old[name], new[name]) for name in old.keys() & new.keys())
    return any(a != b and definition_part(a) == definition_part(b) for a, b in pairs)


def _config_diff(head: BaselineHead, results: Results) -> tuple[SettingChange, ...]:
    old, new = head.config, results.config
    ignored: tuple[str, ...] = ("drift",)
    if head.redaction is None and results.redact:
        old, new = (hidden_config(config, own_redactor(results)) for config in (old, new))
    elif (redactor := redactor_of(head, results)) is not None:
        new = hidden_config(new, redactor)
    elif head.redaction is not None:
        ignored += KEYS_WITH_IDS
    return tuple(c for c in config_changes(old, new) if not c.key.startswith(ignored))
