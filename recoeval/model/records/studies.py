"""The records of what `diff REV`, `history` and `tune` found, and the diff of two configs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from recoeval.model.errors import Exit
from recoeval.model.records.record import Json, Record, StoredKind
from recoeval.model.records.report import Change, Definition, Status
from recoeval.model.records.verdict import Note, SettingChange, VerdictStatus
from recoeval.model.secrets import is_same_setting

DIFF_OUTPUT = StoredKind("diff", "run the diff again")
BaselineEffect = Literal["comparable", "incomparable", "depends", "new-name"]

HISTORY_OUTPUT = StoredKind("history", "ask for the history again")
Source = Literal["commit", "uncommitted", "run"]
# The settings that choose the day of a log or of traces, and leave the exam as it is.
DAY_KEYS = tuple(f"case.{key}" for key in ("path", "test", "since", "until", "cutoff"))

EXPERIMENT = "tuned"
TUNING_FILE = StoredKind("result of tuning", "run `recoeval tune` again")
TRIAL_FILE = StoredKind("trial", "delete it, and it is run again")

Values = dict[str, float | None]
TrialStatus = Literal["complete", "broke-a-rule", "limit-broken", "incomparable", "failed"]


@dataclass(frozen=True)
class JobDiff(Record):
    """How one job's config changed. `files` are the settings whose file's content changed."""

    job: str
    changes: tuple[SettingChange, ...]
    files: tuple[str, ...]
    baseline: BaselineEffect
    why: str


@dataclass(frozen=True)
class ExperimentDiff(Record):
    """How an experiment's jobs changed.

    `errors` has the message of each side, `before` or `after`, that is invalid.
    """

    name: str
    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[JobDiff, ...]
    errors: dict[str, str]

    @property
    def is_touched(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.errors)


@dataclass(frozen=True)
class MovedMean(Record):
    measure: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class BaselineDiff(Record):
    """How an accepted baseline changed.

    `inputs` are the parts of the inputs that differ. `verdict` is on the shared queries.
    """

    name: str
    status: Literal["added", "removed", "replaced"]
    inputs: tuple[str, ...]
    measures: tuple[MovedMean, ...]
    verdict: VerdictStatus | None = None
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class OptionDiff(Record):
    name: str
    changes: tuple[SettingChange, ...]


@dataclass(frozen=True)
class RevisionDiff(Record):
    """What `diff REV` found between two revisions' configs and baselines.

    `merge_base` is the commit that stood in for `before`, where that has moved on.
    """

    before: str
    after: str
    experiments: tuple[ExperimentDiff, ...]
    baselines: tuple[BaselineDiff, ...]
    options: tuple[OptionDiff, ...]
    merge_base: str | None = None

    def to_json(self) -> Json:
        return super().to_json() | {"format": DIFF_OUTPUT.version}


@dataclass(frozen=True, kw_only=True)
class Origin(Record):
    """Where one version of a baseline, or one run, was found.

    dirty    Whether tracked files differed from the commit.
    subject  The first line of the commit's message.
    status   A run's. A baseline is always sound.
    verdict  A run's, or that of a baseline against the one that it replaced.
    reason   What `accept --reason` gave for this version, and `losses` what needed it.
    """

    source: Source
    path: str
    commit: str | None
    dirty: bool | None
    time: str
    subject: str | None
    status: Status | None
    verdict: VerdictStatus | None
    reason: str | None
    losses: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class HistoryRow(Record):
    """One version of a baseline, or one run, and what changed since the last row of this name.

    data_date     The date of the newest row of its data, if that has times.
    is_other_day  That date differs from the last row's.
    references    Each reference system's means on the same data.
    changed_data  The parts of the inputs that differ.
    redefined     The measures whose definition differs from their last one.
    """

    name: str
    origin: Origin
    data_date: str | None
    is_other_day: bool
    queries: int | None
    measures: dict[str, float | None]
    references: dict[str, Values]
    intervals: dict[str, tuple[float, float]]
    definitions: dict[str, Definition]
    changes: tuple[SettingChange, ...]
    changed_files: tuple[str, ...]
    changed_data: tuple[str, ...]
    redefined: tuple[str, ...]

    @property
    def labels(self) -> dict[str, str]:
        """Each measure's name with its caveat, in the job's order."""
        ordered = sorted(self.definitions.items(), key=lambda entry: entry[1].order)
        return {name: f"{name} ({own.label})" if own.label else name for name, own in ordered}

    def to_json(self) -> Json:
        own = super().to_json()
        del own["definitions"]
        caveats = {name: entry.label for name, entry in self.definitions.items() if entry.label}
        origin: Json = own.pop("origin")
        return origin | own | {"caveats": caveats}


@dataclass(frozen=True)
class History(Record):
    """The measures of baselines or runs, oldest first. `notes` say what the rows lack."""

    rows: tuple[HistoryRow, ...]
    notes: tuple[Note, ...]

    @property
    def by_name(self) -> dict[str, list[HistoryRow]]:
        series: dict[str, list[HistoryRow]] = {}
        for row in self.rows:
            series.setdefault(row.name, []).append(row)
        return dict(sorted(series.items()))

    def to_json(self) -> Json:
        return {
            "format": HISTORY_OUTPUT.version,
            "rows": [row.to_json() for row in self.rows],
            "notes": [note.text for note in self.notes],
            "note_codes": [note.code for note in self.notes],
        }


@dataclass(frozen=True)
class Measured(Record):
    """One setting's values on the validation side. Only a complete one can win."""

    status: TrialStatus
    validation: Values
    reason: str = ""
    exit_code: Exit = Exit.DONE


