"""Records with their places. JSON is read directly, because its nesting is part of the data."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from recoeval.io.layouts import KnownLayout
from recoeval.io.literals import printed_value
from recoeval.io.tables.paths import better_named, flat_rows, inner_paths, may_nest
from recoeval.io.tables.recognition import Rows, unwrapped, with_layout
from recoeval.io.tables.schema import Schema
from recoeval.io.text import RepeatedKeys, as_utf8, is_json, json_values, read_bytes
from recoeval.model.errors import InputError, ambiguous
from recoeval.model.hashing import split_part


@dataclass(frozen=True)
class FileRecord:
    """One row or object of a file.

    `values` are by role, where a key has one, and `columns` are the names as written.
    `names` has the column of each value.
    """

    values: Mapping[str, Any]
    place: str
    columns: tuple[str, ...]
    names: Mapping[str, str]
    schema: Schema

    def text(self, role: str) -> str:
        try:
            return text_of(self.values.get(role), role, self.place)
        except InputError as error:
            raise self.error(role, error.cause, str(error.fix)) from None

    def error(self, role: str, cause: str, otherwise: str) -> InputError:
        """The error for a role's bad value. Its fix is another column, or `otherwise` an edit."""
        if self.schema.setting is None or role not in self.schema.roles:
            return InputError(cause, self.place, otherwise)
        inside = inner_paths({self.names.get(role, role): self.values.get(role)})
        fix = f"name another column with {self.schema.key_of(role)}=NAME{inside}; or {otherwise}"
        return InputError(cause, self.place, fix)

    def entries(self, role: str) -> list[Any]:
        """Read a list, a list written into a cell, or one value alone."""
        value = unpacked(self.values.get(role))
        if value is None or value == "":
            return []
        return list(value) if isinstance(value, list | tuple) else [value]

    def flag(self, role: str) -> bool | None:
        word = self.text(role).lower().removesuffix(".0")
        if word not in ("", "true", "yes", "y", "1", "false", "no", "n", "0"):
            raise self.error(role, f"{role} is {word!r}", "write true or false")
        return word in ("true", "yes", "y", "1") if word else None


def text_of(value: Any, what: str, place: str) -> str:
    if isinstance(value, float):
        value = None if value != value else int(value) if value.is_integer() else value
    if isinstance(value, Mapping | list | tuple):
        raise InputError(f"the {what} is a list or an object", place, "write it as one string")
    text = "" if value is None else str(value).strip()
    try:
        text.encode()
    except UnicodeEncodeError:
        cause = f"the {what} holds half of a surrogate pair"
        raise InputError(cause, place, "save valid Unicode") from None
    return text


def unpacked(cell: Any) -> Any:
    """Parse a cell that holds a list or an object, as JSON, Python or NumPy print it."""
    # An answer may be "(1, 2)" or "c(1)".
    if not isinstance(cell, str) or not cell.strip().startswith(("[", "{", "('", '("', "array(")):
        return cell
    value = printed_value(cell.strip())
    if (
        isinstance(value, list)
        and "..." in value[1:-1]
        and "'...'" not in cell
        and '"..."' not in cell
    ):
        return cell
    return cell if value is None else value


def json_in(path: Path) -> list[tuple[str, Any]] | None:
    """Return each JSON line or list entry with its place, or None for another format."""
    if not path.is_file():
        return None
    data = read_bytes(path)
    try:
        data = as_utf8(data, str(path))
    except InputError:
        return None  # It may be a table that is not text.
    if not is_json(data, path.name):
        return None
    values = list(json_values(data, str(path)))
    if len(values) == 1 and isinstance(values[0][1], list):
        return [(f"{path}, record {at}", value) for at, value in enumerate(values[0][1], 1)]
    return [(f"{path}, line {line}", value) for line, value in values]


def known_records(path: Path, schema: Schema) -> tuple[Rows, Schema, KnownLayout | None]:
    """Return a file's objects without their wrappers, the schema that reads them, and the layout.

    There are no objects for a table that `table_records` reads as it is.
    """
    values = json_in(path) or []
    is_table = not values or (len(values) == 1 and _is_by_column(values[0][1]))
    rows, layout = unwrapped(values, schema, str(path))
    if is_table and (layout is None or layout.columns):
        rows, layout = unwrapped(_cells_in(path), schema, str(path))
        rows = rows if layout is not None and layout.columns else values
    if layout is not None:
        schema = with_layout(schema, layout, [value for _, value in rows], str(path))
    return rows, schema, layout


