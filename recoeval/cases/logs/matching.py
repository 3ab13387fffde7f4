"""Files that spell their ids apart would give a silent zero, or constraints that never apply."""

import numpy as np

from recoeval.cases.logs.rows import Log
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids
from recoeval.core.mismatch import explain_mismatch, mismatch_notes

_FIX = "write the ids the same way in both files; ids are compared as text"


def check_given_test(train: Log, test: Log) -> list[str]:
    """All users or all items may be new, as long as spelling is not the reason."""
    sides = {"user": (test.user_ids, train.user_ids), "item": (test.item_ids, train.item_ids)}
    notes = []
    for what, (wanted, known) in sides.items():
        absent, cause = _absent(wanted, known)
        if cause and len(absent) == len(wanted):
            cause = f"training and test share no {what}; their ids differ by {cause}"
            raise InputError(cause, test.origin, _FIX)
        if cause:
            notes += mismatch_notes(absent, known.tolist(), f"{what} ids of the test", "training")
    return notes


def check_item_table(log: Log, listed: Ids) -> list[str]:
    absent, cause = _absent(log.item_ids, listed)
    if len(absent) == len(log.item_ids):
        why = f"ids differ by {cause}" if cause else f"it has {listed[0]!r}, the log {absent[0]!r}"
        fix = _FIX if cause else "name its id column with case.columns.id=NAME"
        raise InputError(f"the item table has none of the log's items: {why}", "case.items", fix)
    if not absent:
        return []
    notes = (
        mismatch_notes(absent, listed.tolist(), "ids of the log", "the item table") if cause else []
    )
    return [
        *notes,
        f"The item table lacks {len(absent):,} of the log's {len(log.item_ids):,} items, which "
        "have no fields and so fail every min or max constraint.",
    ]


def _absent(wanted: Ids, known: Ids) -> tuple[list[str], str | None]:
    absent = wanted.take(np.flatnonzero(wanted.codes_in(known) < 0))
    if not absent:
        return [], None
    return absent, explain_mismatch(absent, known.take(np.flatnonzero(known.codes_in(wanted) < 0)))
