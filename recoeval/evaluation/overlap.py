"""A run whose ids miss the judgments for a simple reason would score a silent zero."""

import logging

import numpy as np

from recoeval.core.errors import InputError
from recoeval.core.ids import decode
from recoeval.core.mismatch import explain_mismatch
from recoeval.measures.hits import returned_positions
from recoeval.measures.measure import Scoring

logger = logging.getLogger(__name__)

_SAMPLED_QUERIES = 40
_SAMPLED_ITEMS = 100


def check_overlap(scoring: Scoring) -> list[str]:
    """Raises if no item is shared for a simple cause, and otherwise returns observations."""
    case, run = scoring.case, scoring.run
    grades = case.judgments.grades
    if grades is None or not len(run.extra_ids) or not len(grades.codes):
        return []
    found = scoring.once(returned_positions) >= 0
    missed = grades.where(~found)
    rows = np.flatnonzero((missed.lengths > 0) & (run.lists.lengths > 0))
    shares_items = bool(found.any())
    step = max(1, len(rows) // (_SAMPLED_QUERIES if shares_items else 10 * _SAMPLED_QUERIES))
    judged_ids, returned_ids, cause = [], [], None
    for row in rows[::step].tolist():
        depth = _SAMPLED_ITEMS if shares_items else 10 * _SAMPLED_ITEMS
        judged = decode(missed.row(row)[:depth], case.item_ids, case.judgments.extra_ids)
        returned = decode(run.lists.row(row)[:depth], case.item_ids, run.extra_ids)
        judged_ids += judged[:_SAMPLED_ITEMS]
        returned_ids += returned[:_SAMPLED_ITEMS]
        if cause := explain_mismatch(judged, returned):
            break
    if not shares_items and not set(judged_ids) & set(returned_ids):
        _refuse(cause or explain_mismatch(judged_ids, returned_ids))
    if cause:
        logger.warning("Some judged ids and returned ids differ only by %s.", cause)
        return ["Some returned ids differ from judged ids only in spelling, and count as misses."]
    if not shares_items and len(rows):
        logger.warning(
            "No returned item is judged for its query; ids look like %r (judged) and %r (run).",
            judged_ids[0],
            returned_ids[0],
        )
        return ["No returned item is judged for its query; check that both use the same ids."]
    return []


def _refuse(cause: str | None) -> None:
    if cause:
        raise InputError(
            f"the judgments and the run share no item; their ids differ by {cause}",
            "the item ids of the judgments and of the system's responses",
            "write ids the same way on both sides, as text; spreadsheets turn 007 into 7",
        )
