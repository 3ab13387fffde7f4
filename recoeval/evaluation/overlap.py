"""A run whose ids miss the judgments for a simple reason would score a silent zero."""

import logging
import re

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids, decode
from recoeval.core.mismatch import explain_mismatch, plain_spellings
from recoeval.measures.hits import returned_positions
from recoeval.measures.measure import Scoring

logger = logging.getLogger(__name__)

_SAMPLED_QUERIES = 40
_SAMPLED_ITEMS = 100
_MOST_ENTRIES_CHECKED_WHOLE = 100_000
_BLOCK_QUERIES = 1_000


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
    is_small = len(run.lists.codes) <= _MOST_ENTRIES_CHECKED_WHOLE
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
        _refuse_unsplit_lists(judged_ids, returned_ids)
    if cause or is_small:
        count, example = _misspelled(scoring, missed, rows)
        if cause := cause or example:
            note = (
                f"{max(count, 1):,} judged ids differ from a returned id only in spelling, "
                "and count as misses."
            )
            logger.warning("%s Some differ only by %s.", note, cause)
            return [note]
    if not shares_items and len(rows):
        logger.warning(
            "No returned item is judged for its query; ids look like %r (judged) and %r (run).",
            judged_ids[0],
            returned_ids[0],
        )
        return ["No returned item is judged for its query; check that both use the same ids."]
    return []


def _misspelled(scoring: Scoring, missed: Ragged, rows: Ints) -> tuple[int, str | None]:
    """How many misses are in their query's list under another spelling, and the first's cause."""
    case, run = scoring.case, scoring.run
    count, cause = 0, None
    for start in range(0, len(rows), _BLOCK_QUERIES):
        block = rows[start : start + _BLOCK_QUERIES]
        wanted, listed = missed.take(block), run.lists.take(block)
        judged = decode(wanted.codes, case.item_ids, case.judgments.extra_ids)
        returned = decode(listed.codes, case.item_ids, run.extra_ids)
        plain_judged, plain_returned = plain_spellings(judged), plain_spellings(returned)
        if plain_judged == judged and plain_returned == returned:
            continue
        keys = Ids(dict.fromkeys(plain_judged))
        at = Ragged(listed.offsets, keys.find(plain_returned) + 1).locate(
            wanted.owners(), keys.find(plain_judged) + 1
        )
        count += len(twins := np.flatnonzero(at >= 0))
        if len(twins) and cause is None:
            cause = explain_mismatch([judged[twins[0]]], [returned[at[twins[0]]]])
    return count, cause


def _refuse_unsplit_lists(judged: list[str], returned: list[str]) -> None:
    known = set(returned)
    lists = [members for cell in judged if len(members := re.split(r"[|;,\s]+", cell)) > 1]
    if not any(re.search(r"[|;,\s]", one) for one in known) and any(known & set(m) for m in lists):
        raise InputError(
            "the judgments and the run share no item, but judged ids hold several of the run's",
            "the item column of the judgments",
            "if its cells are lists, name the column items",
        )


def _refuse(cause: str | None) -> None:
    if cause:
        raise InputError(
            f"the judgments and the run share no item; their ids differ by {cause}",
            "the item ids of the judgments and of the system's responses",
            "write ids the same way on both sides, as text; spreadsheets turn 007 into 7",
        )
