"""A job's verdict: what the comparison with its baseline found, and the exit code that follows."""

from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

from recoeval.core.errors import Exit
from recoeval.core.stored import Json, StoredKind
from recoeval.records.comparison import Comparison
from recoeval.records.record import Record

VERDICT_FILE = StoredKind("verdict", "run the job again")

VerdictStatus = Literal[
    "unchanged",
    "ok",
    "improved",
    "regressed",
    "inconclusive",
    "changed",
    "incomparable",
    "no-baseline",
    "baseline-created",
    "not-checked",
]
MET: tuple[VerdictStatus, ...] = ("unchanged", "ok", "improved")

# The codes that recoeval itself acts on. docs/reports.md lists all of them.
MEAN_REGRESSED = "regressed"
UNANSWERED = "unanswered"
WORSE_NOT_GATED = "worse-not-gated"
WITHIN_NOISE = "large-within-noise"
LOOSENED = "limits-loosened"
KEPT = "kept"
RUN_FAILED = "run-failed"


class Note(NamedTuple):
    """Programs read the code, and people the text."""

    code: str
    text: str


@dataclass(frozen=True)
class SettingChange(Record):
    key: str
    before: Any
    after: Any


@dataclass(frozen=True)
class BaselinePlace(Record):
    """`source` is None where none was found. The jobs of a parameter sweep share one name."""

    name: str
    source: Literal["accepted", "local", "run", "revision"] | None
    shared: bool


@dataclass(frozen=True)
class Finding(Record):
    """What a comparison found, whatever it is then used for."""

    status: VerdictStatus
    reasons: tuple[Note, ...] = ()
    notes: tuple[Note, ...] = ()
    config_diff: tuple[SettingChange, ...] = ()
    comparison: Comparison | None = None

    def texts(self, *codes: str) -> list[str]:
        """Of the reasons and notes with these codes."""
        return [note.text for note in (*self.reasons, *self.notes) if note.code in codes]

    def to_json(self) -> Json:
        lists: Json = {"config_diff": [], "comparison": None} | super().to_json()
        for name, notes in (("reason", self.reasons), ("note", self.notes)):
            lists[f"{name}s"] = [note.text for note in notes]
            lists[f"{name}_codes"] = [note.code for note in notes]
        return lists

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        return stored | {f"{name}s": notes_from(stored, name) for name in ("reason", "note")}


def notes_from(stored: Json, name: str) -> list[tuple[Any, Any]]:
    """Version 0.1.0 stored the texts alone."""
    codes = chain(stored.get(f"{name}_codes") or (), repeat("other"))
    return list(zip(codes, stored.get(f"{name}s") or (), strict=False))


@dataclass(frozen=True, kw_only=True)
class Verdict(Finding):
    """`exit_code` also covers the report's status: a broken rule, or a run that is incomplete."""

    mode: Literal["local", "gate", "none", "diff"]
    fails_gate: bool
    baseline: BaselinePlace
    exit_code: Exit

    def to_json(self) -> Json:
        return super().to_json() | {
            "format": VERDICT_FILE.version,
            "exit_code": int(self.exit_code),
        }

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        gate = Exit.FAILED if stored.get("fails_gate") else Exit.DONE
        return {"exit_code": gate} | super().fields_from(stored)
