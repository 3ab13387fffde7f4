"""sweep.json: a sweep's jobs with their reports and verdicts, and how they rank."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recoeval.core.errors import Exit
from recoeval.core.stored import Json, StoredKind
from recoeval.records import migrations
from recoeval.records.outcome import Ending
from recoeval.records.record import Record
from recoeval.records.report import Report
from recoeval.records.run_files import COMPACT_SWEEP, SWEEP
from recoeval.records.standings import Leaderboard, OverSeeds
from recoeval.records.verdict import Note, Verdict, notes_from

SWEEP_FILE = StoredKind(
    "sweep's summary", "run the sweep again", completed=migrations.completed_sweep
)


def sweep_file(folder: Path) -> Path | None:
    """The file that holds the summary, if a sweep has finished there."""
    paths = (folder / name for name in (SWEEP, COMPACT_SWEEP))
    return next(filter(Path.exists, paths), None)


@dataclass(frozen=True, kw_only=True)
class SweepJob(Record):
    """`folder` is None for a job that did not finish."""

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
