"""Spreads each key's list of members over rows, so that every source looks like a long table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from recoeval.io.literals import PRINTED_LIST
from recoeval.io.tables.cells import CellError, column_of, is_nested, is_sequence
from recoeval.io.tables.schema import Schema, name_key
from recoeval.io.tables.table import Table, as_lists, flattened, is_list
from recoeval.io.text import pairs_of
from recoeval.model.arrays import Ints
from recoeval.model.errors import InputError

RELEVANT_LISTS = ("relevant_items", "relevant_docs", "relevant_ids", "positives")
# A column under one of these names holds lists, even where they are written as plain text.
LIST_NAMES = (
    *("items", "item_ids", "item_id_list", "docs", "doc_ids", "documents", "ids", "tracks"),
    *("results", "hits", "ranking", "retrieved", "recommendations", "recs", "candidates"),
    *("predictions", *RELEVANT_LISTS),
)


# Under such a name, plain text may be a list; its cells decide.
_LIST_WORD = re.compile(r"list|seq|pred|rec|top|rank|history|basket|s$")
_LIST_MARK = r"[|;,\s]+"
_SAMPLE = 2_000


def spread(table: Table, schema: Schema, as_list: bool | None = None) -> Table:
    """Give each member of a list its own row.

    `as_list` settles whether `11 12` is a list or an id.
    """
    if schema.members is None or not table.has(member := schema.members[1]) or not len(table):
        return table
    if table.grouped is not None and not is_nested(table.raw(member)):
        return table  # A path has led to each member.
    try:
        if not declares_lists(table, member):
            if not (_reads_as_lists(table, schema) if as_list is None else as_list):
                return table
            note = f"The cells of column {table.name_of(member)!r} are read as lists of {member}s."
            return _spread(table, schema, *schema.members[1:], spaces=True).assuming(note)
        # Where a key has several rows, each holds one member, which may have a space in it.
        spaces = _has_one_row_each(table, schema) or table.name_of(member) in table.spaced
        return _spread(table, schema, *schema.members[1:], spaces or _reads_as_lists(table, schema))
    except CellError as error:
        raise InputError(error.cause, table.place(error.row), error.fix) from None


def declares_lists(table: Table, role: str) -> bool:
    """Whether a column's type, name or brackets say that it holds lists."""
    column, name = table.raw(role), table.name_of(role)
    if is_nested(column) or name_key(name) in map(name_key, LIST_NAMES) or name in table.spaced:
        return True
    return column.dtype == pl.String and _is_bracketed(column.head(50).drop_nulls())


def may_hold_lists(table: Table, schema: Schema) -> bool:
    """Whether the members, as plain text, could be lists as well as ids."""
    assert schema.members is not None
    column = table.raw(schema.members[1])
    if column.dtype != pl.String or not _has_one_row_each(table, schema):
        return False
    return column.head(_SAMPLE).str.contains(rf"\S{_LIST_MARK}\S").any()


def _has_one_row_each(table: Table, schema: Schema) -> bool:
    key = table.raw(schema.required[0])
    return not is_nested(key) and key.n_unique() == len(table)


def _reads_as_lists(table: Table, schema: Schema) -> bool:
    """Whether plain cells are lists, as `11 12` and `d1|d2` are and `phone 12` or `doc1|p2` not."""
    assert schema.members is not None
    column, name = table.raw(schema.members[1]), table.name_of(schema.members[1])
    if column.dtype != pl.String:
        return False
    cells = column.head(_SAMPLE).drop_nulls().str.strip_chars("[] \t\n")
    if not cells.str.contains(_LIST_MARK).any():
        return False
    lists = [list(filter(None, re.split(_LIST_MARK, cell))) for cell in cells if cell]
    is_plural = bool(_LIST_WORD.search(name_key(name)))
    if (
        not (one_row_each := _has_one_row_each(table, schema))
        and not is_plural
        and len(set(map(len, lists))) < 3
    ):
        return False
    if not all(re.search(r"\d", member) for members in lists for member in members):
        return is_plural and one_row_each and not schema.is_usual(schema.members[1], name)
    longer = [members for members in lists if len(members) > 1]
    firsts, seconds = ({re.split(r"\d", members[at])[0] for members in longer} for at in (0, 1))
    return bool(longer) and (is_plural or bool(firsts & seconds))


