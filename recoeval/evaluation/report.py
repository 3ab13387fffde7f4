"""Assemble a job's report, and say what its status means."""

from collections.abc import Mapping
from dataclasses import asdict

from recoeval.core.case import Case
from recoeval.core.errors import Exit
from recoeval.core.job import Job
from recoeval.evaluation import fingerprints
from recoeval.evaluation.design import Design
from recoeval.evaluation.results import FORMAT, SYSTEM, Json

EXIT_CODES = {
    "complete": Exit.DONE,
    "dry-run": Exit.DONE,
    "protocol-ready": Exit.DONE,
    "awaiting-owner-review": Exit.DONE,
    "invariants-violated": Exit.FAILED,
    "automated-checks-failed": Exit.FAILED,
    "incomplete": Exit.INCOMPLETE,
}
# Runs that answered every query and broke no rule. Only these are ranked or become baselines.
SOUND = ("complete", "awaiting-owner-review")
DRY = ("dry-run", "protocol-ready")


def statuses(case: Case, blocks: Mapping[str, Json], is_dry: bool) -> Json:
    checks = {**case.checks, **blocks[SYSTEM].get("checks", {})}
    is_protocol = "protocol" in case.offers
    status, review = "complete", "not-run"
    if any(block["counts"].get("failed") for block in blocks.values()):
        status = "incomplete"
    elif not all(checks.values()):
        status, review = "automated-checks-failed", "blocked-by-automated-checks"
    elif any(any(block["violations"].values()) for block in blocks.values()):
        status = "invariants-violated"
        review = "blocked-by-automated-checks" if is_protocol else review
    elif is_dry:
        status = "protocol-ready" if is_protocol else "dry-run"
    elif is_protocol:
        status, review = "awaiting-owner-review", "pending-owner-review"
    return {"status": status, "review_status": review}


def definitions(design: Design) -> dict[str, Json]:
    """`order` keeps the measures' order, which sorted keys would lose."""
    return {
        measure.name: {
            "order": order,
            "direction": measure.direction,
            "gated": measure.name in design.tested,
            "ranks_systems": measure.gated,
            "tolerance": design.tolerances.get(measure.name),
            "label": measure.label,
        }
        for order, measure in enumerate(design.measures)
    }


def in_order(report: Mapping[str, Json], having: str | None = None) -> list[str]:
    """The names of a report's measures; with `having`, those for which that flag is set."""
    entries = report["definitions"]
    names = sorted(entries, key=lambda name: entries[name]["order"])
    return [name for name in names if having is None or entries[name][having]]


def head(job: Job, case: Case, design: Design, parts: Mapping[str, Mapping[str, str]]) -> Json:
    request = case.request
    described = {
        "limit": request.limit,
        "constraints": [asdict(rule) for rule in request.constraints],
        "allow_seen": request.allow_seen,
        "min_score": request.min_score,
        **(asdict(request.playlist) if request.playlist else {}),
        **request.controls,
    }
    optional = {
        "checks": case.checks,
        "review_questions": case.review_questions,
        "slices": {name: len(rows) for name, rows in sorted(case.slices.items())[:200]},
    }
    return {
        "format": FORMAT,
        "case": {
            **case.details,
            **{key: value for key, value in optional.items() if value},
            "name": job.case_name,
            "version": case.version,
            "seed": job.seed,
            "queries": len(case.queries),
            "request": described,
        },
        "fingerprints": {name: fingerprints.combined(name, part) for name, part in parts.items()},
        "fingerprint_parts": parts,
        "definitions": definitions(design),
        "dialect": job.dialect,
        "human": {case.human_measure: "unmeasured"},
    }
