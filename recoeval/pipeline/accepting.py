"""Works out what a new baseline accepts, to be shown before it is written and kept for reviewers.

A run is judged as the gate would judge it, so that a loss against the base or on newer data is
known too. Nothing here calls a paid model.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.validation import stored_drift
from recoeval.io import git
from recoeval.model.errors import RecoevalError
from recoeval.model.hashing import canonical
from recoeval.model.job import DriftSettings
from recoeval.model.records.results import Acceptance, Baseline, Results
from recoeval.model.records.verdict import (
    ACCEPTED_LOSS,
    ANCHOR,
    ON_SHARED_QUERIES,
    UNJUDGED_COULD_EXPLAIN,
    WHOSE_LOSS,
    WORSE_NOT_GATED,
    Finding,
    Verdict,
)
from recoeval.pipeline.against.old_config import quiet
from recoeval.pipeline.comparisons import compared, references_of
from recoeval.pipeline.gate.comparing import compare, compare_baselines
from recoeval.pipeline.old_systems import is_same_system
from recoeval.pipeline.workspace import NewSide, Workspace, temporary_workspace
from recoeval.store.redaction import own_redactor, redactor_of, slice_hider

_KEPT_NOTES = (WHOSE_LOSS, UNJUDGED_COULD_EXPLAIN, WORSE_NOT_GATED, ON_SHARED_QUERIES)
_ADVICE_TO_ACCEPT = re.compile(r" (If [^.]*, run `recoeval accept[^`]*`|Accept this run)\.$")


def judged(
    results: Results, verdict: Verdict, old: Baseline | None, *, is_current: bool
) -> Finding:
    """Return what the gate finds of a finished run, or else the comparison with `old` alone.

    A verdict `is_current` if the baseline has not been replaced since it was given.
    """
    finding = verdict if is_current and verdict.mode == "gate" else Finding(())
    if not finding.checks and git.is_in_repository():
        with temporary_workspace() as workspace, suppress(RecoevalError), quiet():
            if side := _side_of(results, verdict.baseline.name, workspace):
                finding = compared(references_of(side, old), results, confirm=False).finding
    is_open = any((c.comparison, c.state) == ("accepted", "not-made") for c in finding.checks)
    if old is None or finding.losses or (finding.comparison and not is_open):
        return finding
    stored = compare_as_accepted(old, results)
    return finding if finding.comparison and not stored.losses else stored


def compare_as_accepted(old: Baseline, results: Results) -> Finding:
    drift = _on_shared_queries(stored_drift(results.config))
    found, unpaired = compare(old, results, drift), drift.model_copy(update={"queries": "unpaired"})
    if found.comparison is None and results.is_of_traces:
        found = compare(old, results, unpaired)
    elif found.comparison is None and not is_same_system(old.head, results):
        # The data may explain a drop, but so may the new system, and only its author can say.
        apart = compare(old, results, unpaired)
        found = apart if apart.status == "regressed" else found
    return replace(found, checks=found.checks_against("accepted"))


def _side_of(results: Results, name: str, workspace: Workspace) -> NewSide | None:
    """The job that gave these results, as a gate, if today's configs and data still make it."""
    if results.config["provider"].get("type") == "live" or results.provenance.overrides is None:
        return None
    given = results.provenance.overrides
    # An experiment's own swept values are among the overrides, and have to stay the experiment's.
    for overrides in ([own for own in given if own.startswith(("experiment=", "drift"))], given):
        with suppress(RecoevalError):
            invocation = expand(overrides, Library(Path.cwd()), multirun=True)
            for job in jobs_of(invocation):
                if canonical(job.config) == canonical(results.config):
                    drift = job.drift.model_copy(update={"type": "gate", "latency": None})
                    job = replace(job, drift=drift, label=replace(job.label, baseline=name))
                    if getattr(job.case, "write_split", None) is not None:
                        job = replace(job, case=job.case.model_copy(update={"write_split": None}))
                    side = NewSide(job, invocation.job_configs[job.label.source], workspace)
                    return side if _has_its_data(side, results) else None
    return None


def _has_its_data(side: NewSide, results: Results) -> bool:
    return side.workspace.prepare(side.job).input_parts == results.report.fingerprint_parts.inputs


def acceptance_of(finding: Finding, old: Baseline | None, reason: str | None = None) -> Acceptance:
    """What a finding says of the comparisons that a new baseline settles."""
    checks = tuple(check for check in finding.checks if check.comparison not in ("", ANCHOR))
    own = replace(finding, checks=checks)
    faults = (_ADVICE_TO_ACCEPT.sub("", note.text) for note in own.reasons)
    reasons = *faults, *own.texts(*_KEPT_NOTES)
    replaced = old.head.fingerprints.results if old else ""
    return Acceptance(replaced, own.status, reasons, reason, tuple(c.text for c in own.losses))


def with_acceptance(
    new: Baseline, results: Results, old: Baseline | None, finding: Finding, given: Acceptance
) -> Baseline:
    """Add to a new baseline what it accepts, with what this change has accepted before."""
    if results.redact:
        redactor = redactor_of(new.head, results) or own_redactor(results)
        given = slice_hider(results, redactor)(given)
    before = old.head.acceptance if old else None
    is_again = old is not None and old.head.fingerprints.results == new.head.fingerprints.results
    is_pending = any(check.code == ACCEPTED_LOSS for check in finding.checks)
    kept: Acceptance | None = given
    if not given.reason and (is_again or is_pending):
        kept = before
    elif before is not None and before.reason and is_pending:
        reason = "; ".join(dict.fromkeys([before.reason, given.reason or ""]))
        reasons, losses = before.reasons + given.reasons, before.losses + given.losses
        kept = replace(before, reason=reason, reasons=reasons, losses=losses)
    return replace(new, head=replace(new.head, acceptance=kept))


def _on_shared_queries(drift: DriftSettings) -> DriftSettings:
    return drift.model_copy(update={"queries": "shared", "allow": ("corpus",), "exact": False})


def acceptance_between(old: Baseline, new: Baseline) -> Acceptance:
    """The stored verdict has the slices, but other baselines may have come between the two."""
    stored = new.head.acceptance
    if stored is not None and stored.replaced == old.head.fingerprints.results:
        return stored
    found = compare_baselines(old, new, _on_shared_queries(DriftSettings()))
    own = acceptance_of(replace(found, checks=found.checks_against("accepted")), old)
    is_news = stored is not None and stored != old.head.acceptance and stored.status == "regressed"
    return stored if stored is not None and is_news and own.status != "regressed" else own
