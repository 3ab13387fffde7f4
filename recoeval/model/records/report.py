"""A job's report, with its comparisons and calibrations. It holds no clock, path or machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from recoeval.model.errors import Exit
from recoeval.model.hashing import Digest
from recoeval.model.records.record import Json, OpenRecord, Record, StoredKind

REPORT_FILE = StoredKind("report", "run the job again")
SYSTEM = "system"
# The part of `inputs` that only a job with `case.keep_self_matches` has.
SELF_MATCHES_KEPT = {"self_matches": Digest("self_matches").hex()}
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

ChangeStatus = Literal[
    "regressed",
    "improved",
    "ok",
    "unchanged",
    "not-gated",
    "not-measured",
    "incomparable",
    "new",
    "inconclusive",
]

Interval = tuple[float, float]
Leaning = Literal["lenient", "strict", "neither"]
STATISTICS = ("agreement", "kappa", "alpha", "sensitivity", "specificity", "auc")


POOLED = "pooled"


@dataclass(frozen=True)
class Definition(Record):
    """How a measure is shown, ranked and gated.

    `order` keeps the measures' order, which sorted keys would lose. `tolerance` is a number or a
    share such as "10%", and `own_tolerance` says that it was set for this measure alone. The
    `primary` measure is the one that the user named as such. A measure that is a `judge`'s opinion
    says whether that was `checked_against_people`. `default_tolerance` is the measure's own.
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
    default_tolerance: str | None = None

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1

    @property
    def is_pooled(self) -> bool:
        """Whether the queries have pseudo-values, whose mean over a slice is not its value."""
        return self.label == POOLED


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
    def pooled_measures(self) -> list[str]:
        return [name for name in self.measure_names if self.definitions[name].is_pooled]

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
    """The report's description of the case. `slices` has the size of each slice.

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
class Change(Record):
    """One measure's mean on both sides, overall or on a `slice`. docs/drift.md has each field.

    `queries` is None for a whole-run measure, and `queries_before` for a paired comparison.
    `ratio` is the factor by which a typical trace's latency or cost changed.
    `status` and what follows it are the gate's.
    """

    before: float | None
    after: float | None
    difference: float | None
    slice: str = ""
    measure: str = ""
    queries: int | None = None
    queries_before: int | None = None
    clusters: int | None = None
    interval: tuple[float, float] | None = None
    wins: int | None = None
    ties: int | None = None
    losses: int | None = None
    p: float | None = None
    p_better: float | None = None
    p_rerun: float | None = None
    detectable_drop: float | None = None
    possible_drop: float | None = None
    ratio: float | None = None
    status: ChangeStatus | Literal[""] = ""
    rules: tuple[str, ...] = ()
    noise_could_explain: bool | None = None

    @property
    def has_moved(self) -> bool:
        return bool(self.difference or self.wins or self.losses)

    def gain(self, sign: int) -> float:
        return sign * (self.difference or 0)

    def p_of_its_direction(self, sign: int) -> float | None:
        return self.p_better if self.gain(sign) > 0 else self.p

    def to_json(self) -> Json:
        keys = ["interval", "p", "p_better", "detectable_drop"] * (self.queries is not None)
        keys += ["noise_could_explain"] * bool(self.rules)
        return dict.fromkeys(keys) | super().to_json()


@dataclass(frozen=True)
class QueryChange(Record):
    """A query's loss. `after` is None if it no longer has a value.

    Unless they are redacted, a verdict's first few have the old response, as the baseline holds it.
    """

    query: str
    measure: str
    before: float
    after: float | None
    difference: float | None
    items_before: tuple[str, ...] | None = None
    text_before: str | None = None


@dataclass(frozen=True)
class Churn(Record):
    """The share of stored lists that differ, and the share of their items that are new."""

    lists_changed: float
    items_replaced: float | None


@dataclass(frozen=True)
class Comparison(Record):
    """Two systems on the same queries: overall, on each slice, and the queries that lost most.

    `tests` counts the distinct tests that share `alpha`.
    """

    measures: dict[str, Change]
    slices: tuple[Change, ...]
    tests: int
    alpha: float
    churn: Churn | None
    worst_queries: tuple[QueryChange, ...]

    @property
    def changes(self) -> list[tuple[str, Change]]:
        """Each change with its measure's name: the overall ones, then those of the slices."""
        return [*self.measures.items(), *((part.measure, part) for part in self.slices)]

    def regressed(self, definitions: Mapping[str, Definition]) -> list[str]:
        """List the measures that regressed overall, then on a slice, with the primary one first."""
        worse = (
            (bool(change.slice), not definitions[name].primary, definitions[name].order, name)
            for name, change in self.changes
            if change.status == "regressed"
        )
        return list(dict.fromkeys(name for *_, name in sorted(worse)))


