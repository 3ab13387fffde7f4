"""`case.users`: a table of users, joined to the queries that are theirs."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from recoeval.cases.logs.items import with_blank
from recoeval.core.arrays import Ints
from recoeval.core.case import Case
from recoeval.core.corpus import Field
from recoeval.core.errors import InputError
from recoeval.core.id_matching import Overlap
from recoeval.core.ids import Ids
from recoeval.formats.tables.assumptions import announce
from recoeval.formats.tables.reader import read_table
from recoeval.formats.tables.schema import USER_NAMES, MissingColumnError, Schema, name_key
from recoeval.formats.tables.table import Table

logger = logging.getLogger(__name__)
_ID = "users_id"
_NAME_IT = f"name its id column with case.columns.{_ID}=NAME"


def with_users(case: Case, path: Path, id_column: str | None, log_column: str | None) -> Case:
    """A session's queries have the fields of its user. `log_column` is the log's name for users."""
    table = _read(path, id_column, log_column)
    codes, listed = table.codes(_ID)
    people = case.query_columns.get("user") or case.queries.user_ids.tolist()
    asked = listed.find(person or "" for person in people)
    met = Overlap(Ids(sorted({person or "" for person in people})), listed)
    met.require("the user table has none of the test's users", "the log", table.origin, _NAME_IT)
    first_rows = np.unique(codes, return_index=True)[1]
    rows = np.append(first_rows, len(table))[asked]
    fields = {
        name: with_blank(column).take(rows)
        for name, column in _fields(table, first_rows[codes], listed, codes).items()
    }
    notes = announce(table)
    if met.missing:
        notes += met.spelling_notes("user ids of the log", "the user table")
        notes.append(
            f"The user table lacks the users of {(asked < 0).sum():,} of {len(asked):,} queries, "
            "which have no fields and are in none of its slices."
        )
        logger.warning(notes[-1])
    return replace(case.with_user_fields(fields), observations=(*case.observations, *notes))


def _read(path: Path, id_column: str | None, log_column: str | None) -> Table:
    own = () if log_column is None or log_column.isdigit() else (log_column,)
    roles = {_ID: (*own, *USER_NAMES[:2], "id", *USER_NAMES[2:])}
    schema = Schema("user table", roles, (_ID,), setting="case.columns", trusts_order=False)
    try:
        return read_table(path, schema, {_ID: id_column})
    except MissingColumnError as error:
        cause = error.cause.replace(f"no {_ID} column", "no column of user ids")
        raise InputError(cause, str(path), f"give it a header row, or {_NAME_IT}") from None


def _fields(table: Table, first_rows: Ints, listed: Ids, codes: Ints) -> dict[str, Field]:
    """`first_rows` has, for each row, the first row of the same user."""
    fields: dict[str, Field] = {}
    repeated = np.flatnonzero(first_rows != np.arange(len(table))).tolist()
    for name in table.others:
        if (column := table.inferred(name)) is None:
            continue
        if twin := next((other for other in fields if name_key(other) == name_key(name)), None):
            cause = f"the columns {twin!r} and {name!r} have nearly the same name"
            raise InputError(cause, table.origin, "rename one")
        for row in repeated:
            if column.value_of(row) != column.value_of(first := int(first_rows[row])):
                raise InputError(
                    f"user {listed[int(codes[row])]!r} has two values for {name!r}",
                    table.place(first, row),
                    "give each user one row; several values go in one cell, as a|b",
                )
        fields[name] = column
    if not fields:
        fix = "after the id, add a column such as region, with a value for each user"
        raise InputError("the user table has no values beside its ids", table.origin, fix)
    return dict(sorted(fields.items()))
