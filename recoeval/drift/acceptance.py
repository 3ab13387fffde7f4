"""What a new baseline accepts, said before it replaces the old one and kept for its reviewer."""

from dataclasses import replace

from recoeval.core.job import DriftSettings
from recoeval.drift.comparing import compare, compare_baselines
from recoeval.drift.redaction import own_redactor, redactor_of, slice_hider
from recoeval.records.baseline import Acceptance, Baseline
from recoeval.records.results import Results
from recoeval.records.verdict import HEADLINE_CAVEATS, Finding


def _on_shared_queries(drift: DriftSettings) -> DriftSettings:
    return drift.model_copy(update={"queries": "shared", "allow": ("corpus",), "exact": False})


def _acceptance(old: Baseline, finding: Finding) -> Acceptance:
    reasons = *(note.text for note in finding.reasons), *finding.texts(*HEADLINE_CAVEATS)
    return Acceptance(old.head.fingerprints.results, finding.status, reasons)


def accepted_over(
    old: Baseline, new: Baseline, results: Results, drift: DriftSettings
) -> tuple[Baseline, Acceptance]:
    """The new baseline with its verdict against the old one, and that verdict."""
    acceptance = _acceptance(old, compare(old, results, _on_shared_queries(drift)))
    stored = acceptance
    if results.redact:
        redactor = redactor_of(new.head, results) or own_redactor(results)
        stored = slice_hider(results, redactor)(acceptance)
    # Accepting the same results again must not wipe out what they replaced.
    is_again = old.head.fingerprints.results == new.head.fingerprints.results
    kept = old.head.acceptance if is_again else stored
    return replace(new, head=replace(new.head, acceptance=kept)), acceptance


def acceptance_between(old: Baseline, new: Baseline) -> Acceptance:
    """The stored verdict has the slices, but other baselines may have come between the two."""
    stored = new.head.acceptance
    if stored is not None and stored.replaced == old.head.fingerprints.results:
        return stored
    found = _acceptance(old, compare_baselines(old, new, _on_shared_queries(DriftSettings())))
    is_news = stored is not None and stored != old.head.acceptance and stored.status == "regressed"
    return stored if stored is not None and is_news and found.status != "regressed" else found
