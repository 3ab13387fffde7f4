"""A job's results as a baseline."""

from recoeval.drift.redaction import Redactor
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import IdRows, Results

# A smaller slice's name could single out a person, and its mean says little.
SMALLEST_NAMED_SLICE = 5


def baseline_of(results: Results, name: str, *, redact: bool) -> Baseline:
    report, responses, redactor = results.report, results.responses, Redactor()
    config = redactor.config(results.config) if redact else results.config
    sizes = {label: len(rows) for label, rows in results.questions.slices.items()}
    head = BaselineHead(
        name=name,
        experiment=results.experiment,
        measures=report.system.measures,
        fingerprints=report.fingerprints,
        fingerprint_parts=report.fingerprint_parts,
        definitions=report.definitions,
        weighted=tuple(sorted(results.questions.weights)),
        config={key: value for key, value in config.items() if key != "drift"},
        environment=results.provenance.environment,
        redaction=redactor.key_id if redact else None,
        slices={label: size for label, size in sizes.items() if size >= SMALLEST_NAMED_SLICE},
        code=results.provenance.code,
    )
    ids, items = results.questions.ids, responses.items
    if redact:
        ids, items = redactor.each(ids), IdRows(items.offsets, redactor.each(items.flat))
    return Baseline(head, ids, responses.values, items, responses.has_text, responses.replicates)
