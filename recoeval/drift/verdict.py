"""A job's verdict under `drift=local`, `drift=gate` or `drift=none`, and with it the exit code."""

import shlex
from pathlib import Path
from typing import Literal

from recoeval.core.errors import Exit
from recoeval.core.job import DriftSettings, Label
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import against_baseline
from recoeval.drift.store import LOCAL, write_baseline
from recoeval.records.baseline import Baseline
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.records.verdict import MET, BaselinePlace, Finding, Note, Verdict


def verdict_of(
    finding: Finding,
    report: Report,
    mode: Literal["local", "gate", "none", "diff"],
    place: BaselinePlace,
) -> Verdict:
    """The one place that turns results into an exit code."""
    fails_gate = mode == "gate" and finding.status not in MET
    code = max(report.exit_code, Exit.FAILED if fails_gate else Exit.DONE)
    return Verdict(
        **vars(finding), mode=mode, fails_gate=fails_gate, baseline=place, exit_code=code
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
    created = baseline_of(results, label.baseline, redact=results.redact)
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
