"""Checks a log's ids against those of its test side and its item table."""

from recoeval.cases.logs.rows import Log
from recoeval.core.id_matching import Overlap
from recoeval.core.ids import Ids


def check_given_test(train: Log, test: Log) -> list[str]:
    """All users or all items may be new, as long as spelling is not the reason."""
    sides = {"user": (test.user_ids, train.user_ids), "item": (test.item_ids, train.item_ids)}
    notes = []
    for what, ids in sides.items():
        if (met := Overlap(*ids)).is_misspelled:
            met.require(f"training and test share no {what}", "the test", test.origin)
        notes += met.spelling_notes(f"{what} ids of the test", "training")
    return notes


def check_item_table(log: Log, listed: Ids) -> list[str]:
    met, fix = Overlap(log.item_ids, listed), "name its id column with case.columns.id=NAME"
    met.require("the item table has none of the log's items", "the log", "case.items", fix)
    if not met.missing:
        return []
    return [
        *met.spelling_notes("ids of the log", "the item table"),
        f"The item table lacks {len(met.missing):,} of the log's {len(log.item_ids):,} items, "
        "which have no fields and so fail every min or max constraint.",
    ]
