"""What `diff REV` found between two revisions' configs and baselines."""

from dataclasses import dataclass
from typing import Literal

from recoeval.core.stored import Json, StoredKind
from recoeval.records.record import Record
from recoeval.records.verdict import SettingChange, VerdictStatus

DIFF_OUTPUT = StoredKind("diff", "run the diff again")
BaselineEffect = Literal["comparable", "incomparable", "depends", "new-name"]


@dataclass(frozen=True)
class JobDiff(Record):
    """`files` are the settings that name a file whose content changed."""

    job: str
    changes: tuple[SettingChange, ...]
    files: tuple[str, ...]
    baseline: BaselineEffect
    why: str


@dataclass(frozen=True)
class ExperimentDiff(Record):
    """`errors` has the message of each side, `before` or `after`, that is invalid."""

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
    """`inputs` are the parts of the inputs that differ. `verdict` is on the shared queries."""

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
    """`merge_base` is the commit that stood in for `before`, where that has moved on."""

    before: str
    after: str
    experiments: tuple[ExperimentDiff, ...]
    baselines: tuple[BaselineDiff, ...]
    options: tuple[OptionDiff, ...]
    merge_base: str | None = None

    def to_json(self) -> Json:
        return super().to_json() | {"format": DIFF_OUTPUT.version}
