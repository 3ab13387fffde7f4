"""The rule by which another file's ids decide between columns that could each be the id."""

from collections.abc import Sequence
from dataclasses import dataclass

from recoeval.core.errors import InputError


class UndecidedColumnError(InputError):
    """Two columns match the other file about as well."""


@dataclass(frozen=True)
class Match:
    """How a column's ids meet the other file's.

    count     The ids, or the pairs of query and id, that both have.
    share     That count over the most that it could be; 0 where there is no such bound.
    is_usual  The column has a usual name for its role. Any other must be the only one that matches.
    is_exact  Both have the very same ids.
    """

    name: str
    count: int
    share: float = 0.0
    is_usual: bool = True
    is_exact: bool = False


def best_match(matches: Sequence[Match]) -> Match | None:
    """The first is the column that its name favours, which needs only to match best.

    Numeric ids also meet by chance, so another must match twice as often, or miss half as often.
    """
    first = matches[0]
    if first.is_exact and not any(match.is_exact and match.is_usual for match in matches[1:]):
        return first
    field = [
        match
        for match in matches
        if match.count and (match.is_usual or (match.is_exact and first.share < 1))
    ]
    field = field or [match for match in matches if match.count]
    if not field:
        return None if any(match.is_usual for match in matches[1:]) else first
    best, *rest = sorted(field, key=lambda match: (-match.is_exact, -match.count))
    return best if all(_beats(best, other, best is first) for other in rest) else None


def _beats(best: Match, other: Match, is_favoured: bool) -> bool:
    if best.is_exact or other.is_exact:
        return not other.is_exact
    if best.count == other.count:
        return False
    misses_less = best.share > other.share and 2 * (1 - best.share) <= 1 - other.share
    return is_favoured or best.count >= 2 * other.count or misses_less


def undecided(matches: Sequence[Match], role: str, place: str, setting: str | None) -> InputError:
    close = sorted(matches, key=lambda match: (-match.count, -match.is_usual))[:2]
    names = " and ".join(repr(match.name) for match in close)
    counts = " and ".join(f"{match.count:,}" for match in close)
    return UndecidedColumnError(
        f"the columns {names} could both be the {role}, and the other file's ids do not decide: "
        f"they have {counts} matches",
        place,
        f"set {setting}.{role}=NAME" if setting else "remove the column that is not the id",
    )
