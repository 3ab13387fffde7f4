"""Which changes explain a loss."""

from dataclasses import dataclass
from typing import Literal

from recoeval.core.stored import Json, StoredKind
from recoeval.records.comparison import QueryChange
from recoeval.records.record import Record

BLAME_OUTPUT = StoredKind("blame", "run it again")


@dataclass(frozen=True, kw_only=True)
class Cause(Record):
    """Changes that harm together. `described` has each with its old and new value.

    share        Of the loss, what undoing these changes recovers, with its `interval`.
    share_alone  Of the loss, what they cause with all other changes undone.
    is_clear     False where noise could explain both shares.
    """

    changes: tuple[str, ...]
    kind: Literal["changes", "code", "commit"]
    described: tuple[str, ...]
    share: float
    interval: tuple[float, float] | None
    share_alone: float | None
    is_clear: bool
    worst_queries: tuple[QueryChange, ...]


@dataclass(frozen=True, kw_only=True)
class Blame(Record):
    """`measure` and `slice` say which `loss` it explains. `runs` includes the two sides' own.

    `undecided` are the changes that were neither cleared nor blamed, and `why_undecided` says why.
    """

    measure: str | None
    slice: str | None
    loss: float | None
    causes: tuple[Cause, ...]
    harmless: tuple[str, ...]
    undecided: tuple[str, ...]
    why_undecided: Literal["noise", "max-runs", "budget", "cannot-run", "other-questions"] | None
    runs: int

    def to_json(self) -> Json:
        return super().to_json() | {"format": BLAME_OUTPUT.version}
