"""Fits a case's hard rules to its columns, and refuses a rule that could never apply."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from recoeval.io.tables.schema import name_key
from recoeval.measures.invariants import unavailable
from recoeval.model.case import (
    Case,
    Constraint,
    Exclusion,
    GroupCap,
    Inclusion,
    Range,
    UserMatch,
    UserRange,
)
from recoeval.model.corpus import (
    Field,
    Labels,
    Numbers,
    Tags,
    as_number,
    as_tags,
)
from recoeval.model.errors import InputError, MisfitError, raise_all, suggest

_CONSTRAINTS = "case.constraints"
_BLANK_USERS = (
    "{:,} of {:,} queries have no user with a value for {!r}. No item is allowed for them: a list "
    "is empty or a violation."
)
_BLANK_ITEMS = "{:,} of {:,} items have no value for {!r}, and so are never allowed."


def check_constraints(case: Case) -> list[str]:
    """Raise for a constraint that could never apply, and note values that match no item."""
    rules = case.request.constraints
    if not rules:
        return []
    if case.corpus is None:
        raise MisfitError(
            "constraints need the items' fields, and this case has no corpus",
            _CONSTRAINTS,
            "remove them, or use a case with an item table",
        )
    errors, observations = [], []
    for rule in rules:
        if rule.field not in case.corpus.field_names:
            fix = suggest(rule.field, case.corpus.field_names)
            errors.append(InputError(f"the items have no field {rule.field!r}", _CONSTRAINTS, fix))
        elif error := _wrong_type(rule, column := case.corpus.column(rule.field)):
            errors.append(error)
        elif isinstance(rule, Exclusion) and (idle := _matching_nothing(rule.exclude, column)):
            observations.append(
                f"{idle} of {len(rule.exclude)} values excluded for {rule.field!r} match no item; "
                "check their spelling."
            )
        elif isinstance(rule, Inclusion | UserMatch | UserRange):
            try:
                observations += (
                    _on_bounds(case, rule, column)
                    if isinstance(rule, UserRange)
                    else _on_wanted_values(case, rule, column)
                )
            except InputError as fault:
                errors.append(fault)
    raise_all(errors)
    return observations


def _on_wanted_values(case: Case, rule: Inclusion | UserMatch, column: Field) -> list[str]:
    """Check a rule that allows only some values.

    If nothing matches it, every list is empty, and that would pass as obeying it.
    """
    notes, tags = [], as_tags(column)
    if isinstance(rule, Inclusion):
        wanted, whose = list(rule.include), "values included"
    else:
        users = as_tags(case.queries.user_fields[rule.match_user])
        wanted = users.names.take(np.unique(users.rows.codes))
        whose = f"values of the users' {rule.match_user!r}"
        if not wanted:
            cause = f"no user of the test has a value for {rule.match_user!r}"
            raise InputError(cause, _CONSTRAINTS, "fill in the column of the user table")
        if blank := int((users.rows.lengths == 0).sum()):
            notes.append(_BLANK_USERS.format(blank, len(users.rows), rule.match_user))
    if not len(tags.rows.codes):
        raise InputError(
            f"no item has a value for {rule.field!r}", _CONSTRAINTS, "fill in the column"
        )
    if (idle := _matching_nothing(wanted, column)) == len(wanted):
        raise InputError(
            f"no item's {rule.field!r} is among the {whose}, so nothing would be allowed: the "
            f"items have {tags.names[0]!r}, and the rule asks for {wanted[0]!r}",
            _CONSTRAINTS,
            "write the values the same way, and several in one cell as a|b",
        )
    if idle:
        notes.append(
            f"{idle:,} of {len(wanted):,} {whose} match no item's {rule.field!r}; "
            "check their spelling."
        )
    if blank := int((tags.rows.lengths == 0).sum()):
        notes.append(_BLANK_ITEMS.format(blank, len(tags.rows), rule.field))
    return notes


def _on_bounds(case: Case, rule: UserRange, column: Field) -> list[str]:
    """Check that a rule's bounds are numbers, and that it allows somebody something."""
    assert isinstance(column, Numbers)
    notes, values = [], column.values[~np.isnan(column.values)]
    for name, sign in ((rule.min_user, -1), (rule.max_user, 1)):
        if name is None:
            continue
        if not isinstance(bounds := case.queries.user_fields[name], Numbers):
            sample = ", ".join(map(repr, bounds.names.tolist()[-3:]))
            cause = f"a bound needs numbers, and the users' {name!r} holds labels such as {sample}"
            raise InputError(cause, _CONSTRAINTS, "make the column numeric, or use match_user")
        if not (sign * bounds.values >= (sign * values).min(initial=np.inf)).any():
            cause = f"no item's {rule.field!r} is within any user's {name!r}, so nothing is allowed"
            raise InputError(cause, _CONSTRAINTS, "give both columns in the same unit")
        if blank := int(np.isnan(bounds.values).sum()):
            notes.append(_BLANK_USERS.format(blank, len(case.queries), name))
    if blank := len(column.values) - len(values):
        notes.append(_BLANK_ITEMS.format(blank, len(column.values), rule.field))
    return notes


