"""A job's results as a baseline, and the way to its redacted form and back."""

from dataclasses import replace

import numpy as np

from recoeval.core.progress import stage
from recoeval.core.secrets import holds_a_secret
from recoeval.drift.baseline_file import BASELINE_FILE
from recoeval.drift.redaction import (
    Redactor,
    column_key_to_store,
    column_redactor_of,
    guessable_parts,
    hidden_config,
    key_to_store,
    redactor_of,
    slice_hider,
)
from recoeval.evaluation.comparison import Side
from recoeval.evaluation.fingerprints import combined, values_hash
from recoeval.evaluation.unpaired import slice_samples
from recoeval.records.baseline import Baseline, BaselineHead, Vault
from recoeval.records.results import IdRows, Results
from recoeval.stats.paired import Paired

# A smaller slice's name could single out a person, and its mean says little.
SMALLEST_NAMED_SLICE = 5
_DIGEST_LENGTH = 8


def baseline_of(results: Results, name: str = "") -> Baseline:
    """With real ids, to be compared in memory."""
    report, responses, questions = results.report, results.responses, results.questions
    sizes = {label: len(rows) for label, rows in questions.slices.items()}
    is_unpaired = results.is_of_traces or results.config["drift"].get("queries") == "unpaired"
    head = BaselineHead(
        name=name,
        experiment=results.experiment,
        measures=report.system.measures,
        fingerprints=report.fingerprints,
        fingerprint_parts=report.fingerprint_parts,
        definitions=report.definitions,
        weighted=tuple(sorted(questions.weights)),
        config={key: value for key, value in results.config.items() if key != "drift"},
        environment=results.provenance.environment,
        redaction=None,
        slices={label: size for label, size in sizes.items() if size >= SMALLEST_NAMED_SLICE},
        code=results.provenance.code,
        query_count=len(questions.ids),
        hides_secrets=holds_a_secret(results.config),
        unnamed_slices=report.case.unnamed_slices,
        slice_samples=slice_samples(Side.of(results), questions) if is_unpaired else None,
    )
    own = responses.values, responses.items, responses.has_text, responses.replicates
    return Baseline(head, questions.ids, *own, questions.digests)


@stage("making the baseline")
def baseline_to_store(
    results: Results, name: str, replaced: BaselineHead | None = None
) -> Baseline:
    baseline = baseline_of(results, name)
    baseline = replace(baseline, head=replace(baseline.head, intervals=mean_intervals(results)))
    if not results.redact:
        return baseline
    redactor, vault = key_to_store(results, replaced)
    head = redacted_head(baseline.head, results, redactor, vault)
    baseline = with_hashed_queries(with_hashed_items(baseline, redactor), redactor)
    if vault is not None:
        # In the order of the ids, the seventh row would be user 7's.
        baseline = baseline.take(np.argsort(baseline.query_ids, kind="stable"))
        head = replace(head, stored_values=values_hash(baseline.values))
    return replace(baseline, head=head)


def mean_intervals(results: Results) -> dict[str, tuple[float, float]]:
    """The 95% interval of each mean that has one, with clusters where the case has them."""
    questions, intervals = results.questions, {}
    for name, values in results.responses.values.items():
        if (mean := results.report.system.measures[name]) is None:
            continue
        measured = ~np.isnan(values)
        deviations = (values[measured] - mean).round(12)
        if (weights := questions.weights.get(name)) is not None:
            deviations *= weights[measured] / weights[measured].mean()
        clusters = None if questions.clusters is None else questions.clusters[measured]
        if (bounds := Paired.of(deviations, clusters).interval(0.05)) is not None:
            intervals[name] = round(mean + bounds[0], 6), round(mean + bounds[1], 6)
    return intervals


def redacted_head(
    head: BaselineHead, results: Results, redactor: Redactor, vault: Vault | None = None
) -> BaselineHead:
    hide, config = slice_hider(results, redactor), hidden_config(head.config, redactor)
    if vault is not None:
        inputs = head.fingerprint_parts.inputs
        head = _with_inputs(head, {p: redactor(inputs[p]) for p in guessable_parts(results)})
    samples, vaults = head.slice_samples or {}, {}
    for column in head.unnamed_slices if vault and samples else ():
        if (found := column_key_to_store(column, results, redactor)) is not None:
            own, vaults[column] = found
            samples = {
                own.slice(k) if k.startswith(f"{column}=") else k: v for k, v in samples.items()
            }
    return replace(
        head,
        slice_vaults=vaults,
        config=config,
        redaction=redactor.key_id,
        vault=vault,
        slices=hide(head.slices),
        slice_samples=head.slice_samples and hide(samples),
    )


def _with_inputs(head: BaselineHead, changed: dict[str, str]) -> BaselineHead:
    parts = replace(head.fingerprint_parts, inputs=head.fingerprint_parts.inputs | changed)
    return replace(head, fingerprint_parts=parts, fingerprints=combined(parts)) if changed else head


def with_hashed_queries(baseline: Baseline, redactor: Redactor) -> Baseline:
    digests = baseline.digests
    return replace(
        baseline,
        query_ids=redactor.each(baseline.query_ids),
        digests=digests and [hashed[:_DIGEST_LENGTH] for hashed in redactor.each(digests)],
    )


def with_hashed_items(baseline: Baseline, redactor: Redactor) -> Baseline:
    items = baseline.items
    return replace(baseline, items=IdRows(items.offsets, redactor.each(items.flat)))


def opened_head(head: BaselineHead, results: Results) -> BaselineHead:
    """A stored head with the real slice labels and input hashes, where these results have them."""
    redactor = redactor_of(head, results)
    keys = redactor, *(column_redactor_of(head, column, results) for column in head.slice_vaults)
    labels = {key.slice(own): own for key in keys if key for own in results.questions.slices}
    slices, samples = head.slices, head.slice_samples
    head = replace(
        head,
        slices=slices and {labels.get(key, key): own for key, own in slices.items()},
        slice_samples=samples and {labels.get(key, key): own for key, own in samples.items()},
    )
    if redactor is None:
        return head
    stored, real = head.fingerprint_parts.inputs, results.report.fingerprint_parts.inputs
    return _with_inputs(head, {p: own for p, own in real.items() if redactor(own) == stored.get(p)})


def opened(baseline: Baseline, results: Results) -> Baseline:
    """A stored baseline under its opened head. On the same inputs, its rows are in their order."""
    head = opened_head(baseline.head, results)
    baseline, redactor = replace(baseline, head=head), redactor_of(head, results)
    is_same_data = head.fingerprints.inputs == results.report.fingerprints.inputs
    if head.vault is None or redactor is None or not is_same_data:
        return baseline
    rows = {query: row for row, query in enumerate(baseline.query_ids)}
    try:
        return baseline.take(np.array([rows[redactor(query)] for query in results.questions.ids]))
    except KeyError:
        raise BASELINE_FILE.damaged("it lacks one of its queries", head.name) from None
