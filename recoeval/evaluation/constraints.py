"""A constraint that could never apply is an error, or at least a remark."""

from recoeval.core.case import Case
from recoeval.core.corpus import Field, Numbers
from recoeval.core.errors import InputError, MisfitError, raise_all, suggest
from recoeval.core.request import Constraint, Exclusion, Range

_PLACE = "case.constraints"


def check_constraints(case: Case) -> list[str]:
    """Observations about exclusions that match no item."""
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
        elif isinstance(rule, Exclusion) and (idle := _matching_nothing(rule, column)):
            observations.append(
                f"{idle} of {len(rule.exclude)} values excluded for {rule.field!r} match no item; "
                "check their spelling."
            )
    raise_all(errors)
    return observations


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


def _matching_nothing(rule: Exclusion, column: Field) -> int:
    if isinstance(column, Numbers):
        return sum(not (column.values == float(value)).any() for value in rule.exclude)
    names = {name.casefold() for name in column.names}
    return sum(value.casefold() not in names for value in rule.exclude)
