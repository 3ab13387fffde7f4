"""Recall and exposure for groups of items, such as `recall/tail` or `exposure/supplier/acme`.

Items are grouped by a field's values or by popularity. No such measure is gated by default.

A group's recall is the mean, over the queries with a relevant item in the group, of the share of
those items that is listed. Its exposure is the mean share of a list that the group fills, over the
lists that are not empty.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from recoeval.io.tables.schema import name_key
from recoeval.measures.hits import returned_positions
from recoeval.measures.measure import Measure, MeasureOptions, Scoring, Values
from recoeval.model.arrays import Floats, Ints, Mask, Ragged
from recoeval.model.case import Case
from recoeval.model.corpus import Corpus, Tags, as_tags
from recoeval.model.errors import InputError, MisfitError, suggest

_BY_POPULARITY = ("cold", "tail", "head")
_NO_VALUE = "(no value)"
_HEAD_SHARE = 0.2
_DENSE_CELLS = 1 << 22

T = TypeVar("T")
NAMES = tuple(f"{stem}/{group}" for stem in ("recall", "exposure") for group in _BY_POPULARITY)
EVERY_GROUP = "/*"
_NAME = re.compile(
    r"(?P<stem>recall|exposure)(?:@(?P<cutoff>[1-9]\d{0,6}))?/"
    rf"(?:(?P<field>[^/]+)/(?P<value>.+)|(?P<group>{'|'.join(_BY_POPULARITY)}))",
    re.IGNORECASE,
)

_VECTOR = "vector"
_DIVERSITY = "case.diversity_over"


@dataclass(frozen=True, eq=False)
class Grouping:
    """An assignment of items to groups.

    `members` has the groups of each item, and then those of an item outside the corpus.

    In a backtest it has such rows for each fold, and `starts` says where those of a query begin.
    """

    field: str | None
    names: Sequence[str]
    members: Ragged
    size: int
    starts: Ints | None = None

    def of(self, rows: Ints, codes: Ints) -> tuple[Ints | slice, Ints]:
        """Return positions among the (query row, item code) pairs, and a group for each."""
        at = np.minimum(codes, self.size)
        at = at if self.starts is None else at + self.starts[rows]
        if len(self.members.codes) == len(self.members):
            return slice(None), self.members.codes[at]
        found = self.members.take(at)
        return found.owners(), found.codes

    def item_counts(self) -> Ints:
        """Count each group's items in the corpus, which for a backtest is that of the last fold."""
        stop = len(self.members) - 1
        own = self.members.block(stop - self.size, stop)
        return np.bincount(own.codes, minlength=len(self.names))

    def find(self, name: str, place: str) -> int:
        folded = [own.casefold() for own in self.names]
        if name.casefold() not in folded:
            cause = f"no item has the value {name!r} for {self.field!r}"
            raise InputError(cause, place, suggest(name, self.names))
        return folded.index(name.casefold())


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
    """Return the `names` that measure a group, with `/*` expanded. An unknown group is an error."""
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
            present = np.unique(grouping.of(*_relevant_items(case)[:2])[1])
        values = (grouping.names[at] for at in present.tolist())
        found += [match[0][:-1] + value for value in values if value != _NO_VALUE]
    return found


def group_report(scoring: Scoring) -> list[dict[str, Any]]:
    """Return a row for each popularity group, and for each group of `case.item_groups`."""
    case = scoring.case
    groupings = [] if case.interactions is None else [_by_popularity(case)]
    groupings += [_by_field(case.corpus, name, "case.item_groups") for name in case.item_groups]
    return [row for grouping in groupings for row in _report_rows(scoring, grouping)]


def least_in_head(popularity: Ints) -> int:
    """The popularity of the last item of the catalogue's top fifth."""
    catalog = np.sort(popularity[popularity > 0])
    return int(catalog[-math.ceil(round(_HEAD_SHARE * len(catalog), 6))]) if len(catalog) else 1


