"""A constraint that could never apply is an error, or at least a remark."""

from collections.abc import Sequence

import numpy as np

from recoeval.core.case import Case
from recoeval.core.corpus import Field, Numbers, as_number, as_tags
from recoeval.core.errors import InputError, MisfitError, raise_all, suggest
from recoeval.core.request import Constraint, Exclusion, Inclusion, Range, UserMatch

_PLACE = "case.constraints"


def check_constraints(case: Case) -> list[str]:
    """Observations about values that match no item, and items or users that have none."""
    rules = case.request.constraints
    if not rules:
        return []
    if case.corpus is None:
        raise MisfitError(
            "constraints need the items' fields, and this case has no corpus",
            _PLACE,
            "remove them, or use a case with an item table",
        )
    errors, observations = [], []
    for rule in rules:
        if rule.field not in case.corpus.field_names:
            fix = suggest(rule.field, case.corpus.field_names)
            errors.append(InputError(f"the items have no field {rule.field!r}", _PLACE, fix))
        elif error := _wrong_type(rule, column := case.corpus.column(rule.field)):
            errors.append(error)
        elif isinstance(rule, Exclusion) and (idle := _matching_nothing(rule.exclude, column)):
            observations.append(
                f"{idle} of {len(rule.exclude)} values excluded for {rule.field!r} match no item; "
                "check their spelling."
            )
        elif isinstance(rule, Inclusion | UserMatch):
            try:
                observations += _on_wanted_values(case, rule, column)
            except InputError as fault:
                errors.append(fault)
    raise_all(errors)
    return observations


def _on_wanted_values(case: Case, rule: Inclusion | UserMatch, column: Field) -> list[str]:
    """If nothing matches such a rule, every list is empty, and that would pass as obeying it."""
    notes, tags = [], as_tags(column)
    if isinstance(rule, Inclusion):
        wanted, whose = list(rule.include), "values included"
    else:
        users = as_tags(case.queries.user_fields[rule.match_user])
        wanted = users.names.take(np.unique(users.rows.codes))
        whose = f"values of the users' {rule.match_user!r}"
        if not wanted:
            cause = f"no user of the test has a value for {rule.match_user!r}"
            raise InputError(cause, _PLACE, "fill in the column of the user table")
        if blank := int((users.rows.lengths == 0).sum()):
            notes.append(
                f"{blank:,} of {len(users.rows):,} queries have no user with a value for "
                f"{rule.match_user!r}. No item is allowed for them: a list is empty or a violation."
            )
    if not len(tags.rows.codes):
        raise InputError(f"no item has a value for {rule.field!r}", _PLACE, "fill in the column")
    if (idle := _matching_nothing(wanted, column)) == len(wanted):
        raise InputError(
            f"no item's {rule.field!r} is among the {whose}, so nothing would be allowed: the "
            f"items have {tags.names[0]!r}, and the rule asks for {wanted[0]!r}",
            _PLACE,
            "write the values the same way, and several in one cell as a|b",
        )
    if idle:
        notes.append(
            f"{idle:,} of {len(wanted):,} {whose} match no item's {rule.field!r}; "
            "check their spelling."
        )
    if blank := int((tags.rows.lengths == 0).sum()):
        notes.append(
            f"{blank:,} of {len(tags.rows):,} items have no value for {rule.field!r}, and so are "
            "never allowed."
        )
    return notes


def _wrong_type(rule: Constraint, column: Field) -> InputError | None:
    if isinstance(rule, Range) and not isinstance(column, Numbers):
        sample = ", ".join(map(repr, column.names.tolist()[-3:]))
        return InputError(
            f"a range needs numbers, and {rule.field!r} holds labels such as {sample}",
            _PLACE,
            "use exclude, or make the column numeric",
        )
    if isinstance(rule, Exclusion) and isinstance(column, Numbers):
        try:
            list(map(float, rule.exclude))
        except ValueError:
            cause = f"{rule.field!r} holds numbers, so it cannot exclude {list(rule.exclude)}"
            return InputError(cause, _PLACE, "list numbers, or use min and max")
    return None


def _matching_nothing(values: Sequence[str], column: Field) -> int:
    if isinstance(column, Numbers):
        return sum(not (column.values == as_number(value)).any() for value in values)
    names = {name.casefold() for name in column.names}
    return sum(value.casefold() not in names for value in values)
