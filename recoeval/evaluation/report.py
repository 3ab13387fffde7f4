"""The parts of a job's report that describe its case, and the status that follows from its runs."""

from collections.abc import Mapping
from dataclasses import asdict

from recoeval.core.canonical import canonical
from recoeval.core.case import Case
from recoeval.core.job import Job
from recoeval.records.report import SYSTEM, CaseReport, ReviewStatus, Status, SystemReport

_LISTED_SLICES = 200


def statuses(
    case: Case, systems: Mapping[str, SystemReport], is_dry: bool
) -> tuple[Status, ReviewStatus]:
    is_protocol = "protocol" in case.offers
    if any(system.failed for system in systems.values()):
        return "incomplete", "not-run"
    if not all({**case.checks, **systems[SYSTEM].checks}.values()):
        return "automated-checks-failed", "blocked-by-automated-checks"
    if any(any(system.violations.values()) for system in systems.values()):
        return "invariants-violated", "blocked-by-automated-checks" if is_protocol else "not-run"
    if is_dry:
        return "protocol-ready" if is_protocol else "dry-run", "not-run"
    if is_protocol:
        return "awaiting-owner-review", "pending-owner-review"
    return "complete", "not-run"


def case_report(job: Job, case: Case) -> CaseReport:
    request = case.request
    described = {
        "limit": request.limit,
        "constraints": [asdict(rule) for rule in request.constraints],
        "allow_seen": request.allow_seen,
        "min_score": request.min_score,
        **(asdict(request.playlist) if request.playlist else {}),
        **request.controls,
    }
    return CaseReport(
        job.case_name,
        case.version,
        job.seed,
        len(case.queries),
        canonical(described),
        dict(sorted(case.checks.items())),
        tuple(case.review_questions),
        {name: len(case.slices[name]) for name in sorted(case.slices)[:_LISTED_SLICES]},
        canonical(case.details),
    )
