"""Rows whose user is nobody in particular. Taken for one person, they can outweigh all others."""

import logging

import numpy as np

from recoeval.core.arrays import Ints
from recoeval.core.id_matching import lookalike_notes
from recoeval.core.ids import Ids

logger = logging.getLogger(__name__)

# In these spellings alone, because Na and Nan are also names.
MARKERS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "n.a.", "NaN", "nan", "NAN", "NaT", "\\N"),
    *("null", "NULL", "Null", "(null)", "<null>", "None", "none", "NONE", "nil", "undefined"),
    *("(not set)", "-", "?"),
)
# A user is outsized with this share of the rows, and this many times those of the median user.
_OUTSIZED_SHARE, _OUTSIZED_TIMES, _LEAST_ROWS = 0.05, 10, 10


def user_notes(users: Ints, ids: Ids, origin: str, fix: str) -> list[str]:
    """Warnings on `users`, which are codes into `ids`. `fix` removes anonymous rows."""
    counts, notes = np.bincount(users, minlength=len(ids)), []
    marked = ids.find(MARKERS)
    if len(marked := marked[marked >= 0]):
        notes.append(
            f"{counts[marked].sum():,} of {len(users):,} rows have a missing-value marker as "
            f"their user, and count as one user for each marker; if they are anonymous, {fix}."
        )
        logger.warning("%s: %s The marker is %r.", origin, notes[-1], ids[int(marked[0])])
    notes += outsized_notes(users, ids, origin, "rows", _OUTSIZED_SHARE)
    return notes + lookalike_notes(ids, "user ids")


def outsized_notes(users: Ints, ids: Ids, origin: str, rows: str, share: float) -> list[str]:
    counts = np.bincount(users)
    largest = int(counts.argmax())
    others = np.sort(counts[counts > 0])[:-1]
    if not len(others) or counts[largest] < max(_LEAST_ROWS, share * len(users)):
        return []
    has_most = len(others) > 2 and counts[largest] * 2 > len(users)
    if not has_most and counts[largest] < _OUTSIZED_TIMES * others[len(others) // 2]:
        return []
    note = (
        f"One user has {counts[largest]:,} of the {len(users):,} {rows} "
        f"({counts[largest] / len(users):.0%}), and may stand for anonymous visitors or a robot."
    )
    logger.warning("%s: %s The user is %r.", origin, note, ids[largest])
    return [note]
