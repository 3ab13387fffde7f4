"""Compares a job's results with a baseline, or says why they cannot be compared.

Under `drift.queries=shared` both sides are cut to the queries that are the same on both. Notes say
what else differs: the gate's limits, the settings, the code and the machine.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Ints
from recoeval.model.hashing import canonical
from recoeval.model.job import DriftSettings
from recoeval.model.progress import stage
from recoeval.model.provider import MODELS, REPLACED_MODEL
from recoeval.model.records.results import Baseline, BaselineHead, Questions, Results
from recoeval.model.records.studies import config_changes
from recoeval.model.records.verdict import (
    CAUSE_UNTESTED,
    DATA_CHANGED,
    ON_SHARED_QUERIES,
    OTHER_MODELS,
    QUESTIONS_DIFFER,
    Check,
    Finding,
    Note,
    SettingChange,
    SharedQueries,
)
from recoeval.pipeline.evaluation.fingerprints import definition_part
from recoeval.pipeline.gate.checks import slice_gaps
from recoeval.pipeline.gate.finding import Sides, finding_on
from recoeval.store.baseline_file import cut_alike
from recoeval.store.baselines import (
    baseline_of,
    opened,
    opened_head,
    with_hashed_items,
    with_hashed_queries,
)
from recoeval.store.migrations import (
    with_revised_measures,
    with_self_matches,
    without_rehashed_groups,
)
from recoeval.store.redaction import KEYS_WITH_IDS, hidden_config, own_redactor, redactor_of

LIMITS = (
    *("tolerance", "tolerances", "min_effect", "alpha", "measures"),
    *("primary", "max_unanswered", "max_drop"),
)
_NAMED_FILES = 10
_SEED_KEYS = ("seed", "random_state", "random_seed")

_CORPUS_PARTS = {"corpus": "the corpus", "split": "the training set"}
RERUN = "In git, drift=gate runs the accepted system on today's data"
_LISTED = 1000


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
    code = changed_files or [name for name in finding.changed_files if name.endswith(".py")]
    finding = _given_the_models(finding, head, results, has_new_code=bool(code))
    if finding.comparison is None:
        return finding
    around = *limit_notes(drift), *context_notes(head, results, finding)
    return replace(finding, notes=(*around, *finding.notes))


def _given_the_models(
    finding: Finding, head: BaselineHead, results: Results, *, has_new_code: bool
) -> Finding:
    """Equal results do not make a system unchanged if its own client calls another model."""
    if REPLACED_MODEL in results.report.observations and has_new_code:
        text = f"Your code changed, and may now ask for another model. {REPLACED_MODEL}"
        return Finding((Check.not_made("replaced-model", text),))
    old, new = (side.fingerprint_parts.system.get(MODELS) for side in (head, results.report))
    if finding.status == "unchanged" and old and new and old != new:
        text = "No regression found: your code calls other models, and the results are the same."
        return finding.with_checks(
            [Check.held(OTHER_MODELS, text, "ok")], [Note(OTHER_MODELS, text)]
        )
    return finding


@stage("comparing the results")
def compare(baseline: Baseline, results: Results, drift: DriftSettings) -> Finding:
    finding = _on_shared_inputs(_sides(baseline, results), drift)
    if finding.comparison is None:
        return finding
    return finding.with_checks(*slice_gaps(opened_head(baseline.head, results), results))


def aligned(baseline: Baseline, results: Results) -> Sides:
    """Two sides that can be compared, with a row for each query that they share."""
    sides = _sides(baseline, results)
    is_same_data = sides.before.head.fingerprints.inputs == results.report.fingerprints.inputs
    if is_same_data and not _quotes_differ(baseline.head, sides.after.head):
        return sides
    return _cut(sides, shared_by(sides.before, sides.after, sides.questions))


class SharedSides(NamedTuple):
    before: Baseline
    after: Baseline
    questions: Questions
    queries: SharedQueries


def _cut(sides: Sides, shared: SharedSides) -> Sides:
    return replace(sides, before=shared.before, after=shared.after, questions=shared.questions)


def _sides(baseline: Baseline, results: Results) -> Sides:
    after = baseline_of(results)
    baseline = with_revised_measures(with_self_matches(opened(baseline, results), after), after)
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
    before, after = with_self_matches(before, after), with_self_matches(after, before)
    before = with_revised_measures(before, after)
    has_same_ids = before.head.redaction == after.head.redaction
    # A ratio of sums cannot be tested without its weights, so its means are compared alone.
    old, new = (
        replace(side, values={n: v for n, v in side.values.items() if n not in side.head.weighted})
        for side in cut_alike(before, after)
    )
    return _on_shared_inputs(Sides(old, new, Questions(after.query_ids), has_same_ids), drift)


def _on_shared_inputs(sides: Sides, drift: DriftSettings) -> Finding:
    """On all queries if the inputs are the same, or else on the shared ones if that is allowed."""
    before, after = sides.before, sides.after
    differing = differing_parts(*(side.head.fingerprint_parts.inputs for side in (before, after)))
    if drift.queries != "same" and _quotes_differ(before.head, after.head):
        differing.append("quotes")
    if not differing:
        return _on_the_same_inputs(sides, drift)
    if reasons := obstacles(before, after, differing, drift):
        return Finding(tuple(reasons))
    sides = replace(sides, has_other_labels=True)
    if drift.queries == "unpaired":
        finding = finding_on(replace(sides, are_paired=False), drift)
        return replace(finding, notes=(*finding.notes, *data_notes(differing)))
    shared = shared_by(before, after, sides.questions)
    if reasons := too_few(shared.queries, len(before.query_ids)):
        return Finding(tuple(reasons), queries=shared.queries)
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
    return Finding((Check.not_made("other-redaction-key", without_the_key(old, new)),))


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


def differing_parts(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def limit_notes(drift: DriftSettings) -> list[Note]:
    """Loosened limits can turn any gate green, so they are said wherever the verdict is."""
    defaults, own = (limits.model_dump(mode="json") for limits in (DriftSettings(), drift))
    changed = [f"drift.{key}={own[key]}" for key in LIMITS if own.get(key) != defaults.get(key)]
    text = f"The gate's limits are not the defaults: {', '.join(changed)}."
    return [Note("own-limits", text)] if changed else []


def has_untested_seeds(results: Results) -> bool:
    """The system is known to draw random numbers, and was trained under one seed alone."""
    repeats = results.report.system.repeats
    if results.config["drift"].get("type") == "gate" or results.provenance.unanswered_by_run:
        return False
    if repeats is not None and repeats.seeds and repeats.distinct_responses > 1:
        return False
    params = (results.config[group].get("params") or {} for group in ("retriever", "strategy"))
    takes_a_seed = any(key in own for own in params for key in _SEED_KEYS)
    return results.provenance.draws_random_numbers or takes_a_seed


def context_notes(head: BaselineHead, results: Results, finding: Finding) -> Iterator[Note]:
    yield from _what_differs(head, results, finding)
    if finding.status == "regressed" and has_untested_seeds(results):
        yield Note(
            "seeds-untested",
            "The system draws random numbers and ran under one seed, so training noise was not "
            "tested. Under drift=gate it is.",
        )
    then, now = head.environment, results.provenance.environment
    shared = sorted(then.keys() & now.keys())
    if moved := [f"{key} {then[key]} -> {now[key]}" for key in shared if then[key] != now[key]]:
        text = f"The environment differs from the baseline's: {', '.join(moved)}."
        yield Note("environment-differs", text)
    if head.lists_cut_at is not None and finding.status != "unchanged":
        text = f"Churn counts the first {head.lists_cut_at} items, as the baseline keeps no more."
        yield Note("lists-cut", text)
    if head.redaction and not redactor_of(head, results) and not finding.texts(QUESTIONS_DIFFER):
        text = "List churn is unknown: the baseline's ids were hashed with another key."
        yield Note("other-redaction-key", text)


def changed_code(head: BaselineHead, results: Results) -> tuple[str, ...]:
    """The user's own modules that differ, and the edited files that they read.

    A module that one side did not load counts only beside an edited one: in a sweep, the record of
    a job also has the modules of the jobs before it.
    """
    old, new, used = head.code or {}, results.provenance.code, results.provenance.footprint
    differing = differing_parts(old, new)
    modules = differing if any(path in old and path in new for path in differing) else []
    read = used.edited_since(head.footprint) if used else set()
    return tuple(sorted({*modules, *read}))


def _what_differs(head: BaselineHead, results: Results, finding: Finding) -> Iterator[Note]:
    old, new = head.fingerprint_parts, results.report.fingerprint_parts
    differing, files = differing_parts(old.system, new.system), finding.changed_files
    differing = without_rehashed_groups(differing, head, finding.config_diff)
    if differing:
        text = f"Changed in settings, files or declared version: {', '.join(differing)}."
        yield Note("system-differs", text)
    if files:
        more = f" and {len(files) - _NAMED_FILES} more" * (len(files) > _NAMED_FILES)
        yield Note("files-differ", f"Changed files: {', '.join(files[:_NAMED_FILES])}{more}.")
    seeds = head.config.get("seed"), results.config["seed"]
    if seeds[0] != seeds[1]:
        yield Note("seed-differs", f"The seed is {seeds[1]}, and the baseline's was {seeds[0]}.")
    has_moved = old.inputs == new.inputs and old.results["responses"] != new.results["responses"]
    if has_moved and not (differing or files or seeds[0] != seeds[1]):
        text = "The system's settings are the baseline's, so code or a service changed."
        if head.code:
            text += (
                " The modules of yours that it loaded are the same, but what they read may not be."
            )
        yield Note("responses-differ", text)
    elif finding.texts(QUESTIONS_DIFFER):
        return
    elif finding.status == "regressed" and (finding.config_diff or files):
        unknown = ", and this baseline does not record your code" * (head.code is None)
        text = f"A difference is not yet a cause{unknown}; `recoeval blame` tests each change."
        yield Note(CAUSE_UNTESTED, text)


def obstacles(
    before: Baseline, after: Baseline, differing: list[str], drift: DriftSettings
) -> list[Check]:
    """Why sides whose inputs differ in these parts cannot be compared, and the way that fits."""
    text = f"The inputs differ from the baseline's in: {', '.join(differing)}."
    has_new_corpus = not _CORPUS_PARTS.keys().isdisjoint(differing)
    if "request" in differing or "self_matches" in differing:
        way = f"A baseline cannot speak for another request. {RERUN}."
    elif has_new_corpus and not (drift.allow and drift.queries != "same"):
        way = (
            f"{RERUN}. To keep the stored baseline although the data may then be the cause of a "
            "change, set drift.queries=shared drift.allow=[corpus]."
        )
    elif drift.queries == "unpaired":
        return []
    elif drift.queries != "shared" and after.head.config["case"].get("type") == "traces":
        way = "To compare one day's questions with another's, set drift.queries=unpaired."
    elif drift.queries != "shared":
        way = f"To compare the queries that are unchanged, set drift.queries=shared. {RERUN}."
    elif before.digests is None or after.digests is None:
        way = (
            "Version 0.1.0 stored no digest for each query, which drift.queries=shared needs: "
            f"run the job and accept it once more, best on the old data. {RERUN}."
        )
    elif before.head.redaction != after.head.redaction:
        way = without_the_key(before.head, after.head)
    else:
        return []
    return [Check.not_made("inputs-differ", text), Check.not_made("how-to-compare", way)]


def without_the_key(before: BaselineHead, after: BaselineHead) -> str:
    """Why the queries of two sides with different keys cannot be paired."""
    if after.redaction is not None or before.redaction is None:
        return "The two baselines were not hashed with the same key, so their queries do not pair."
    if before.vault is None:
        return "Its queries were hashed with another key: set RECOEVAL_REDACT_KEY to that one."
    return (
        "Too little of the data is unchanged to recover the key that hashed the baseline's "
        f"queries. {RERUN}. Or accept a baseline under RECOEVAL_REDACT_KEY."
    )


def shared_by(before: Baseline, after: Baseline, questions: Questions) -> SharedSides:
    """`questions` are those of `after`, with their real ids."""
    assert before.digests is not None and after.digests is not None
    old_rows = dict(zip(before.query_ids, range(len(before.query_ids)), strict=True))
    same: dict[int, int] = {}
    added, edited = [], []
    for row, query in enumerate(after.query_ids):
        if (old := old_rows.pop(query, None)) is None:
            added.append(questions.ids[row])
        elif before.digests[old] == after.digests[row]:
            same[row] = old
        else:
            edited.append(questions.ids[row])
    lists = {"added": added, "removed": list(old_rows), "edited": edited}
    queries = SharedQueries(
        shared=len(same),
        counts={name: len(ids) for name, ids in lists.items()},
        added=tuple(added[:_LISTED]),
        removed=tuple(lists["removed"][:_LISTED]),
        edited=tuple(edited[:_LISTED]),
    )
    new_at, old_at = (np.fromiter(rows, np.int64, len(same)) for rows in (same, same.values()))
    kept = questions.take(new_at)
    return SharedSides(_on_rows(before, old_at, kept), _on_rows(after, new_at, kept), kept, queries)


def _on_rows(side: Baseline, rows: Ints, questions: Questions) -> Baseline:
    side = side.take(rows)
    means = {name: mean_of(own, questions.weights.get(name)) for name, own in side.values.items()}
    head = replace(side.head, measures=side.head.measures | canonical(means))
    return replace(side, head=head, query_ids=questions.ids)


def too_few(queries: SharedQueries, total: int) -> list[Check]:
    if 2 * queries.shared >= total:
        return []
    text = (
        f"Only {queries.shared:,} of the baseline's {total:,} queries are unchanged, which is "
        f"under half ({_changes(queries)}). {RERUN}."
    )
    return [Check.not_made("too-few-shared", text)]


def shared_notes(shared: SharedSides, differing: list[str]) -> list[Note]:
    notes, queries = [], shared.queries
    if any(queries.counts.values()):
        text = f"Compared on the {queries.shared:,} unchanged queries."
        notes.append(Note(ON_SHARED_QUERIES, f"{text} Not tested: {_changes(queries)}."))
        gated = shared.after.head.gated_measures
        if whole := [name for name in gated if name not in shared.after.values]:
            text = (
                f"Measured on all of each side's queries, as it has no value for each: {whole[0]}."
            )
            notes.append(Note("whole-run-on-other-queries", text))
    return [*notes, *data_notes(differing)]


def data_notes(differing: list[str]) -> list[Note]:
    if changed := [words for part, words in _CORPUS_PARTS.items() if part in differing]:
        text = f"{' and '.join(changed)} changed too, and may be the cause of any difference."
        return [Note(DATA_CHANGED, text.capitalize())]
    return []


def _changes(queries: SharedQueries) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in queries.counts.items() if count)
