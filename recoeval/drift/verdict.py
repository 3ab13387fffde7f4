"""A job's verdict under `drift=local`, `drift=gate` or `drift=none`, and with it the exit code."""

import shlex
from dataclasses import replace
from pathlib import Path

from recoeval.core.errors import Exit
from recoeval.core.job import DriftSettings, Label, RequireSettings
from recoeval.drift.baseline import baseline_to_store
from recoeval.drift.comparing import against_baseline
from recoeval.drift.limits import checked_limits, limit_caveats, limit_reasons
from recoeval.drift.store import LOCAL, write_baseline
from recoeval.records.baseline import Baseline
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.records.verdict import MET, BaselinePlace, Finding, Mode, Note, Verdict


def verdict_of(
    finding: Finding, results: Results, require: RequireSettings, mode: Mode, place: BaselinePlace
) -> Verdict:
    """The one place that turns results into an exit code."""
    limits = checked_limits(results, require)
    broken = limit_reasons(limits)
    fails_gate = mode == "gate" and (finding.status not in MET or bool(broken))
    # To ask for an old system and get no comparison is a failure under any option.
    lacks_old_side = finding.against is not None and finding.comparison is None
    has_failed = fails_gate or broken or lacks_old_side
    notes = *finding.notes, *limit_caveats(results, require)
    return Verdict(
        **vars(replace(finding, reasons=(*finding.reasons, *broken), notes=notes)),
        mode=mode,
        fails_gate=fails_gate,
        baseline=place,
        exit_code=max(results.report.exit_code, Exit.FAILED if has_failed else Exit.DONE),
        limits=limits,
    )


def accept_command(verdict: Verdict, folder: Path) -> str:
    is_local = verdict.mode == "local" and verdict.baseline.source != "accepted"
    return f"python -m recoeval accept {'--local ' * is_local}{shlex.quote(str(folder))}"


def finding_for(
    results: Results, drift: DriftSettings, label: Label, baseline: Baseline | None
) -> Finding:
    """Under `drift=local`, a sound run that has no baseline becomes the local one."""
    if (unchecked := why_not_compared(results.report, drift)) is not None:
        return unchecked
    if baseline is not None:
        return against_baseline(baseline, results, drift)
    if drift.type == "gate":
        text = f"There is no accepted baseline named {label.baseline}, so nothing was checked."
        return Finding("no-baseline", (Note("no-baseline", text),))
    if not results.report.is_sound:
        return _not_checked(
            "unsound", "There is no baseline, and a failed run does not become one."
        )
    if label.shares_baseline:
        text = "Several jobs share this baseline's name; accept one of them."
        return _not_checked("shared-name", text)
    created = baseline_to_store(results, label.baseline)
    if not write_baseline(LOCAL, created, replace=False):
        return _not_checked("created-elsewhere", "Another run has just created this baseline.")
    text = "This run is now the local baseline; nothing was compared."
    return Finding("baseline-created", (Note("baseline-created", text),))


def why_not_compared(report: Report, drift: DriftSettings) -> Finding | None:
    if drift.type == "none":
        return _not_checked("drift-none", "drift=none compares with no baseline.")
    if report.is_dry:
        return _not_checked("dry-run", "A dry run has no results to compare.")
    if not report.is_measured:
        return _not_checked("incomplete", "An incomplete run is not compared with a baseline.")
    return None


def _not_checked(code: str, text: str) -> Finding:
    return Finding("not-checked", (Note(code, text),))
