"""A sweep's systems ranked where they share inputs, and each one's spread over seeds."""

from dataclasses import dataclass

from recoeval.core.stored import Json
from recoeval.records.record import Record
from recoeval.records.report import Spread


@dataclass(frozen=True)
class Standing(Record):
    """Every job but the first has its gap to the first, with a two-sided, corrected `p`."""

    job: str
    rank: int
    value: float
    difference: float | None = None
    interval: tuple[float, float] | None = None
    wins: int | None = None
    ties: int | None = None
    losses: int | None = None
    p: float | None = None

    def to_json(self) -> Json:
        keys = () if self.difference is None else ("interval", "wins", "ties", "losses", "p")
        return dict.fromkeys(keys) | super().to_json()


@dataclass(frozen=True)
class Leaderboard(Record):
    """`caveat` says where unjudged documents could explain the lead."""

    case: str
    seed: int
    measure: str
    rows: tuple[Standing, ...]
    caveat: str | None = None

    @property
    def is_all_tied(self) -> bool:
        return all(row.rank == 1 for row in self.rows)


@dataclass(frozen=True)
class OverSeeds(Record):
    """`job` is the name that the jobs share, without their seed."""

    job: str
    seeds: tuple[int, ...]
    measures: dict[str, Spread | None]