@dataclass(frozen=True)
class Uncertainty(Record):
    """What a log of impressions leaves open about an estimate. docs/impressions.md has each field.

    `curve_error` is how far the value moves with each independent error of the fitted curve. Two
    systems share those errors, so their difference has the difference of these as its own.
    """

    method: str
    interval: Interval | None
    evidence: float
    unshown_range: Interval | None
    effective_sample_size: float
    curve_error: tuple[float, ...] = ()
    doubt: str | None = None


@dataclass(frozen=True, kw_only=True)
class SystemReport(OpenRecord):
    """What was measured of the job's system or of a reference.

    `examples` are the first responses. A reference has the system's `comparison` with it.
    """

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
    uncertainty: dict[str, Uncertainty] = field(default_factory=dict)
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


@dataclass(frozen=True)
class Estimate(Record):
    """A judge's mean, corrected by people's labels.

    `judge` is the mean over all rows, `people` over the labelled ones, and `interval` is at 95%.
    """

    judge: float
    people: float
    corrected: float
    interval: Interval
    looks_random: bool


@dataclass(frozen=True)
class Disagreement(Record):
    query: str
    human: float
    judge: float
    item: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Calibration(Record):
    """How far a judge agrees with people. A statistic is None where the labels leave it undefined.

    `confusion` counts rows by the people's grade, then by the judge's. `stale` counts the labels
    that were left out because they were given to another answer.
    """

    measure: str
    summary: str
    rows: int
    labelled: int
    stale: int
    better_than_chance: bool
    leans: Leaning
    agreement: float
    kappa: float | None
    alpha: float | None
    sensitivity: float | None
    specificity: float | None
    auc: float | None
    intervals: dict[str, Interval | None]
    confusion: dict[str, dict[str, int]]
    estimate: Estimate
    disagreements: tuple[Disagreement, ...]
    notes: tuple[str, ...]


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
        """Whether the run answered every query and broke no rule, so may be ranked or accepted."""
        return self.status in ("complete", "awaiting-owner-review")

    @property
    def is_dry(self) -> bool:
        return self.status in ("dry-run", "protocol-ready")

    @property
    def is_measured(self) -> bool:
        """Whether the run has a value for every query, and so can be compared."""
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


def calibrations_json(calibrations: list[Calibration]) -> Json:
    """The first measure's figures, and under `measures` those of each."""
    first = calibrations[0].to_json() | {"format": 1}
    if len(calibrations) == 1:
        return first
    return first | {"measures": {own.measure: own.to_json() for own in calibrations}}


def leading_measure(report: Defined, comparison: Comparison) -> str | None:
    """The primary measure, or else the first gated one that was compared."""
    names = sorted(report.gated_measures, key=lambda name: not report.definitions[name].primary)
    return next((name for name in names if comparison.measures[name].difference is not None), None)


def share_of(drop: float, change: Change) -> str:
    """Format a drop in percent of the baseline's value, or as it is where that value is zero."""
    if not change.before:
        return f"{drop:.4f}"
    percent = 100 * drop / abs(change.before)
    return f"{percent:.0f}%" if abs(percent) >= 10 else f"{percent:.2g}%"


def combined_fingerprints(parts: FingerprintParts) -> Fingerprints:
    return Fingerprints(**{name: Digest(name).data(own).hex() for name, own in vars(parts).items()})
