"""How the query ids of a file meet those of a case."""

import logging
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.mismatch import explain_mismatch, mismatch_notes

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Overlap:
    """`rows` has, for each of the file's ids, the case's query row or -1."""

    rows: Ints
    unknown: int
    observations: list[str]


def match_queries(found: Ids, queries: Ids, what: str, origin: str, if_absent: str) -> Overlap:
    """No shared id is an error, and a partial overlap a warning."""
    rows = found.codes_in(queries)
    unknown = found.take(np.flatnonzero(rows < 0))
    absent = queries.take(np.setdiff1d(np.arange(len(queries)), rows))
    cause = explain_mismatch(absent, unknown) if absent and unknown else None
    if len(unknown) == len(found):
        raise InputError(
            f"the {what} shares no query with the case: it has {_some(unknown)}, "
            f"and the case has {_some(absent)}" + (f"; they differ by {cause}" if cause else ""),
            origin,
            "write the query ids the same way on both sides; ids are compared as text",
        )
    notes = []
    if absent:
        note = f"The {what} lacks {len(absent):,} of the {len(queries):,} queries; {if_absent}."
        notes.append((note, absent))
    if unknown:
        note = f"The case lacks {len(unknown):,} of the {what}'s queries, which are left out."
        notes.append((note, unknown))
    for note, ids in notes:
        log.warning("%s: %s (%s)", origin, note, _some(ids))
    spelled = (
        mismatch_notes(unknown, absent, f"query ids of the {what}", "the case") if cause else []
    )
    return Overlap(rows, len(unknown), [*(note for note, _ in notes), *spelled])


def _some(ids: list[str]) -> str:
    return ", ".join(repr(one[:60]) for one in ids[:3]) + (", ..." if len(ids) > 3 else "")
