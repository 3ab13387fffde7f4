"""A job's results as a baseline."""

from dataclasses import replace

import numpy as np

from recoeval.core.progress import stage
from recoeval.drift.redaction import Redactor
from recoeval.evaluation.comparison import Side
from recoeval.evaluation.unpaired import slice_samples
from recoeval.records.baseline import Baseline, BaselineHead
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
        slice_samples=slice_samples(Side.of(results), questions) if is_unpaired else None,
    )
    own = responses.values, responses.items, responses.has_text, responses.replicates
    return Baseline(head, questions.ids, *own, questions.digests)


@stage("making the baseline")
def baseline_to_store(results: Results, name: str) -> Baseline:
    baseline = baseline_of(results, name)
    baseline = replace(baseline, head=replace(baseline.head, intervals=mean_intervals(results)))
    return redacted(baseline) if results.redact else baseline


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


def redacted(baseline: Baseline) -> Baseline:
    redactor, digests = Redactor(), baseline.digests
    config = redactor.config(baseline.head.config)
    return replace(
        with_hashed_items(baseline),
        head=replace(baseline.head, config=config, redaction=redactor.key_id),
        query_ids=redactor.each(baseline.query_ids),
        digests=digests and [hashed[:_DIGEST_LENGTH] for hashed in redactor.each(digests)],
    )


def with_hashed_items(baseline: Baseline) -> Baseline:
    items = baseline.items
    return replace(baseline, items=IdRows(items.offsets, Redactor().each(items.flat)))