def _by_popularity(case: Case) -> Grouping:
    """Group items as cold, tail or head. Each fold uses its own training data alone."""
    size, parts = len(case.item_ids), []
    starts = np.zeros(len(case.queries), np.int64) if case.folds else None
    for number, fold in enumerate(case.folds or [case]):
        assert fold.interactions is not None
        popularity = fold.interactions.popularity(len(fold.item_ids))
        groups = (popularity > 0).astype(np.int32) + (popularity >= least_in_head(popularity))
        if starts is not None:
            groups = np.append(groups, 0)[case.item_ids.codes_in(fold.item_ids)]
            starts[case.queries.ids.codes_in(fold.queries.ids) >= 0] = number * (size + 1)
        parts.append(np.append(groups, 0))
    codes = np.concatenate(parts)
    return Grouping(None, _BY_POPULARITY, Ragged(np.arange(len(codes) + 1), codes), size, starts)


def _by_field(corpus: Corpus | None, given: str, place: str) -> Grouping:
    """Group items by a field. Labels that differ only in letter case are one, as in constraints."""
    field = field_named(corpus, given, place)
    assert corpus is not None
    tags = as_tags(corpus.fields[field])
    spellings = {name.casefold(): name for name in reversed([*tags.names, _NO_VALUE])}
    names = [*sorted(set(spellings.values()) - {_NO_VALUE}), _NO_VALUE]
    numbers = {name.casefold(): number for number, name in enumerate(names)}
    merged = np.array([numbers[name.casefold()] for name in tags.names], np.int64)
    blank = np.flatnonzero(np.append(tags.rows.lengths, 0) == 0)
    known = tags.rows.owners().astype(np.int64) * len(names) + merged[tags.rows.codes]
    items, groups = np.divmod(np.union1d(known, (blank + 1) * len(names) - 1), len(names))
    return Grouping(field, names, Ragged.from_pairs(len(corpus) + 1, items, groups), len(corpus))


def _relevant_items(case: Case) -> tuple[Ints, Ints, Mask]:
    """Return each relevant item's query row and code, and a mask of them among the judgments."""
    grades = case.judgments.grades
    if grades is None or grades.values is None:
        return np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, bool)
    is_relevant = grades.values >= max(case.judgments.relevant_from, 0)
    return grades.owners()[is_relevant], grades.codes[is_relevant], is_relevant


def _group_recalls(
    scoring: Scoring, grouping: Grouping, cutoff: int | None
) -> tuple[Ints, Ints, Floats]:
    """Each pair of a query row and a group in which it has a relevant item, and its recall."""
    rows, codes, is_relevant = _relevant_items(scoring.case)
    if not len(rows):
        return rows, codes, np.empty(0)
    positions = scoring.once(returned_positions)[is_relevant]
    depth = cutoff or scoring.case.request.limit or np.inf
    is_found = (positions >= 0) & (positions - scoring.run.lists.offsets[rows] < depth)
    at, groups = grouping.of(rows, codes)
    width = len(grouping.names)
    keys, pairs = rows[at].astype(np.int64) * width + groups, None
    if len(scoring.case.queries) * width > _DENSE_CELLS:
        pairs, keys = np.unique(keys, return_inverse=True)
    totals = np.bincount(keys)
    met = np.flatnonzero(totals)
    rows, groups = np.divmod(met if pairs is None else pairs, width)
    return rows, groups, np.bincount(keys, is_found[at])[met] / totals[met]


def _listed_groups(
    scoring: Scoring, grouping: Grouping, cutoff: int | None
) -> tuple[Ints, Ints, Ints]:
    """The query row and a group of each listed item, and the length of each list."""
    case, run = scoring.case, scoring.run
    lists = run.lists.head(cutoff or case.request.limit)
    lengths = lists.lengths
    if grouping.field is None and len(run.extra_ids):
        # An id that the log does not have must not pass for a cold item.
        is_in_log = run.extra_ids.codes_in(case.judgments.extra_ids) >= 0
        lists = lists.where(np.append(np.ones(grouping.size, bool), is_in_log)[lists.codes])
    rows = lists.owners()
    at, groups = grouping.of(rows, lists.codes)
    return rows[at], groups, lengths