def _is_by_column(value: Any) -> bool:
    """Whether this is a table as pandas saves it: an object or a list for each column."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if len(columns) < 2 or not all(isinstance(column, dict | list) for column in columns):
        return False
    return len({tuple(own) if isinstance(own, dict) else len(own) for own in columns}) == 1


def _cells_in(path: Path) -> Rows:
    """Return a table's rows under the names of its header. Any fault is left to its own reader."""
    from recoeval.io.tables.reader import read_table

    if not split_part(path)[0].is_file():
        return []  # A pipe can be read only once.
    try:
        table = read_table(path, Schema("table", {"first": ()}, ("first",), key_first=True))
    except InputError:
        return []
    rows = zip(*(map(_decoded, own.to_list()) for own in table.columns.values()), strict=True)
    return [
        (table.place(at), dict(zip(table.columns, row, strict=True))) for at, row in enumerate(rows)
    ]


def _decoded(cell: Any) -> Any:
    """Tracing tools write a cell as JSON, so a plain text has quotes and escapes."""
    if isinstance(cell, str) and cell.startswith('"'):
        with suppress(ValueError):
            return json.loads(cell)
    return cell


def are_records(values: list[tuple[str, Any]], schema: Schema, role: str) -> bool:
    """Whether each JSON value is a record with a `role`, and not a table's columns or its ids."""
    if not values or not isinstance(first := values[0][1], dict):
        return False
    if schema.enters(first) or (role in schema.chosen and len(values) > 1):
        return True
    at = schema.match(list(first)).get(role)
    return at is not None and not isinstance(list(first.values())[at], dict | list)


def records_from(values: list[tuple[str, Any]], schema: Schema, origin: str) -> list[FileRecord]:
    """Give the values of JSON objects their roles, following any paths that the user named."""
    for place, value in values:
        if not isinstance(value, dict):
            fix = f"write one object for each entry of the {schema.what}"
            raise InputError(f"expected an object, found {type(value).__name__}", place, fix)
        if isinstance(value, RepeatedKeys):
            raise InputError("an object has the same key twice", place, "remove one")
    if values and may_nest(schema, values[0][1]):
        places, objects = zip(*values, strict=True)
        if flat := flat_rows(objects, schema, origin, places.__getitem__):
            schema = flat.schema
            values = [(places[at], row) for at, row in zip(flat.owners, flat.rows, strict=True)]
    if schema.chosen:
        schema.assign(list(dict.fromkeys(name for _, value in values for name in value)), origin)

    @cache
    def keys_of(names: tuple[str, ...]) -> dict[str, str]:
        roles = {role: names[at] for role, at in schema.match(names).items()}
        # A column that is called like a role must not replace the one that the user named.
        own = {name: name for name in names if name not in schema.chosen}
        keys = {name: own.get(name) for name in names} | {n: role for role, n in roles.items()}
        return {key: name for name, key in keys.items() if key} | {
            role: name for role, name in roles.items() if role in schema.chosen
        }

    return [
        FileRecord({key: value[name] for key, name in keys.items()}, place, names, keys, schema)
        for place, value in values
        for names in [tuple(value)]
        for keys in [keys_of(names)]
    ]


def refuse_rival_keys(
    records: Sequence[FileRecord],
    schema: Schema,
    role: str,
    fits: Callable[[str], bool] | None = None,
) -> None:
    """Refuse records in which a column without a role `fits` this one too, and has other values.

    By default, a column fits if it has a usual name for the role.
    """
    first = next((record for record in records if role in record.values), None)
    if first is None or role in schema.chosen:
        return
    rivals = [
        name
        for key, name in first.names.items()
        if (key not in schema.roles or not schema.is_usual(key, name))
        and key != role
        and (schema.is_usual(role, name) if fits is None else fits(key))
        and any(one.values.get(key) not in (None, "", [], one.values.get(role)) for one in records)
    ]
    unused = {key: value for key, value in first.values.items() if key not in schema.roles}
    # Once the content has put a column in doubt, its name has no precedence.
    rivals += better_named(unused, "" if fits else first.names[role], role, schema)
    if rivals:
        names = first.names[role], *rivals
        readings = {f"{name!r} is the {role}": {schema.key_of(role): name} for name in names}
        rows = [
            " | ".join(
                f"{one.names.get(k)}: {one.values.get(k)}"
                for k in (role, *rivals)
                if k in one.values
            )
            for one in records[:3]
        ]
        raise ambiguous(
            f"several columns could be the {role}, and they differ", first.place, readings, rows
        )


def table_records(source: Any, schema: Schema) -> list[FileRecord]:
    from recoeval.io.tables.reader import read_table
    from recoeval.io.tables.table import announce

    table = read_table(source, schema)
    announce(table)
    keys, names = [*table.roles, *table.others], tuple(table.columns)
    written = {key: table.name_of(key) for key in keys}
    rows = zip(*(table.raw(key).to_list() for key in keys), strict=True)
    return [
        FileRecord(dict(zip(keys, cells, strict=True)), table.place(row), names, written, schema)
        for row, cells in enumerate(rows)
    ]
