"""Matches the ids of two files: how they overlap, which column holds them, and why they differ.

Ids are compared as text. Where two spellings of one id would change a result, the job stops until
`case.similar_ids` says whether they are one.
"""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from recoeval.model.arrays import Ints
from recoeval.model.case import SimilarIds
from recoeval.model.errors import InputError, ambiguous
from recoeval.model.ids import Ids

logger = logging.getLogger(__name__)

_SAME_SPELLING = "write the ids the same way on both sides; ids are compared as text"
_without_zeros = partial(re.compile(r"(?<!\d)0+(?=\d)").sub, "")
_CAUSES: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("leading zeros", _without_zeros),
    ("letter case", str.casefold),
    ("character width", lambda text: unicodedata.normalize("NFKC", text)),
    ("a trailing .0", lambda text: re.sub(r"\.0+$", "", text)),
    ("a trailing point", lambda text: text.removesuffix(".")),
    ("surrounding spaces or quotes", lambda text: text.strip().strip("\"'").strip()),
)


class Overlap:
    """How the distinct ids that are `wanted` meet those that are `known`.

    `codes` has each wanted id's code among the known, or -1, and `shared` counts those found.
    """

    def __init__(self, wanted: Ids, known: Ids) -> None:
        self.wanted, self.known = wanted, known
        self.codes = wanted.codes_in(known)
        self.shared = int((self.codes >= 0).sum())

    @cached_property
    def missing(self) -> list[str]:
        """The wanted ids that are not known."""
        return self.wanted.take(np.flatnonzero(self.codes < 0))

    @cached_property
    def spare(self) -> list[str]:
        """The known ids that are not wanted."""
        return self.known.take(np.setdiff1d(np.arange(len(self.known)), self.codes))

    @cached_property
    def cause(self) -> str | None:
        """The difference in spelling that keeps a missing id from a spare one, if there is one."""
        return explain_mismatch(self.missing, self.spare) if self.missing else None

    @property
    def is_misspelled(self) -> bool:
        """Whether no id is shared because the two sides spell them differently."""
        return not self.shared and self.cause is not None

    def require(self, problem: str, other: str, place: str, fix: str = _SAME_SPELLING) -> None:
        """Raises `problem` if no id is shared. `other` names the source of the wanted ids."""
        if self.is_misspelled:
            raise InputError(f"{problem}: the ids differ by {self.cause}", place, _SAME_SPELLING)
        if not self.shared:
            examples = f"it has {_some(self.spare)}, and {other} has {_some(self.missing)}"
            raise InputError(f"{problem}: {examples}", place, fix)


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


def match_queries(
    found: Ids, queries: Ids, what: str, origin: str, if_absent: str
) -> tuple[Ints, list[str]]:
    """The case's row for each of a file's query ids, or -1, and notes on a partial overlap."""
    met = Overlap(queries, found)
    fix = (
        "name the column that has the other side's ids, as in case.columns.query=NAME or "
        f"retriever.columns.query=NAME; or {_SAME_SPELLING}"
    )
    met.require(f"the {what} shares no query with the case", "the case", origin, fix)
    notes = []
    for ids, note in (
        (met.missing, f"The {what} lacks {{:,}} of the {len(queries):,} queries; {if_absent}."),
        (met.spare, f"The case lacks {{:,}} of the {what}'s queries, which are left out."),
    ):
        if ids:
            notes.append(note.format(len(ids)))
            logger.warning("%s: %s (%s)", origin, notes[-1], _some(ids))
    return found.codes_in(queries), notes


def explain_mismatch(left: Iterable[str], right: Iterable[str]) -> str | None:
    """Name a difference in spelling between two sets of ids, if there is one.

    An example is "leading zeros ('007' against '7')".
    """
    left, right = list(left), list(right)
    for cause, normalise in (*_CAUSES, ("zeros, letter case or a trailing .0", _all_causes)):
        originals = {normalise(identifier): identifier for identifier in left}
        for identifier in right:
            twin = originals.get(normalise(identifier))
            if twin is not None and twin != identifier:
                return f"{cause} ({twin!r} against {identifier!r})"
    return None


