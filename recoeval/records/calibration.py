"""How far a judge agrees with people, and its mean once their labels have corrected it."""

from dataclasses import dataclass
from typing import Literal

from recoeval.core.stored import Json
from recoeval.records.record import Record

Interval = tuple[float, float]
Leaning = Literal["lenient", "strict", "neither"]
STATISTICS = ("agreement", "kappa", "alpha", "sensitivity", "specificity", "auc")


@dataclass(frozen=True)
class Estimate(Record):
    """`judge` is over all rows, `people` over the labelled ones, and `interval` is at 95%."""

    judge: float
    people: float
    corrected: float
    interval: Interval
    looks_random: bool


@dataclass(frozen=True)
class Disagreement(Record):
    query: str
    human: float
    judge: float
    item: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Calibration(Record):
    """A statistic is None where the labels leave it undefined.

    `confusion` counts rows by the people's grade, then by the judge's. `stale` counts the labels
    that were left out because they were given to another answer.
    """

    measure: str
    summary: str
    rows: int
    labelled: int
    stale: int
    better_than_chance: bool
    leans: Leaning
    agreement: float
    kappa: float | None
    alpha: float | None
    sensitivity: float | None
    specificity: float | None
    auc: float | None
    intervals: dict[str, Interval | None]
    confusion: dict[str, dict[str, int]]
    estimate: Estimate
    disagreements: tuple[Disagreement, ...]
    notes: tuple[str, ...]


def calibrations_json(calibrations: list[Calibration]) -> Json:
    """The first measure's figures, and under `measures` those of each."""
    first = calibrations[0].to_json() | {"format": 1}
    if len(calibrations) == 1:
        return first
    return first | {"measures": {own.measure: own.to_json() for own in calibrations}}
