"""Two systems on the same queries: overall, on each slice, and the queries that lost most."""

from dataclasses import dataclass
from typing import Literal

from recoeval.core.stored import Json
from recoeval.records.record import Record

ChangeStatus = Literal[
    "regressed", "improved", "ok", "unchanged", "not-gated", "not-measured", "incomparable", "new"
]


@dataclass(frozen=True, kw_only=True)
class Change(Record):
    """One measure's mean on both sides, overall or on a `slice`. docs/drift.md has each field.

    `queries` is None for a whole-run measure, and `queries_before` for a paired comparison.
    `status` and what follows it are the gate's.
    """

    before: float | None
    after: float | None
    difference: float | None
    slice: str = ""
    measure: str = ""
    queries: int | None = None
    queries_before: int | None = None
    clusters: int | None = None
    interval: tuple[float, float] | None = None
    wins: int | None = None
    ties: int | None = None
    losses: int | None = None
    p: float | None = None
    p_better: float | None = None
    detectable_drop: float | None = None
    possible_drop: float | None = None
    status: ChangeStatus | Literal[""] = ""
    rules: tuple[str, ...] = ()
    noise_could_explain: bool | None = None

    @property
    def has_moved(self) -> bool:
        return bool(self.difference or self.wins or self.losses)

    def gain(self, sign: int) -> float:
        return sign * (self.difference or 0)

    def p_of_its_direction(self, sign: int) -> float | None:
        return self.p_better if self.gain(sign) > 0 else self.p

    def to_json(self) -> Json:
        keys = ["interval", "p", "p_better", "detectable_drop"] * (self.queries is not None)
        keys += ["noise_could_explain"] * bool(self.rules)
        return dict.fromkeys(keys) | super().to_json()


@dataclass(frozen=True)
class QueryChange(Record):
    query: str
    measure: str
    before: float
    after: float
    difference: float


@dataclass(frozen=True)
class Churn(Record):
    """The share of stored lists that differ, and the share of their items that are new."""

    lists_changed: float
    items_replaced: float | None


@dataclass(frozen=True)
class Comparison(Record):
    """`tests` counts the distinct tests that share `alpha`."""

    measures: dict[str, Change]
    slices: tuple[Change, ...]
    tests: int
    alpha: float
    churn: Churn | None
    worst_queries: tuple[QueryChange, ...]

    @property
    def changes(self) -> list[tuple[str, Change]]:
        """Each with its measure's name: the overall ones, then those of the slices."""
        return [*self.measures.items(), *((part.measure, part) for part in self.slices)]
