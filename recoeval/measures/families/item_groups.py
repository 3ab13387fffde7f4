"""One group's recall or exposure as a measure, such as `recall/tail` or `exposure/supplier/acme`.

None is gated unasked. `measures.item_groups` has the formulas.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from recoeval.core.case import Case
from recoeval.measures import item_groups
from recoeval.measures.item_groups import BY_POPULARITY, NO_VALUE, Grouping
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values

T = TypeVar("T")
NAMES = tuple(f"{stem}/{group}" for stem in ("recall", "exposure") for group in BY_POPULARITY)
EVERY_GROUP = "/*"
_NAME = re.compile(
    r"(?P<stem>recall|exposure)(?:@(?P<cutoff>[1-9]\d{0,6}))?/"
    rf"(?:(?P<field>[^/]+)/(?P<value>.+)|(?P<group>{'|'.join(BY_POPULARITY)}))",
    re.IGNORECASE,
)


def find(name: str, options: MeasureOptions) -> Measure | None:
    if (match := _NAME.fullmatch(name)) is None:
        return None
    is_recall, field = match["stem"].lower() == "recall", match["field"]
    group = match["value"] or match["group"].lower()
    cutoff = int(match["cutoff"]) if match["cutoff"] else None
    name = "/".join(filter(None, [name.partition("/")[0].lower(), field, group]))
    return Measure(
        name,
        partial(_recall if is_recall else _exposure, name, field, group, cutoff),
        {"version": 1},
        frozenset({"corpus" if field else "interactions", *["judgments"] * is_recall}),
        "lower" if not is_recall and not field and group == "head" else "higher",
        gated=False,
        cutoff=cutoff,
    )


def groups_named(names: Iterable[str], case: Case) -> list[str]:
    """Those of `names` that measure a group, with `/*` spelt out. An unknown group is an error."""
    found = []
    for name in names:
        if (match := _NAME.fullmatch(name.strip())) is None:
            continue
        if match["field"] is None:
            found.append(match[0])
            continue
        grouping = _grouping(case, match[0], match["field"])
        if match["value"] != "*":
            grouping.find(match["value"], f"measure {name}")
            found.append(match[0])
            continue
        present = np.flatnonzero(grouping.item_counts())
        if match["stem"].lower() == "recall":
            present = np.unique(grouping.of(*item_groups.relevant_items(case)[:2])[1])
        values = (grouping.names[at] for at in present.tolist())
        found += [match[0][:-1] + value for value in values if value != NO_VALUE]
    return found


def _grouping(case: Case, name: str, field: str | None) -> Grouping:
    if field is None:
        return item_groups.by_popularity(case)
    return item_groups.by_field(case.corpus, field, f"measure {name}")


def _derived(_: Scoring) -> dict[Hashable, Any]:
    return {}


def _for_all_groups(
    derive: Callable[[Scoring, Grouping, int | None], T],
    name: str,
    field: str | None,
    cutoff: int | None,
    scoring: Scoring,
) -> tuple[Grouping, T]:
    """Computed once for the measures of a field, of which `/*` can make hundreds."""
    known, key = scoring.once(_derived), (derive, field, cutoff)
    if key not in known:
        grouping = _grouping(scoring.case, name, field)
        known[key] = grouping, derive(scoring, grouping, cutoff)
    found: tuple[Grouping, T] = known[key]
    return found


def _recall(
    name: str, field: str | None, group: str, cutoff: int | None, scoring: Scoring
) -> Values:
    grouping, found = _for_all_groups(item_groups.recalls, name, field, cutoff, scoring)
    (rows, groups, recalls), wanted = found, grouping.find(group, f"measure {name}")
    values = np.full(len(scoring.case.queries), np.nan)
    values[rows[groups == wanted]] = recalls[groups == wanted]
    return Values(values)


def _exposure(
    name: str, field: str | None, group: str, cutoff: int | None, scoring: Scoring
) -> Values:
    grouping, found = _for_all_groups(item_groups.places, name, field, cutoff, scoring)
    (rows, groups, lengths), wanted = found, grouping.find(group, f"measure {name}")
    counts = np.bincount(rows[groups == wanted], minlength=len(lengths))
    return Values(np.where(lengths > 0, counts / np.maximum(lengths, 1), np.nan))