@dataclass(frozen=True)
class StoredTrial(Record):
    """A finished trial, in a file that is named by a hash of its config and data.

    `code` and `files_read` are as in `JobProvenance`.
    """

    measured: Measured
    code: dict[str, str] = field(default_factory=dict)
    files_read: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> Json:
        return super().to_json() | {"format": TRIAL_FILE.version}


@dataclass(frozen=True)
class Trial(Record):
    """One trial of a search. `settings` has the values that `overrides` spells."""

    number: int
    overrides: tuple[str, ...]
    settings: dict[str, Any]
    status: TrialStatus
    validation: Values
    reason: str = ""


@dataclass(frozen=True)
class TunedCandidate(Record):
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
    """What `recoeval tune` found, with no clock, path or machine in it.

    `test` and `untuned` are the test side's values for `best` and for `untuned_settings`.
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
    best: TunedCandidate | None
    best_trial: int | None
    test: Values | None
    untuned: Values | None
    untuned_settings: TunedCandidate | None
    comparison: dict[str, Change]
    trials: tuple[Trial, ...]
    searched: tuple[Searched, ...]
    reasons: tuple[Note, ...]
    notes: tuple[Note, ...]
    exit_code: Exit
    definitions: dict[str, Definition] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1

    def to_json(self) -> Json:
        remarks = {"reasons": self.reasons, "notes": self.notes}
        spelt = {key: [note._asdict() for note in notes] for key, notes in remarks.items()}
        return super().to_json() | spelt | {"format": TUNING_FILE.version}


def config_changes(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> tuple[SettingChange, ...]:
    """Return the values that differ between two resolved configs.

    A swapped option shows as `retriever`, and not also as `retriever.type`.
    """
    old, new = dict(_flat(before)), dict(_flat(after))
    changed = [
        key for key in old.keys() | new.keys() if not is_same_setting(old.get(key), new.get(key))
    ]
    return tuple(
        SettingChange(key, old.get(key), new.get(key))
        for key in sorted(changed)
        if not (key.endswith(".type") and key.removesuffix(".type") in changed)
    )


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, "" if prefix + key == "choices" else f"{prefix}{key}.")
        else:
            yield prefix + key, value
