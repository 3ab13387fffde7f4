"""What `history` found: the measures of baselines or runs over time."""

from dataclasses import dataclass
from typing import Literal

from recoeval.core.stored import Json, StoredKind
from recoeval.records.record import Record
from recoeval.records.report import Definition, Status
from recoeval.records.verdict import Note, SettingChange, VerdictStatus

HISTORY_OUTPUT = StoredKind("history", "ask for the history again")
Source = Literal["commit", "uncommitted", "run"]


@dataclass(frozen=True, kw_only=True)
class Origin(Record):
    """Where one version of a baseline, or one run, was found.

    dirty    Whether tracked files differed from the commit.
    subject  The first line of the commit's message.
    status   A run's. A baseline is always sound.
    verdict  A run's, or that of a baseline against the one that it replaced.
    """

    source: Source
    path: str
    commit: str | None
    dirty: bool | None
    time: str
    subject: str | None
    status: Status | None
    verdict: VerdictStatus | None


@dataclass(frozen=True, kw_only=True)
class HistoryRow(Record):
    """What changed is relative to the previous row of this name.

    changed_data  The parts of the inputs that differ.
    redefined     The measures whose definition differs from their last one.
    """

    name: str
    origin: Origin
    queries: int | None
    measures: dict[str, float | None]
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
    """Oldest first. `notes` say what is missing from the rows."""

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