def check_availability(case: Case) -> list[str]:
    """Hold the periods against the log, since what a user chose was probably available."""
    if case.corpus is None or case.corpus.available is None or case.judgments.grades is None:
        return []
    grades = case.judgments.grades
    known = grades.where(grades.codes < len(case.corpus))
    available = int((~unavailable(case, known.owners(), known.codes)).sum())
    if not available:
        raise InputError(
            "no test item was available at its query's time, so no system could find one",
            "case.stock, case.columns.available_from or case.columns.available_until",
            "check that the dates cover the test period, and that the ids are those of the log",
        )
    if not (others := len(grades.codes) - available):
        return []
    return [
        f"{others:,} of {len(grades.codes):,} test items were not available at their query's "
        "time. No system may list them, and they count as missed."
    ]


def _wrong_type(rule: Constraint, column: Field) -> InputError | None:
    if isinstance(rule, Range | UserRange) and not isinstance(column, Numbers):
        sample = ", ".join(map(repr, column.names.tolist()[-3:]))
        return InputError(
            f"a range needs numbers, and {rule.field!r} holds labels such as {sample}",
            _CONSTRAINTS,
            "use exclude, or make the column numeric",
        )
    if isinstance(rule, Exclusion) and isinstance(column, Numbers):
        try:
            list(map(float, rule.exclude))
        except ValueError:
            cause = f"{rule.field!r} holds numbers, so it cannot exclude {list(rule.exclude)}"
            return InputError(cause, _CONSTRAINTS, "list numbers, or use min and max")
    return None


def _matching_nothing(values: Sequence[str], column: Field) -> int:
    if isinstance(column, Numbers):
        return sum(not (column.values == as_number(value)).any() for value in values)
    names = {name.casefold() for name in column.names}
    return sum(value.casefold() not in names for value in values)


def user_field(case: Case, given: str, place: str) -> str:
    """Find the user table's column that a setting names, perhaps in another spelling."""
    if not (fields := case.queries.user_fields):
        cause = f"{given!r} must be a column of a user table, and this case has none"
        raise InputError(
            cause,
            place,
            "give one with case.users for a log, or name the column in case.fields for questions",
        )
    if (found := {name_key(name): name for name in fields}.get(name_key(given))) is None:
        cause = f"the user table has no column {given!r} with a value in it"
        raise InputError(cause, place, suggest(given, fields))
    return found


def with_matched_columns(case: Case) -> Case:
    """Spell the rules' user columns as the table does, and split cells such as `EU;US`."""
    if case.corpus is None:
        return case
    items, users, rules = dict(case.corpus.fields), dict(case.queries.user_fields), []
    for rule in case.request.constraints:
        if isinstance(rule, UserMatch):
            rule = replace(rule, match_user=user_field(case, rule.match_user, _CONSTRAINTS))
            if rule.field in items:
                theirs, ours = users[rule.match_user], items[rule.field]
                items[rule.field] = _as_lists(ours, as_tags(theirs).names.tolist())
                users[rule.match_user] = _as_lists(theirs, as_tags(ours).names.tolist())
        elif isinstance(rule, UserRange):
            ends = rule.min_user, rule.max_user
            rule = UserRange(rule.field, *(n and user_field(case, n, _CONSTRAINTS) for n in ends))
        elif isinstance(rule, Inclusion) and rule.field in items:
            items[rule.field] = _as_lists(items[rule.field], rule.include)
        # A playlist's index is shared by jobs with other caps, so its fields must stay.
        elif isinstance(rule, GroupCap) and rule.field in items and case.request.playlist is None:
            items[rule.field] = _in_one_case(items[rule.field])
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


def _in_one_case(column: Field) -> Field:
    """Merge the values that differ only in letter case, so that they share one cap."""
    if isinstance(column, Numbers):
        return column
    first = {name.casefold(): name for name in reversed(column.names.tolist())}
    if len(first) == len(column.names):
        return column
    names = [first[name.casefold()] for name in column.names]
    if isinstance(column, Labels):
        return Labels.of([*names, None]).take(column.codes)
    return Tags.of(column.rows.split([names[code] for code in column.rows.codes.tolist()]))


def _as_lists(column: Field, wanted: Collection[str]) -> Field:
    """Split a column's cells if one lists only known values. `Korea, Republic of` stays whole."""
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
