"""What `recoeval tune` found, with no clock, path or machine in it, and one stored trial."""

from dataclasses import dataclass, field
from typing import Any, Literal

from recoeval.core.errors import Exit
from recoeval.core.stored import Json, StoredKind
from recoeval.records.comparison import Change
from recoeval.records.record import Record
from recoeval.records.verdict import Note

EXPERIMENT = "tuned"
TUNING_FILE = StoredKind("result of tuning", "run `recoeval tune` again")
TRIAL_FILE = StoredKind("trial", "delete it, and it is run again")

Values = dict[str, float | None]
TrialStatus = Literal["complete", "broke-a-rule", "limit-broken", "incomparable", "failed"]


@dataclass(frozen=True)
class Measured(Record):
    """One setting's values on the validation side. Only a complete one can win."""

    status: TrialStatus
    validation: Values
    reason: str = ""
    exit_code: Exit = Exit.DONE


@dataclass(frozen=True)
class StoredTrial(Record):
    """Its file is named by a hash of its config and data. The rest is as in a provenance."""

    measured: Measured
    code: dict[str, str] = field(default_factory=dict)
    files_read: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> Json:
        return super().to_json() | {"format": TRIAL_FILE.version}


@dataclass(frozen=True)
class Trial(Record):
    """`settings` has the values that `overrides` spells."""

    number: int
    overrides: tuple[str, ...]
    settings: dict[str, Any]
    status: TrialStatus
    validation: Values
    reason: str = ""


@dataclass(frozen=True)
class Candidate(Record):
    overrides: tuple[str, ...]
    validation: Values


@dataclass(frozen=True)
class Searched(Record):
    """One key's range. `importance` is the share of the trials' variance that it alone explains."""

    key: str
    values: str
    importance: float | None


@dataclass(frozen=True, kw_only=True)
class Tuning(Record):
    """`test` and `untuned` are the test side's values for `best` and for `untuned_settings`.

    `comparison` has each measure's change from untuned to best, and `queries` the size of each
    side. `reasons` say why the exit code is not 0.
    """

    case: str
    measure: str
    direction: Literal["higher", "lower"]
    search: Literal["grid", "sampled-grid", "tpe"]
    seed: int
    alpha: float
    holdout: float | None
    queries: dict[str, int]
    best: Candidate | None
    best_trial: int | None
    test: Values | None
    untuned: Values | None
    untuned_settings: Candidate | None
    comparison: dict[str, Change]
    trials: tuple[Trial, ...]
    searched: tuple[Searched, ...]
    reasons: tuple[Note, ...]
    notes: tuple[Note, ...]
    exit_code: Exit

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1

    def to_json(self) -> Json:
        remarks = {"reasons": self.reasons, "notes": self.notes}
        spelt = {key: [note._asdict() for note in notes] for key, notes in remarks.items()}
        return super().to_json() | spelt | {"format": TUNING_FILE.version}
