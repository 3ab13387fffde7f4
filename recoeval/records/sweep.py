"""sweep.json: a sweep's jobs with their reports and verdicts, and how they rank."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recoeval.core.errors import Exit
from recoeval.core.stored import Json, StoredKind
from recoeval.records.outcome import Ending
from recoeval.records.record import Record
from recoeval.records.report import Report
from recoeval.records.run_files import COMPACT_SWEEP, SWEEP
from recoeval.records.standings import Leaderboard, OverSeeds
from recoeval.records.verdict import Note, Verdict, notes_from

SWEEP_FILE = StoredKind("sweep's summary", "run the sweep again")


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

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        return stored if "exit_code" in stored else stored | {"exit_code": _code_in_0_1(stored)}


def _code_in_0_1(job: Json) -> Exit:
    """Version 0.1.0 stored no exit code, and only its reason tells two kinds of skip apart."""
    if job.get("outcome") == "skipped":
        return Exit.FAILED if str(job.get("reason")).endswith("fails the gate") else Exit.DONE
    failed = Exit.FAILED if job.get("folder") else Exit.BAD_INPUT
    return {"failed": failed, "incomplete": Exit.INCOMPLETE}.get(job.get("outcome", ""), Exit.DONE)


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
        own_code = Exit.FAILED if stored.get("reasons") else Exit.DONE
        return {"exit_code": own_code} | stored | {"reasons": notes_from(stored, "reason")}
