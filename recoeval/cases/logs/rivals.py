"""Stops on a log that could be read in another way: by other columns, or with ids merged."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.cases.logs.parts import NeedsWholeLogError, Parts
from recoeval.cases.logs.rows import Log
from recoeval.io.tables.cells import in_threads, plain_numbers
from recoeval.io.tables.ids import (
    distinct_ids,
    holds_dates,
    holds_epochs,
    in_one_spelling,
    rivals_of,
    sample_of,
)
from recoeval.io.tables.rivals import (
    columns_of_codes,
    columns_of_numbers,
    contradicts,
    is_among,
    is_guessed,
    nested_rivals,
    refuse_rivals,
)
from recoeval.io.tables.schema import Schema, is_id_name, name_key
from recoeval.io.tables.table import Table
from recoeval.io.tables.unclicked import may_tell_clicks
from recoeval.model.arrays import Ints
from recoeval.model.case import SimilarIds
from recoeval.model.errors import InputError
from recoeval.model.id_matching import other_spellings, plain_spellings, to_merge
from recoeval.model.ids import Ids

# These may name something other than a person.
_VAGUE_USERS = ("account_id", "client_id", "session_id", "session")
_EDITED = re.compile(r"updated|modified|deleted")


def checked_columns(head: Table, schema: Schema) -> list[str]:
    """The columns that have a role, or that the checks here could take for one."""
    codes = columns_of_codes(head)
    return [
        name
        for name in head.columns
        if name not in head.others
        or name in codes
        or any(name in rivals_of(head, role, schema) for role in ("user", "item"))
        or schema.is_usual("rating", name)
        or may_tell_clicks(name)
        or _could_be_the_time(head, name, schema)
    ]


def refuse_other_ids(sides: Sequence[Table], schema: Schema, role: str) -> None:
    """Refuse a second column of items or users, such as `parent_asin`, that every side has.

    It is no rival if it pairs off with the first, or holds titles.
    """
    log = sides[0]
    rivals = [
        name
        for name in (_other_users if role == "user" else _other_items)(log, schema)
        if all(name in side.columns for side in sides)
        and not sample_of(log, name).str.contains(" ", literal=True).any()
        and not all(_decides(s, role, name) and _decides(s, name, role) for s in sides)
    ]
    refuse_rivals(log, role, rivals, schema.key_of(role))


def _other_users(log: Table, schema: Schema) -> list[str]:
    """The columns that could be the user. A plain `user_id` has none, and sessions are none."""
    if not is_guessed(log, "user") or is_among(own := log.name_of("user"), ("user", "user_id")):
        return []
    if not schema.is_usual("user", own):
        return columns_of_codes(log)
    return [
        name
        for name, is_usual in rivals_of(log, "user", schema).items()
        if not name_key(name).startswith("session")
        and (
            is_usual
            # An order has one user, and a category follows from the item.
            or (
                is_among(own, _VAGUE_USERS)
                and not _decides(log, name, "user")
                and not _decides(log, "item", name)
            )
        )
    ]


def _other_items(log: Table, schema: Schema) -> list[str]:
    if not is_guessed(log, "item"):
        return []
    if not schema.is_usual("item", log.name_of("item")):
        return columns_of_codes(log)
    return [name for name, is_usual in rivals_of(log, "item", schema).items() if is_usual]


def _decides(table: Table, first: str, second: str) -> bool:
    """Whether rows that are alike in the first column are alike in the second."""
    pairs = pl.DataFrame({"a": table.strings(first), "b": table.strings(second)}).unique()
    return pairs["a"].n_unique() == len(pairs)


def refuse_other_times(log: Table, schema: Schema) -> None:
    """Refuse times that put the rows in another order, or that would be left unread."""
    if log.has("time") and not is_guessed(log, "time"):
        return
    rivals = [] if log.has("time") else nested_rivals(log, "time", schema)
    for name in log.others:
        with suppress(InputError):
            if _could_be_the_time(log, name, schema) and (
                not log.has("time") or _could_replace_time(log, name)
            ):
                rivals.append(name)
    refuse_rivals(log, "time", rivals, schema.key_of("time"))


def _could_be_the_time(log: Table, name: str, schema: Schema) -> bool:
    # `created_at` may be the age of the item or of the account.
    own = log.name_of("time") if log.has("time") else ""
    plain = [name for name in schema.roles["time"] if name != "created_at"]
    if is_id_name(name) or (is_among(own, plain) and not is_among(name, plain)):
        return False
    if own and name in log.partition_keys:
        return False  # It has the day on which a row arrived.
    return holds_dates(log, name) or holds_epochs(log, name)


def _could_replace_time(log: Table, name: str) -> bool:
    """Whether other times give another order, and date no edit, no item and no user."""
    return (
        not _EDITED.search(name_key(name))
        and contradicts(log.times("time"), log.times(name))
        and all(_decides(log, r, "time") or not _decides(log, r, name) for r in ("user", "item"))
    )


def refuse_other_ratings(log: Table, schema: Schema) -> None:
    """Refuse a second column with a name for ratings, unless the first is plainly `rating`."""
    if is_guessed(log, "rating") and "rating" not in name_key(log.name_of("rating")):
        usual = (name for name in columns_of_numbers(log) if schema.is_usual("rating", name))
        rivals = [name for name in usual if not log.raw(name).equals(log.raw("rating"))]
        refuse_rivals(log, "rating", rivals, schema.key_of("rating"))


def with_one_spelling(sides: Sequence[Table], listed: Ids, similar: SimilarIds) -> list[Table]:
    """Apply `case.similar_ids` to the log's sides. `listed` are the item table's ids."""
    settled: list[Table] = []
    for side in map(_with_whole_ids, sides):
        for role, known in (("user", Ids()), ("item", listed)):
            earlier = (one for done in settled for one in distinct_ids(done, role))
            side = in_one_spelling(side, role, similar, [*known, *earlier])
        settled.append(side)
    return settled


def _with_whole_ids(log: Table) -> Table:
    """Hold ids that are plain numbers as numbers, which spares each later pass over their text."""
    names = [
        name for name in map(log.name_of, ("user", "item")) if log.raw(name).dtype == pl.String
    ]
    found = zip(names, in_threads(plain_numbers, map(log.raw, names)), strict=True)
    whole = {name: pl.Series(name, numbers) for name, numbers in found if numbers is not None}
    return replace(log, columns={**log.columns, **whole})


def refuse_other_spellings(log: Parts[Log], head: Table, listed: Ids, similar: SimilarIds) -> None:
    """Apply `case.similar_ids` to a log in parts, where two spellings of a user may lie apart."""

    def hashes(own: Log) -> Ints:
        return pl.Series(plain_spellings(own.user_ids.tolist()), dtype=pl.String).hash().to_numpy()

    if similar == "keep":
        return
    users: list[str] = []
    if not head.raw("user").dtype.is_integer():
        (found := np.concatenate(list(log.each(hashes)))).sort()
        if len(twins := found[1:][found[1:] == found[:-1]]):
            for own in log:
                users += own.user_ids.take(np.flatnonzero(np.isin(hashes(own), twins)))
    for role, ids, known in (("user", users, ()), ("item", log.first().item_ids, listed)):
        if to_merge(other_spellings(ids, known), similar, f"{role} ids", head.origin):
            raise NeedsWholeLogError(f"some {role} ids are to be merged")
