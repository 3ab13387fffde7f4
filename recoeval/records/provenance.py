"""Where and when a run was made, and what it cost. None of it enters a report."""

from dataclasses import dataclass, field

from recoeval.core.stored import Json, StoredKind
from recoeval.records.record import Record

PROVENANCE_FILE = StoredKind("provenance", "run the job again")


@dataclass(frozen=True)
class Hardware(Record):
    cpu: str
    cores: int | None
    ram_gb: float
    gpus: tuple[str, ...]
    best_backend: str


@dataclass(frozen=True)
class Provenance(Record):
    """Of a whole invocation. It is empty for results that are never written."""

    git_commit: str | None = None
    git_dirty: bool | None = None
    generated_at: str = ""
    platform: str = ""
    hardware: Hardware | None = None
    packages: dict[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str | None]:
        return {"platform": self.platform or None, **self.packages}

    def to_json(self) -> Json:
        return {"git_commit": None, "git_dirty": None} | super().to_json()


@dataclass(frozen=True, kw_only=True)
class JobProvenance(Provenance):
    """Latencies are by system.

    seconds       How long running and scoring the job took.
    retries       By system, the calls to a service or a program that were sent again.
    retry_seconds The time in their failed attempts and waits. Latencies leave out the waits.
    recorded_cost_usd  The sum of the traces' own costs. `cost_usd` is what this job spent.
    longest_list  Tells an export whether `output.keep` cut anything.
    code          The hash of each of the user's own modules that was loaded, by its path.
    files_read    A stamp of each other file that this code read.
    overrides     Those that make this job, so that a page can give a command for it.
    resume_key    A hash of what decides the results beside the fingerprints and that code.
    """

    latency_p50_ms: dict[str, float]
    latency_p95_ms: dict[str, float]
    latency_method: dict[str, str]
    tokens: dict[str, int]
    cost_usd: float | None
    longest_list: int
    seconds: float = 0.0
    recorded_cost_usd: float | None = None
    draws_random_numbers: bool = False
    retries: dict[str, int] = field(default_factory=dict)
    retry_seconds: dict[str, float] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    files_read: dict[str, str] = field(default_factory=dict)
    resume_key: str | None = None
    overrides: tuple[str, ...] | None = None
    dataset_version: str = ""
    report_sha256: str | None = None
    queries_sha256: str | None = None

    def to_json(self) -> Json:
        return super().to_json() | {"format": PROVENANCE_FILE.version}
