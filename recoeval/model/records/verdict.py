"""A job's verdict: what the comparison with its baseline found, why, and the exit code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from recoeval.model.errors import Exit
from recoeval.model.records.record import Json, Record, StoredKind
from recoeval.model.records.report import Comparison, QueryChange
from recoeval.model.secrets import hide_settings

VERDICT_FILE = StoredKind("verdict", "run the job again")
BLAME_OUTPUT = StoredKind("blame", "run it again")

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
Mode = Literal["local", "gate", "none", "diff"]
MET: tuple[VerdictStatus, ...] = ("unchanged", "ok", "improved")
# Of the statuses that a finding's checks give, the first in this order is the finding's.
_PRECEDENCE: tuple[VerdictStatus, ...] = (
    *("regressed", "no-baseline", "not-checked", "incomparable", "changed", "inconclusive"),
    *("baseline-created", "improved", "ok", "unchanged"),
)

# The codes that recoeval itself acts on.
MEAN_REGRESSED = "regressed"
UNANSWERED = "unanswered"
DROP_OPEN = "drop-not-ruled-out"
VALUES_LOST = "values-lost"
NEAR_MISS = "near-miss"
GAIN_NOT_ACCEPTED = "gain-not-accepted"
ASKED_AGAIN = "asked-again"
LIMIT_BROKEN = "limit-broken"
LIMIT_CAVEAT = "limit-caveat"
ANCHOR = "anchor"
CAUSE_UNTESTED = "cause-untested"
KEPT = "kept"
RUN_FAILED = "run-failed"
WORSE_NOT_GATED = "worse-not-gated"
WITHIN_NOISE = "large-within-noise"
NOT_COMPARED = "not-compared"
EXAM_EDITED = "exam-edited"
ACCEPTED_LOSS = "accepted-loss"
WHOSE_LOSS = "whose-loss"
WAIVED = "accepted-uncompared"
NOT_FETCHED = "not-fetched"
ON_SHARED_QUERIES = "on-shared-queries"
QUESTIONS_DIFFER = "questions-differ"
DATA_CHANGED = "data-changed"
SLICES_HIDDEN = "slices-hidden"
OTHER_MODELS = "other-models"
UNJUDGED = "unjudged"
UNJUDGED_COULD_EXPLAIN = "unjudged-could-explain"
# The words by which a report's observation on an unused judge is known.
IDLE_JUDGE = "graded nothing"
# Nobody should read the status without these.
HEADLINE_CAVEATS = (
    WHOSE_LOSS,
    LIMIT_CAVEAT,
    UNJUDGED_COULD_EXPLAIN,
    WORSE_NOT_GATED,
    WITHIN_NOISE,
    NOT_COMPARED,
    EXAM_EDITED,
    WAIVED,
    ON_SHARED_QUERIES,
    QUESTIONS_DIFFER,
    DATA_CHANGED,
    SLICES_HIDDEN,
)


class Note(NamedTuple):
    """A reason or a remark. Programs read the code, and people the text."""

    code: str
    text: str


@dataclass(frozen=True)
class Check(Record):
    """One thing that the gate has to know, and whether it held.

    `status` is what the check makes of the verdict's status, or None to leave that to the others.
    `comparison` names the side that it was made against, and is empty if it needs none.
    """

    code: str
    state: Literal["held", "failed", "not-made"]
    text: str
    status: VerdictStatus | None = None
    comparison: str = ""

    @classmethod
    def held(cls, code: str, text: str, status: VerdictStatus | None = None) -> Self:
        return cls(code, "held", text, status)

    @classmethod
    def failed(cls, code: str, text: str, status: VerdictStatus | None = "regressed") -> Self:
        return cls(code, "failed", text, status)

    @classmethod
    def not_made(cls, code: str, text: str, status: VerdictStatus = "incomparable") -> Self:
        return cls(code, "not-made", text, status)


@dataclass(frozen=True)
class SettingChange(Record):
    key: str
    before: Any
    after: Any

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        # Older releases stored keys that were typed into a config.
        key = str(stored.get("key"))
        return {
            name: hide_settings(own, key) if name != "key" else own for name, own in stored.items()
        }


@dataclass(frozen=True)
class BaselinePlace(Record):
    """Where a job's baseline was found. `source` is None where there was none.

    The name is `shared` by the jobs of a parameter sweep.
    """

    name: str
    source: Literal["accepted", "local", "run", "revision"] | None
    shared: bool


@dataclass(frozen=True)
class SharedQueries(Record):
    """How the two sides' queries differ.

    Each list holds the first thousand ids, and `counts` has its full length.
    """

    shared: int
    counts: dict[str, int]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    edited: tuple[str, ...]


@dataclass(frozen=True)
class Limit(Record):
    """One entry of `require`."""

    name: str
    kind: Literal["min", "max"]
    limit: float
    value: float | None

    @property
    def is_met(self) -> bool:
        if self.value is None:
            return False
        return self.value >= self.limit if self.kind == "min" else self.value <= self.limit

    def to_json(self) -> Json:
        return super().to_json() | {"met": self.is_met}


@dataclass(frozen=True)
class Anchor(Record):
    """The comparison with the baseline as it stood at `drift.anchor`."""

    revision: str
    status: VerdictStatus
    comparison: Comparison | None


@dataclass(frozen=True)
class Latency(Record):
    """Mean times for a query, and their ratio (after over before) with its interval."""

    before_ms: float
    after_ms: float
    ratio: float
    interval: tuple[float, float]
    turns: int


@dataclass(frozen=True)
class OldSide(Record):
    """The system of `drift.against`. `untracked` are the files that both sides share."""

    revision: str
    commit: str
    untracked: tuple[str, ...] = ()
    latency: Latency | None = None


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
    """The changes that explain a loss.

    `measure` and `slice` say which `loss` it is. `runs` includes the two sides' own. `undecided`
    are the changes that were neither cleared nor blamed, and `why_undecided` says why.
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


