"""The parts of a job's report that describe its case, and the status that follows from its runs."""

from collections.abc import Mapping
from dataclasses import asdict

from recoeval.core.canonical import canonical
from recoeval.core.case import Case
from recoeval.core.hashing import Digest
from recoeval.core.job import Job
from recoeval.records.report import (
    FEW_QUERIES,
    SYSTEM,
    CaseReport,
    ReviewStatus,
    Status,
    SystemReport,
)

_LISTED_SLICES = 200
_ITEMS_IN_THE_SALT = 100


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
        unnamed_slices=tuple(
            column
            for column in sorted(job.case.unnamed_columns(case))
            if any(label.startswith(f"{column}=") for label in case.slices)
        ),
        # A baseline of few queries needs it, also after the case has grown.
        salt=_salt(case) if len(case.queries) < FEW_QUERIES or job.redact else None,
    )


def _salt(case: Case) -> str:
    digest = Digest("salt")
    if (corpus := case.corpus) is not None:
        rows = range(min(len(corpus), _ITEMS_IN_THE_SALT))
        digest.texts([corpus.ids[row] for row in rows])
        for texts in (corpus.titles, corpus.texts):
            digest.texts(texts and [texts[row] for row in rows])
        for _, column in sorted(corpus.fields.items()):
            digest.data([column.value_of(row) for row in rows])
        digest.array(None if corpus.vectors is None else corpus.vectors[: len(rows)], "<f4")
    return digest.hex()[:32]
