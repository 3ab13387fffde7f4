"""What became of each job of an invocation, the summary of them all, and its `sweep.json`.

Every view and the exit code are made from these records.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from recoeval.model.errors import Exit
from recoeval.model.job import Label
from recoeval.model.records.record import Json, Record, StoredKind
from recoeval.model.records.report import SYSTEM, Report, Spread
from recoeval.model.records.results import (
    Baseline,
    IdRows,
    Provenance,
    Questions,
    Responses,
    Results,
)
from recoeval.model.records.verdict import Note, Verdict, notes_from

# Beyond this many stored items, a sweep keeps only its jobs' values in memory.
ITEMS_IN_MEMORY = 5_000_000

Ending = Literal["ok", "failed", "incomplete", "skipped"]
ReviewState = Literal[
    "accepted", "rejected", "compared", "pending", "blocked", "stale", "unreadable"
]

SWEEP_FILE = StoredKind("sweep's summary", "run the sweep again")
SWEEP, COMPACT_SWEEP, TUNING = "sweep.json", "sweep.json.xz", "tuning.json"


class Failure(NamedTuple):
    """Why a job has no verdict: it was skipped, its input was bad, or it was cut short."""

    text: str
    exit_code: Exit
    is_skipped: bool = False


class Reviewed(NamedTuple):
    """Where people's review of a job stands. Only people's answers give the first three states.

    `tally` is None until a round is unblinded. It then has the counts of each of its `reviews`,
    and the same in words as `tables` and `notes`.
    """

    state: ReviewState
    description: str
    tally: Json | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one job: it has `results` and a `verdict`, or else a `failure`.

    In a large sweep `results` loses its lists and `baseline` is dropped; the folder has them all.
    """

    label: Label
    folder: Path
    results: Results | None = None
    verdict: Verdict | None = None
    baseline: Baseline | None = None
    failure: Failure | None = None
    has_lists: bool = True
    review: Reviewed | None = None

    @property
    def name(self) -> str:
        return self.label.name

    @property
    def report(self) -> Report | None:
        return None if self.results is None else self.results.report

    @property
    def exit_code(self) -> Exit:
        """The job's exit code. Only a verdict, or being skipped for a reason, can give 0."""
        if self.verdict is not None:
            return self.verdict.exit_code
        return Exit.INCOMPLETE if self.failure is None else self.failure.exit_code

    @property
    def is_skipped(self) -> bool:
        return self.failure is not None and self.failure.is_skipped

    @property
    def decision(self) -> ReviewState | None:
        """A person's `accepted` or `rejected`."""
        state = self.review.state if self.review else None
        return state if state in ("accepted", "rejected") else None

    @property
    def ending(self) -> Ending:
        if self.is_skipped:
            return "skipped"
        if self.exit_code == Exit.INCOMPLETE:
            return "incomplete"
        return "ok" if self.exit_code == Exit.DONE else "failed"

    @property
    def stored_items(self) -> int:
        systems = self.results.systems.values() if self.results else ()
        return sum(len(responses.items.flat) for responses in systems)

    def without_lists(self) -> Self:
        if (results := self.results) is None:
            return self
        questions, own = results.questions, results.responses
        values_only = replace(
            results,
            questions=Questions(
                questions.ids,
                slices=questions.slices,
                weights=questions.weights,
                clusters=questions.clusters,
                digests=questions.digests,
            ),
            systems={SYSTEM: Responses(IdRows.of([]), own.values, replicates=own.replicates)},
            titles={},
            details={},
        )
        return replace(self, results=values_only, baseline=None, has_lists=False)


@dataclass(frozen=True)
class Standing(Record):
    """A job's row on a leaderboard.

    Every job but the first has its gap to the first, with a two-sided, corrected `p`.
    """

    job: str
    rank: int
    value: float
    difference: float | None = None
    interval: tuple[float, float] | None = None
    wins: int | None = None
    ties: int | None = None
    losses: int | None = None
    p: float | None = None

    def to_json(self) -> Json:
        keys = () if self.difference is None else ("interval", "wins", "ties", "losses", "p")
        return dict.fromkeys(keys) | super().to_json()


@dataclass(frozen=True)
class Leaderboard(Record):
    """The ranking of the systems of a sweep that share their inputs.

    `caveat` says where unjudged documents could explain the lead.
    """

    case: str
    seed: int
    measure: str
    rows: tuple[Standing, ...]
    caveat: str | None = None

    @property
    def is_all_tied(self) -> bool:
        return all(row.rank == 1 for row in self.rows)


@dataclass(frozen=True)
class OverSeeds(Record):
    """One system's spread over seeds. `job` is the name that its jobs share, without the seed."""

    job: str
    seeds: tuple[int, ...]
    measures: dict[str, Spread | None]


@dataclass(frozen=True, eq=False)
class Summary:
    """The outcomes of all jobs of an invocation.

    One job is a sweep of one, and is only shown and stored differently: see `single`. `reasons` are
    failures of the invocation as a whole, and `own_code` is their exit code.
    """

    folder: Path
    jobs: Sequence[Outcome]
    reasons: Sequence[Note] = ()
    own_code: Exit = Exit.DONE
    leaderboards: Sequence[Leaderboard] = ()
    over_seeds: Sequence[OverSeeds] = ()
    duplicates: int = 0
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def single(self) -> Outcome | None:
        """The job that has the run folder to itself."""
        return None if self.jobs[0].label.folder else self.jobs[0]

    @property
    def reports(self) -> list[Report]:
        return [job.results.report for job in self.jobs if job.results is not None]

    @property
    def exit_code(self) -> Exit:
        return max([self.own_code, *(job.exit_code for job in self.jobs)])


@dataclass(frozen=True, kw_only=True)
class SweepJob(Record):
    """A job's entry in `sweep.json`. `folder` is None for a job that did not finish."""

    name: str
    folder: str | None
    overrides: tuple[str, ...]
    varied: dict[str, Any]
    outcome: Ending
    reason: str | None
    exit_code: Exit
    report: Report | None
    verdict: Verdict | None

    def to_json(self) -> Json:
        return super().to_json() | {"exit_code": int(self.exit_code)}


@dataclass(frozen=True, kw_only=True)
class Sweep(Record):
    """The content of `sweep.json`: the jobs with their reports and verdicts, and how they rank."""

    jobs: tuple[SweepJob, ...]
    reasons: tuple[Note, ...]
    duplicates: int
    leaderboards: tuple[Leaderboard, ...]
    over_seeds: tuple[OverSeeds, ...]
    exit_code: Exit

    def to_json(self) -> Json:
        return super().to_json() | {
            "format": SWEEP_FILE.version,
            "exit_code": int(self.exit_code),
            "reasons": [note.text for note in self.reasons],
            "reason_codes": [note.code for note in self.reasons],
        }

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        return stored | {"reasons": notes_from(stored, "reason")}


def sweep_file(folder: Path) -> Path | None:
    """The file that holds the summary, if a sweep has finished there."""
    paths = (folder / name for name in (SWEEP, COMPACT_SWEEP))
    return next(filter(Path.exists, paths), None)
