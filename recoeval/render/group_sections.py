"""Recall and exposure for each group of items."""

from typing import Any

from recoeval.render.blocks import Block, Mark, Plot, numbers, titled_table
from recoeval.render.view import View

_SHOWN_GROUPS = 10
_GROUPS_WITH_ROOM = 500
_VALUES = ("recall", "exposure")
_HOW_TO_READ = (
    "Recall is over the n queries with a relevant item in the group. Exposure, which the bars "
    "show, is the group's mean share of a list. Nothing is tested here."
)
_POPULARITY = "Cold items have no training row, and the head is the top fifth of the others. "


def item_groups(view: View) -> list[Block]:
    by_field: dict[str | None, list[dict[str, Any]]] = {}
    for row in view.report.system.details.get("item_groups", ()):
        by_field.setdefault(row["field"], []).append(row)
    return [block for field, rows in by_field.items() for block in _table(view, field, rows)]


def _table(view: View, field: str | None, every: list[dict[str, Any]]) -> list[Block]:
    shown = every
    if field is not None:
        shown = sorted(every, key=lambda row: (-row["queries"], -(row["exposure"] or 0)))
        shown = shown[: _GROUPS_WITH_ROOM if view.roomy else _SHOWN_GROUPS]
    header = ["group", "items", "n", *_VALUES]
    columns = [[row[value] for row in shown] for value in _VALUES]
    for name, reference in view.report.references.items() if view.roomy else ():
        rows = reference.details.get("item_groups", ())
        theirs = {row["group"]: row for row in rows if row["field"] == field}
        header += [f"{value} of {name}" for value in _VALUES]
        columns += [[theirs.get(row["group"], {}).get(v) for row in shown] for v in _VALUES]
    title = "Cold, tail and head items" if field is None else f"Items by {field}"
    if len(shown) < len(every):
        title += f" (the {len(shown):,} of {len(every):,} groups with the most queries)"
    repeats = view.report.system.repeats
    first = f" These are the values of the first of {repeats.count} runs." if repeats else ""
    return titled_table(
        title,
        header,
        [
            [row["group"], f"{row['items']:,}", f"{row['queries']:,}", *cells]
            for row, *cells in zip(shown, *map(numbers, columns), strict=True)
        ],
        caption=_POPULARITY * (field is None) + _HOW_TO_READ + first,
        plot=Plot("bar", 1, [None if share is None else Mark(share) for share in columns[1]]),
    )