def _spread(table: Table, schema: Schema, member: str, value: str, spaces: bool) -> Table:
    key = table.raw(schema.required[0])
    lists = as_lists(table.raw(member), spaces)
    if is_list(lists) and not lists.dtype.inner.is_nested():  # type: ignore[attr-defined]
        flat, rows = flattened(lists)
        if flat.dtype == pl.String and not (filled := flat.str.strip_chars() != "").all():
            flat, rows = flat.filter(filled.fill_null(True)), rows[filled.fill_null(True)]
        parts, other_ids = {member: flat}, {}
    else:
        parts, rows = _entries(cells := lists.to_list(), schema, member, value)
        other_ids = _other_fields(cells, schema, member, len(rows))
    for role in schema.numeric:
        if (
            table.has(role)
            and role not in parts
            and (own := _beside(table, role, rows)) is not None
        ):
            parts[role] = own
    if (
        table.has("time")
        and "time" not in parts
        and _holds_time_lists(table, schema)
        and (own := _beside(table, "time", rows)) is not None
    ):
        parts["time"] = own
    roles = {**{role: role for role in parts}, **table.roles}
    replaced = {roles[role] for role in parts}
    kept = {n: c.gather(rows) for n, c in table.columns.items() if not is_nested(c) or c is key}
    kept = {n: c for n, c in kept.items() if n not in replaced}
    columns = other_ids | kept | {roles[role]: part for role, part in parts.items()}
    roles = {role: name for role, name in roles.items() if name in columns}
    return replace(
        table, columns=columns, roles=roles, lines=table.lines[rows], grouped=table.unspread
    )


def _beside(table: Table, role: str, rows: Ints) -> pl.Series | None:
    """A list of values that runs beside the members, such as their scores."""
    column = table.raw(role)
    if not is_nested(column) and not (
        column.dtype == pl.String
        and column.str.contains(r"^[\[(]|^array\(|\d[| ]+-?\d|,.*,|\..*,").any()
    ):
        return None
    if table.decimal_comma:
        column = column.str.replace_all(r"(\d),(\d)", "$1.$2") if _is_spaced(column) else column
    lists = as_lists(column, spaces=True)
    if not is_list(lists):
        raise CellError(0, f"the {role} values are not lists of numbers", "write plain lists")
    flat, owners = flattened(lists)
    wanted, given = (np.bincount(r, minlength=len(table)) for r in (rows, owners))
    if len(odd := np.flatnonzero((given != wanted) & (given > 0))):
        cause = f"{wanted[odd[0]]} items have {given[odd[0]]} {role} values"
        raise CellError(int(odd[0]), cause, "give one for each item")
    has_values = given[rows] > 0
    return flat.gather(pl.Series(np.cumsum(has_values) - 1).set(pl.Series(~has_values), None))


def _holds_time_lists(table: Table, schema: Schema) -> bool:
    """Whether the times are lists. A date has spaces, so only brackets or bare numbers count."""
    column = table.raw("time")
    if "rating" not in schema.roles or (column.dtype != pl.String and not is_nested(column)):
        return False
    if is_nested(column) or _is_bracketed(column.head(50).drop_nulls()):
        return True
    return column.str.contains(r"^\d{9,}([|;, ]+\d{9,})+$").any()


def _is_bracketed(cells: pl.Series) -> bool:
    cells = cells.str.strip_chars()
    cells = cells.filter(cells != "")
    # Braces around a GUID are part of an id.
    in_braces = cells.str.contains(r"^\{[^,:'\"]*\}$")
    return len(cells) > 0 and cells.str.contains(PRINTED_LIST).all() and not in_braces.all()