def _report_rows(scoring: Scoring, grouping: Grouping) -> list[dict[str, Any]]:
    width = len(grouping.names)
    _, groups, values = _group_recalls(scoring, grouping, None)
    queries, found = np.bincount(groups, minlength=width), np.bincount(groups, values, width)
    rows, groups, lengths = _listed_groups(scoring, grouping, None)
    shares = np.bincount(groups, (1 / np.maximum(lengths, 1))[rows], width)
    answered, items = np.count_nonzero(lengths), grouping.item_counts()
    # The corpus lacks the items that only the test side has.
    relevant = _relevant_items(scoring.case)[1]
    outside = len(np.unique(relevant[relevant >= grouping.size]))
    items[grouping.members.row(len(grouping.members) - 1)] += outside
    return [
        {
            "field": grouping.field,
            "group": name,
            "items": int(items[at]),
            "queries": int(queries[at]),
            "recall": float(found[at] / queries[at]) if queries[at] else None,
            "exposure": float(shares[at] / answered) if answered else None,
        }
        for at, name in enumerate(grouping.names)
        if grouping.field is None or items[at] or queries[at] or shares[at]
    ]


def _grouping(case: Case, name: str, field: str | None) -> Grouping:
    if field is None:
        return _by_popularity(case)
    return _by_field(case.corpus, field, f"measure {name}")


def _derived(_: Scoring) -> dict[Hashable, Any]:
    return {}


def _for_all_groups(
    derive: Callable[[Scoring, Grouping, int | None], T],
    name: str,
    field: str | None,
    cutoff: int | None,
    scoring: Scoring,
) -> tuple[Grouping, T]:
    """Compute `derive` once for all measures of a field, of which `/*` can make hundreds."""
    known, key = scoring.once(_derived), (derive, field, cutoff)
    if key not in known:
        grouping = _grouping(scoring.case, name, field)
        known[key] = grouping, derive(scoring, grouping, cutoff)
    found: tuple[Grouping, T] = known[key]
    return found


def _recall(
    name: str, field: str | None, group: str, cutoff: int | None, scoring: Scoring
) -> Values:
    grouping, found = _for_all_groups(_group_recalls, name, field, cutoff, scoring)
    (rows, groups, recalls), wanted = found, grouping.find(group, f"measure {name}")
    values = np.full(len(scoring.case.queries), np.nan)
    values[rows[groups == wanted]] = recalls[groups == wanted]
    return Values(values)


def _exposure(
    name: str, field: str | None, group: str, cutoff: int | None, scoring: Scoring
) -> Values:
    grouping, found = _for_all_groups(_listed_groups, name, field, cutoff, scoring)
    (rows, groups, lengths), wanted = found, grouping.find(group, f"measure {name}")
    counts = np.bincount(rows[groups == wanted], minlength=len(lengths))
    return Values(np.where(lengths > 0, counts / np.maximum(lengths, 1), np.nan))


def field_named(corpus: Corpus | None, given: str, place: str) -> str:
    """Return the item field that a setting names, which may be spelt as in the file."""
    if corpus is None or not corpus.fields:
        cause = f"{given!r} must be a field of the items, and this case's items have none"
        raise MisfitError(cause, place, "give an item table, as with case.items")
    fields = {name_key(name.removesuffix("_column")): name for name in corpus.fields}
    found = given if given in corpus.fields else fields.get(name_key(given))
    if found is None:
        raise InputError(f"the items have no field {given!r}", place, suggest(given, corpus.fields))
    if not len(as_tags(corpus.fields[found]).rows.codes):
        raise InputError(f"no item has a value for {given!r}", place, "fill in the column")
    return found


def described_by(corpus: Corpus | None, chosen: Sequence[str]) -> Corpus:
    """The items with only the chosen features. Each number counts as a label."""
    if _VECTOR in map(name_key, chosen) and corpus is not None and corpus.vectors is not None:
        if len(set(map(name_key, chosen))) > 1:
            cause = "vectors and labels cannot be mixed in one cosine"
            raise InputError(cause, _DIVERSITY, f"name {_VECTOR} alone, or leave it out")
        return corpus
    names = [field_named(corpus, name, _DIVERSITY) for name in chosen]
    assert corpus is not None
    fields: dict[str, Tags] = {name: as_tags(corpus.fields[name]) for name in names}
    return replace(corpus, fields=fields, vectors=None)