@dataclass(frozen=True)
class Finding(Record):
    """What a comparison found, whatever it is then used for. Its checks decide everything."""

    checks: tuple[Check, ...]
    notes: tuple[Note, ...] = ()
    config_diff: tuple[SettingChange, ...] = ()
    comparison: Comparison | None = None
    changed_files: tuple[str, ...] = ()
    queries: SharedQueries | None = None
    anchor: Anchor | None = None
    against: OldSide | None = None
    blame: Blame | None = None

    @property
    def status(self) -> VerdictStatus:
        given = {check.status for check in self.checks}
        return next((status for status in _PRECEDENCE if status in given), "not-checked")

    @property
    def reasons(self) -> tuple[Note, ...]:
        """The checks that failed or were not made."""
        return tuple(Note(c.code, c.text) for c in self.checks if c.state != "held" and c.text)

    @property
    def passes(self) -> bool:
        """Whether a comparison was made, and every check held."""
        return self.status in MET and all(check.state == "held" for check in self.checks)

    @property
    def losses(self) -> tuple[Check, ...]:
        """The checks that only a baseline which is accepted with a reason can settle."""
        return tuple(
            check
            for check in self.checks
            if check.state != "held" and check.comparison not in ("", ANCHOR)
            if check.status in ("regressed", "inconclusive") or check.code == LIMIT_BROKEN
        )

    def with_checks(self, checks: Iterable[Check], notes: Sequence[Note] = ()) -> Self:
        return replace(self, checks=(*self.checks, *checks), notes=(*self.notes, *notes))

    def checks_against(self, comparison: str) -> tuple[Check, ...]:
        """The checks, marked as those of one comparison among several."""
        return tuple(replace(check, comparison=comparison) for check in self.checks)

    def texts(self, *codes: str) -> list[str]:
        """The texts of the reasons and notes with these codes."""
        return [note.text for note in (*self.reasons, *self.notes) if note.code in codes]

    def to_json(self) -> Json:
        lists: Json = {"config_diff": [], "comparison": None} | super().to_json()
        lists["status"] = self.status
        for name, notes in (("reason", self.reasons), ("note", self.notes)):
            lists[f"{name}s"] = [note.text for note in notes]
            lists[f"{name}_codes"] = [note.code for note in notes]
        return lists

    @classmethod
    def fields_from(cls, stored: Json) -> Json:
        return stored | {"notes": notes_from(stored, "note")}


@dataclass(frozen=True, kw_only=True)
class Verdict(Finding):
    """A finding with the gate's decision on it.

    `exit_code` also covers the fixed `limits`, a broken rule and a run that is incomplete.
    """

    mode: Mode
    fails_gate: bool
    baseline: BaselinePlace
    exit_code: Exit
    limits: tuple[Limit, ...] = ()

    def to_json(self) -> Json:
        return super().to_json() | {
            "format": VERDICT_FILE.version,
            "exit_code": int(self.exit_code),
        }


def notes_from(stored: Json, name: str) -> list[tuple[Any, Any]]:
    """Pair the codes and texts of notes, which a file has as two lists."""
    return list(zip(stored.get(f"{name}_codes") or (), stored.get(f"{name}s") or (), strict=True))