def _is_spaced(column: pl.Series) -> bool:
    return column.dtype == pl.String and bool(column.str.contains(r"\d[ |]+-?\d").any())


def _entries(
    cells: list[Any], schema: Schema, member: str, value: str
) -> tuple[dict[str, pl.Series], Ints]:
    """Unpack cells such as `{item: value}`, `[[item, value]]` or `[{"id": item, "score": 1}]`."""
    own = [r for r in (*schema.numeric, "time") if r in schema.roles and r not in schema.chosen]
    inner = replace(
        schema,
        roles={role: schema.roles[role] for role in (member, *own)},
        chosen={},
        ids=(member,),
        members=None,
        guessing=True,
    )
    roles_in = cache(lambda names: inner.match([str(name) for name in names]))
    parts: dict[str, list[Any]] = {role: [] for role in (member, *own)}
    fix = f"set {schema.key_of(member)} to its key" if schema.setting else 'give each an "id"'
    lengths = []
    for row, cell in enumerate(cells):
        if isinstance(cell, Mapping):
            pairs = list(pairs_of(cell))
            found = {member: [key for key, _ in pairs], value: [entry for _, entry in pairs]}
        else:
            entries = cell if is_sequence(cell) else [] if cell is None else [cell]
            read = [_entry(entry, row, roles_in, member, value, fix) for entry in entries]
            found = {role: [entry.get(role) for entry in read] for role in parts}
        lengths.append(len(found[member]))
        for role, column in parts.items():
            column += found.get(role) or [None] * lengths[-1]
    rows = np.repeat(np.arange(len(cells)), lengths)
    keyed = any(isinstance(cell, Mapping) and cell for cell in cells)
    try:
        return {
            role: column_of(column)
            for role, column in parts.items()
            if role == member or (keyed and role == value) or any(v is not None for v in column)
        }, rows
    except CellError as error:
        raise CellError(int(rows[min(error.row, len(rows) - 1)]), error.cause, error.fix) from None


def _other_fields(cells: list[Any], schema: Schema, member: str, size: int) -> dict[str, pl.Series]:
    """Return the further keys that could be the member, as in `{"docid": 4, "docno": "a"}`.

    A log's events keep every field that has no role, such as their type.
    """
    first = next((cell[0] for cell in cells if isinstance(cell, list) and cell), None)
    if not isinstance(first, Mapping):
        return {}
    names = [str(name) for name in first if schema.is_usual(member, str(name))]
    names += [
        str(name)
        for name in first
        if "rating" in schema.roles and not any(schema.is_usual(r, str(name)) for r in schema.roles)
    ]
    entries = [entry for cell in cells if isinstance(cell, list) for entry in cell]
    if len(names) < 2 or len(entries) != size or not all(isinstance(e, Mapping) for e in entries):
        return {}
    alone = Schema(schema.what, {member: schema.roles[member]}, (member,), ids=(member,))
    own = replace(alone, guessing=True).match(names).get(member)
    return {n: column_of([e.get(n) for e in entries]) for at, n in enumerate(names) if at != own}


def _entry(
    entry: Any, row: int, roles_in: Any, member: str, value: str, fix: str
) -> dict[str, Any]:
    if isinstance(entry, Mapping):
        values, roles = list(entry.values()), roles_in(tuple(entry))
        if member not in roles:
            cause = f"an entry of the list names no {member}; it has {', '.join(map(str, entry))}"
            raise CellError(row, cause, fix)
        return {role: values[at] for role, at in roles.items()}
    if not is_sequence(entry):
        return {member: entry}
    if len(entry) != 2:
        raise CellError(
            row,
            f"an entry has {len(entry)} parts",
            f"write [{member}, {value}], or name a path such as hits[*][0]",
        )
    return dict(zip((member, value), entry, strict=True))