def plain_spellings(ids: Sequence[str]) -> list[str]:
    """Normalise the ids' case, width, quotes and zeros. They are joined for speed."""
    joined = "\n".join(["", *ids, ""])
    if joined.count("\n") != len(ids) + 1:
        return plain_spellings([identifier.replace("\n", " ") for identifier in ids])
    plain = unicodedata.normalize("NFKC", joined).casefold()
    if "'" in plain or '"' in plain:
        plain = re.sub(r"""\n(["'])(.*)\1(?=\n)""", r"\n\2", plain)
    plain = re.sub(r"(\n[a-z_-]*+)0+(?=\d+\n)", r"\1", re.sub(r"\.0*\n", "\n", plain))
    return plain.split("\n")[1:-1]


def other_spellings(ids: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Map each id that is not known to a known or earlier id that differs only in spelling.

    Codes such as 007 and 7 in one file are meant as two, so zeros count only against `known`.
    """
    known = list(known)
    is_known = set(known).__contains__
    if not (new := [one for one in ids if not is_known(one)]):
        return {}
    keys = plain_spellings(new)
    if not known and len(set(keys)) == len(keys):
        return {}
    first = dict(zip(reversed(plain_spellings(known)), reversed(known), strict=True))
    twins = {one: first.setdefault(key, one) for one, key in zip(new, keys, strict=True)}
    return {
        one: twin
        for one, twin in twins.items()
        if one != twin and (is_known(twin) or _without_zeros(one) != _without_zeros(twin))
    }


def to_merge(
    spellings: dict[str, str], choice: SimilarIds, what: str, place: str
) -> dict[str, str]:
    """Return the spellings that `case.similar_ids` merges, or raise if it must still be set."""
    if spellings and choice is None:
        raise undecided_spelling(spellings, what, place)
    return spellings if choice == "merge" else {}


def query_spellings(found: Ids, queries: Ids, choice: SimilarIds, origin: str) -> dict[str, str]:
    """Return the query ids of a file that are to be read as the case's, as `to_merge` does."""
    met = Overlap(queries, found)
    spellings = other_spellings(met.spare, queries)
    spellings = {one: twin for one, twin in spellings.items() if queries.find([twin])[0] >= 0}
    if choice is None and met.missing:
        # The case may have two spellings of a query, of which the file answers one.
        twins = other_spellings(met.missing, found).items()
        spellings |= {
            a: b
            for a, b in twins
            if _without_zeros(a) != _without_zeros(b) and found.find([b])[0] >= 0
        }
    return to_merge(spellings, choice, "query ids", origin)


def undecided_spelling(spellings: Mapping[str, str], what: str, place: str) -> InputError:
    one, twin = next(iter(spellings.items()))
    cause = explain_mismatch([one], [twin]) or f"spelling ({one!r} against {twin!r})"
    return ambiguous(
        f"some {what} differ by {cause} alone",
        place,
        {
            "such ids are the same": {"case.similar_ids": "merge"},
            "they are different": {"case.similar_ids": "keep"},
        },
    )


def choose(matches: Sequence[Match], role: str, place: str, setting: str | None = None) -> Match:
    """Return the best match, or raise an error with the two closest and the setting to use."""
    if best := best_match(matches):
        return best
    close = sorted(matches, key=lambda match: (-match.count, -match.is_usual))[:2]
    names = " and ".join(repr(match.name) for match in close)
    counts = " and ".join(f"{match.count:,}" for match in close)
    raise UndecidedColumnError(
        f"the columns {names} could both be the {role}, and the other file's ids do not decide: "
        f"they have {counts} matches",
        place,
        f"set {setting}.{role}=NAME" if setting else "remove the column that is not the id",
    )


def best_match(matches: Sequence[Match]) -> Match | None:
    """Return the column that clearly matches best, or None if the ids do not decide.

    The first is the column that its name favours, which needs only to match best. Numeric ids also
    meet by chance, so another must match twice as often, or miss half as often.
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


def _all_causes(text: str) -> str:
    for _, normalise in reversed(_CAUSES):
        text = normalise(text)
    return text


def _some(ids: Sequence[str]) -> str:
    return ", ".join(repr(one[:60]) for one in ids[:3]) + (", ..." if len(ids) > 3 else "")
