"""The columns of `case.users` as a job uses them: in slices, and in rules that match a user."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.core.case import Case
from recoeval.core.corpus import Field, Labels, Tags, as_tags
from recoeval.core.errors import InputError, suggest
from recoeval.core.request import Inclusion, UserMatch
from recoeval.formats.tables.schema import name_key

# Unasked, a column defines slices only if its values are few and shared, as no name or address is.
_MOST_VALUES = 20
_QUERIES_FOR_EACH_VALUE = 2


def user_field(case: Case, given: str, place: str) -> str:
    """A setting may spell the column in another way than the file."""
    if not (fields := case.queries.user_fields):
        cause = f"{given!r} must be a column of a user table, and this case has none"
        raise InputError(cause, place, "give one with case.users, which a log takes")
    if (found := {name_key(name): name for name in fields}.get(name_key(given))) is None:
        cause = f"the user table has no column {given!r} with a value in it"
        raise InputError(cause, place, suggest(given, fields))
    return found


def user_slices(case: Case, columns: Sequence[str] | None) -> dict[str, Ints]:
    """By these columns, or without a choice by those that sort users into a few groups."""
    fields, slices = case.queries.user_fields, dict[str, Ints]()
    taken = {label.partition("=")[0] for label in case.slices}
    for given in fields if columns is None else columns:
        name = user_field(case, given, "case.slices")
        tags = as_tags(fields[name])
        rows = Ragged.from_pairs(len(tags.names), tags.rows.codes, tags.rows.owners())
        used = np.flatnonzero(rows.lengths).tolist()
        if columns is None:
            people = len(set(case.query_columns.get("user", ()))) or len(case.queries)
            is_few = len(used) <= min(_MOST_VALUES, people / _QUERIES_FOR_EACH_VALUE)
            is_everyone = len(used) == 1 and len(rows.codes) == len(case.queries)
            if not is_few or is_everyone or name.casefold() in taken:
                continue
        elif not used:
            cause = f"no user of the test has a value for {name!r}, so it defines no slice"
            raise InputError(cause, "case.slices", "fill in the column, or name another")
        elif name.casefold() in taken:
            cause = f"the case has slices of its own that are named {name.casefold()}"
            raise InputError(cause, "case.slices", "rename the user table's column")
        slices |= {f"{name.casefold()}={tags.names[code]}": rows.row(code) for code in used}
    return slices


def with_matched_columns(case: Case) -> Case:
    """Rules name the user's column as the table does, and cells such as `EU;US` become lists."""
    if case.corpus is None:
        return case
    items, users, rules = dict(case.corpus.fields), dict(case.queries.user_fields), []
    for rule in case.request.constraints:
        if isinstance(rule, UserMatch):
            rule = replace(rule, match_user=user_field(case, rule.match_user, "case.constraints"))
            if rule.field in items:
                theirs, ours = users[rule.match_user], items[rule.field]
                items[rule.field] = _as_lists(ours, as_tags(theirs).names.tolist())
                users[rule.match_user] = _as_lists(theirs, as_tags(ours).names.tolist())
        elif isinstance(rule, Inclusion) and rule.field in items:
            items[rule.field] = _as_lists(items[rule.field], rule.include)
        rules.append(rule)
    case = replace(case, request=replace(case.request, constraints=tuple(rules)))
    if any(column is not case.queries.user_fields[name] for name, column in users.items()):
        case = case.with_user_fields(users)
    return _with_item_fields(case, items)


def _with_item_fields(case: Case, fields: dict[str, Field]) -> Case:
    assert case.corpus is not None
    if all(column is case.corpus.fields[name] for name, column in fields.items()):
        return case
    folds = []
    for fold in case.folds:
        rows = fold.item_ids.codes_in(case.item_ids)
        folds.append(_with_item_fields(fold, {n: own.take(rows) for n, own in fields.items()}))
    return replace(case, corpus=replace(case.corpus, fields=fields), folds=folds)


def _as_lists(column: Field, wanted: Collection[str]) -> Field:
    """Only where a cell's members are all known values: `Korea, Republic of` stays whole."""
    if not isinstance(column, Labels):
        return column
    known = {name.casefold() for name in (*column.names, *wanted)}
    for mark in ";,":
        cells = [
            [part.strip() for part in name.split(mark) if part.strip()] for name in column.names
        ]
        if any(len(own) > 1 and known.issuperset(map(str.casefold, own)) for own in cells):
            return Tags.of([*cells, []]).take(np.where(column.codes < 0, len(cells), column.codes))
    return column
