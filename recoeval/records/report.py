"""A job's report: what was measured, with no clock, path or machine in it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from recoeval.core.errors import Exit
from recoeval.core.stored import Json, StoredKind
from recoeval.records.calibration import Calibration
from recoeval.records.comparison import Comparison
from recoeval.records.record import OpenRecord, Record

REPORT_FILE = StoredKind("report", "run the job again")
SYSTEM = "system"
# Fewer queries than this are too few to keep a redacted baseline's key by themselves.
FEW_QUERIES = 11

Status = Literal[
    "complete",
    "dry-run",
    "protocol-ready",
    "awaiting-owner-review",
    "invariants-violated",
    "automated-checks-failed",
    "incomplete",
]
ReviewStatus = Literal["not-run", "blocked-by-automated-checks", "pending-owner-review"]
_FAILURES: dict[Status, Exit] = {
    "invariants-violated": Exit.FAILED,
    "automated-checks-failed": Exit.FAILED,
    "incomplete": Exit.INCOMPLETE,
}


@dataclass(frozen=True)
class Definition(Record):
    """`order` keeps the measures' order, which sorted keys would lose.

    `tolerance` is a number or a share such as "10%", and `own_tolerance` says that it was set for
    this measure alone. The `primary` measure is the one that the user named as such. A
    measure that is a `judge`'s opinion says whether that was `checked_against_people`.
    """

    order: int
    direction: Literal["higher", "lower"]
    gated: bool
    ranks_systems: bool
    tolerance: float | str | None
    label: str | None
    own_tolerance: bool = False
    primary: bool = False
    judge: str | None = None
    checked_against_people: bool | None = None

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1


@dataclass(frozen=True, kw_only=True)
class Defined(Record):
    """A record that has the definitions of a job's measures."""

    definitions: dict[str, Definition]

    @property
    def measure_names(self) -> list[str]:
        return sorted(self.definitions, key=lambda name: self.definitions[name].order)

    @property
    def gated_measures(self) -> list[str]:
        return [name for name in self.measure_names if self.definitions[name].gated]

    @property
    def ranking_measures(self) -> list[str]:
        return [name for name in self.measure_names if self.definitions[name].ranks_systems]


@dataclass(frozen=True)
class Fingerprints(Record):
    inputs: str
    measures: str
    system: str
    results: str


@dataclass(frozen=True)
class FingerprintParts(Record):
    """The named hashes behind each fingerprint, so that a difference can be named."""

    inputs: dict[str, str]
    measures: dict[str, str]
    system: dict[str, str]
    results: dict[str, str]


@dataclass(frozen=True)
class CaseReport(OpenRecord):
    """`slices` has the size of each.

    unnamed_slices  The columns that define slices although the user did not name them.
    salt            A hash of the corpus that no baseline holds, for redacting a small case.
    """

    name: str
    version: int | str | None
    seed: int
    queries: int
    request: Json
    checks: dict[str, bool] = field(default_factory=dict)
    review_questions: tuple[str, ...] = ()
    slices: dict[str, int] = field(default_factory=dict)
    details: Json = field(default_factory=dict)
    unnamed_slices: tuple[str, ...] = ()
    salt: str | None = None


@dataclass(frozen=True)
class Spread(Record):
    mean: float
    sd: float | None
    min: float
    max: float


@dataclass(frozen=True)
class Repeats(Record):
    """Several runs of one system. `seeds` are theirs, where it was trained anew for each."""

    count: int
    distinct_responses: int
    measures: dict[str, Spread | None]
    checks_held: dict[str, int] = field(default_factory=dict)
    seeds: tuple[int, ...] = ()


@dataclass(frozen=True)
class Violation(Record):
    invariant: str
    query: str
    item: str


@dataclass(frozen=True)
class QueryError(Record):
    query: str
    message: str


@dataclass(frozen=True, kw_only=True)
class SystemReport(OpenRecord):
    """`examples` are the first responses. A reference has the system's `comparison` with it."""

    retriever: str
    strategy: str
    measures: dict[str, float | None]
    violations: dict[str, int | None]
    counts: dict[str, int]
    examples: tuple[dict[str, Any], ...]
    violation_examples: tuple[Violation, ...] = ()
    errors: tuple[QueryError, ...] = ()
    tie_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    losses: dict[str, int] = field(default_factory=dict)
    checks: dict[str, bool] = field(default_factory=dict)
    repeats: Repeats | None = None
    comparison: Comparison | None = None
    details: Json = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.retriever}+{self.strategy}"

    @property
    def failed(self) -> int:
        return self.counts.get("failed", 0)


@dataclass(frozen=True)
class ProviderReport(Record):
    mode: str
    calls: int
    planned_calls: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Report(Defined):
    case: CaseReport
    fingerprints: Fingerprints
    fingerprint_parts: FingerprintParts
    dialect: str
    human: dict[str, str]
    status: Status
    review_status: ReviewStatus
    provider: ProviderReport
    system: SystemReport
    references: dict[str, SystemReport]
    observations: tuple[str, ...]
    calibration: dict[str, Calibration] = field(default_factory=dict)

    @property
    def exit_code(self) -> Exit:
        return _FAILURES.get(self.status, Exit.DONE)

    @property
    def is_sound(self) -> bool:
        """It answered every query and broke no rule. Only such a run is ranked or accepted."""
        return self.status in ("complete", "awaiting-owner-review")

    @property
    def is_dry(self) -> bool:
        return self.status in ("dry-run", "protocol-ready")

    @property
    def is_measured(self) -> bool:
        """It has a value for every query, and so can be compared."""
        return not self.is_dry and self.status != "incomplete"

    @property
    def is_protocol(self) -> bool:
        return self.review_status != "not-run"

    @property
    def systems(self) -> dict[str, SystemReport]:
        return {SYSTEM: self.system, **self.references}

    @property
    def checks(self) -> dict[str, bool]:
        return self.case.checks | self.system.checks

    def to_json(self) -> Json:
        return super().to_json() | {"format": REPORT_FILE.version}
