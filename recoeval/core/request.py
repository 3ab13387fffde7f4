"""What every query of a case asks for: a length, hard rules and a playlist's controls."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Range:
    """Both ends are included. An item without a value is outside."""

    field: str
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Exclusion:
    """Labels match in any letter case. An item with several tags is excluded by any one."""

    field: str
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class Inclusion:
    """Labels match in any letter case, and one tag is enough. An item without a value is out."""

    field: str
    include: tuple[str, ...]


@dataclass(frozen=True)
class UserMatch:
    """An inclusion of the values that the query's user has. A user without one may get no item."""

    field: str
    match_user: str


@dataclass(frozen=True)
class GroupCap:
    """Items without a value share one cap. An item with several tags counts towards each."""

    field: str
    max_per_value: int


# What an item meets or breaks by itself, whoever asks.
ItemRule = Range | Exclusion | Inclusion
Constraint = ItemRule | UserMatch | GroupCap


@dataclass(frozen=True)
class PlaylistControls:
    mode: str
    per_seed_limit: int
    weights: Mapping[str, float]


@dataclass(frozen=True)
class Request:
    """`controls` repeats, for the report alone, settings that became constraints.

    `keeps_self_matches` lifts BEIR's rule that a query may not retrieve the item with its own id.
    """

    limit: int | None = None
    constraints: tuple[Constraint, ...] = ()
    allow_seen: bool = False
    min_score: float | None = None
    playlist: PlaylistControls | None = None
    controls: Mapping[str, Any] = field(default_factory=dict)
    keeps_self_matches: bool = False
