"""A job's verdict under `drift=local`, `drift=gate` or `drift=none`."""

import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from recoeval.core.canonical import canonical
from recoeval.core.job import DriftSettings
from recoeval.drift.baseline import baseline_of
from recoeval.drift.comparing import Finding, against_baseline
from recoeval.drift.store import LOCAL, Found, write_baseline
from recoeval.evaluation.report import DRY, SOUND
from recoeval.evaluation.results import FORMAT, Json, Results

MET = ("unchanged", "ok", "improved")


@dataclass(frozen=True)
class Claim:
    """A job's claim on a baseline's name. In a parameter sweep several jobs share one name."""

    name: str
    is_shared: bool = False


def verdict_for(results: Results, drift: DriftSettings, claim: Claim, found: Found | None) -> Json:
    finding = _find(results, drift, claim, found)
    return as_verdict(finding, drift.type, claim, found.source if found else None)


def as_verdict(finding: Finding, mode: str, claim: Claim, source: str | None) -> Json:
    verdict: Json = canonical(
        {
            "format": FORMAT,
            **asdict(replace(finding, comparison=None)),
            "comparison": finding.comparison,
            "mode": mode,
            "fails_gate": mode == "gate" and finding.status not in MET,
            "baseline": {"name": claim.name, "source": source, "shared": claim.is_shared},
        }
    )
    return verdict


def accept_command(verdict: Json, folder: Path) -> str:
    is_local = verdict["mode"] == "local" and verdict["baseline"]["source"] != "accepted"
    return f"python -m recoeval accept {'--local ' * is_local}{shlex.quote(str(folder))}"


def _find(results: Results, drift: DriftSettings, claim: Claim, found: Found | None) -> Finding:
    status = results.report["status"]
    if drift.type == "none":
        return Finding("not-checked", ["drift=none compares with no baseline."])
    if status in DRY:
        return Finding("not-checked", ["A dry run has no results to compare."])
    if status == "incomplete":
        return Finding("not-checked", ["An incomplete run is not compared with a baseline."])
    if found is not None:
        return against_baseline(found.baseline, results, drift)
    if drift.type == "gate":
        reason = f"There is no accepted baseline named {claim.name}, so nothing was checked."
        return Finding("no-baseline", [reason])
    if status not in SOUND:
        return Finding(
            "not-checked", ["There is no baseline, and a failed run does not become one."]
        )
    if claim.is_shared:
        return Finding(
            "not-checked", ["Several jobs share this baseline's name; accept one of them."]
        )
    baseline = baseline_of(results, claim.name, redact=results.config["output"]["redact"])
    if not write_baseline(LOCAL, baseline, replace=False):
        return Finding("not-checked", ["Another run has just created this baseline."])
    return Finding(
        "baseline-created", ["This run is now the local baseline; nothing was compared."]
    )
