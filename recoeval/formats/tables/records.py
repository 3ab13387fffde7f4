"""Tables from Python data: records, rows, columns, or a mapping from ids."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import polars as pl

from recoeval.core.arrays import Ints
from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.tables.cells import CellError
from recoeval.formats.tables.grids import read_grid
from recoeval.formats.tables.nesting import unnested
from recoeval.formats.tables.schema import Schema, is_id_name
from recoeval.formats.tables.table import Table
from recoeval.formats.tables.values import column_of, is_sequence
from recoeval.formats.text.json_text import RepeatedKeys, json_values, pairs_of

_FORMS = 'write one object for each row, such as {"id": "a", ...}'


def from_json(data: bytes, schema: Schema, origin: str, part: str | None) -> Table:
    values = json_values(data, origin)
    first, second = next(values, None), next(values, None)
    if first is None or second is None:
        return from_data(first[1] if first else [], schema, origin, part)
    if part is not None:
        raise InputError("a file of JSON Lines has no parts", origin, f"remove #{part}")
    numbered = chain([first, second], values)
    if not isinstance(first[1], Mapping):
        return from_data([value for _, value in numbered], schema, origin)
    if len(first[1]) == 1 and not schema.fits(_names(first[1])):
        pairs = [pair for _, value in numbered for pair in pairs_of(_record(value, origin))]
        return _from_keyed(pairs, schema, origin)
    return _from_records(numbered, schema, origin, "line")


def from_data(data: Any, schema: Schema, origin: str, part: str | None = None) -> Table:
    data, assumed = unnested(data, schema, origin, part)
    if isinstance(data, Mapping):
        return _from_mapping(data, schema, origin).assuming(*assumed)
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
    if not rows:
        raise InputError(f"no rows in the {schema.what}", origin, "check what wrote it")
    if all(map(is_sequence, rows)):
        columns = [list(column) for column in zip_longest(*rows)]
        lines = np.arange(len(rows)) + 1
        return read_grid(_columns(columns, lines, origin, "row"), schema, origin)
    return _from_records(enumerate(rows, 1), schema, origin, "record")


def from_columns(
    names: Sequence[str], columns: Sequence[Any], schema: Schema, origin: str
) -> Table:
    lines = np.arange(len(columns[0]) if columns else 0) + 1
    return Table.of(origin, names, _columns(columns, lines, origin, "row"), schema, lines, "row")


def _columns(columns: Iterable[Any], lines: Ints, origin: str, unit: str) -> list[pl.Series]:
    try:
        return [c if isinstance(c, pl.Series) else column_of(list(c)) for c in columns]
    except CellError as error:
        line = lines[min(error.row, len(lines) - 1)]
        raise InputError(error.cause, f"{origin}, {unit} {line}", error.fix) from None


def _names(record: Iterable[Any]) -> list[str]:
    return [str(name) for name in record]


def _record(value: Any, place: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected an object, found {type(value).__name__}", place, _FORMS)
    return value


def _from_records(
    records: Iterable[tuple[int, Any]], schema: Schema, origin: str, unit: str
) -> Table:
    columns: dict[Any, list[Any]] = {}
    numbers: list[int] = []
    for number, record in records:
        if type(record) is not dict:
            record = _record(record, f"{origin}, {unit} {number}")
            if isinstance(record, RepeatedKeys):
                place = f"{origin}, {unit} {number}"
                raise InputError("an object has the same key twice", place, "remove one")
        if record.keys() != columns.keys():
            columns |= {name: [None] * len(numbers) for name in record if name not in columns}
            if len(columns) > limits.MAX_COLUMNS:
                raise InputError(f"more than {limits.MAX_COLUMNS:,} columns", origin, _FORMS)
        for name, column in columns.items():
            column.append(record.get(name))
        numbers.append(number)
    lines = np.array(numbers, np.int64)
    built = _columns(columns.values(), lines, origin, unit)
    return Table.of(origin, _names(columns), built, schema, lines, unit)


def _from_mapping(data: Mapping[Any, Any], schema: Schema, origin: str) -> Table:
    if isinstance(data.get("columns"), list) and isinstance(data.get("data"), list):
        return from_data([data["columns"], *data["data"]], schema, origin)
    values = list(data.values())
    if len(data) <= limits.MAX_COLUMNS and _are_columns(names := _names(data), schema):
        key = values[schema.match(names)[schema.required[0]]]
        if not isinstance(key, Mapping) and not is_sequence(key):
            return _from_records([(1, data)], schema, origin, "record")
        if all(isinstance(v, Mapping) and v.keys() == values[0].keys() for v in values):
            return from_columns(names, [[v[row] for row in key] for v in values], schema, origin)
        if all(is_sequence(value) and len(value) == len(key) for value in values):
            return from_columns(names, values, schema, origin)
        if all(map(is_sequence, values)):
            raise InputError("the columns differ in length", origin, "give each row every value")
    wrapped = [v for v in values if isinstance(v, list) and v and isinstance(v[0], Mapping)]
    if len(wrapped) == 1 and _name_columns(_names(wrapped[0][0]), schema):
        return from_data(wrapped[0], schema, origin)
    return _from_keyed(list(pairs_of(data)), schema, origin)


def _are_columns(names: list[str], schema: Schema) -> bool:
    """One name alone may be the id of a query, such as "q"."""
    if replace(schema, guessing=False).fits(names):
        return schema.members is None or len(schema.match(names)) > 1
    return _name_columns(names, schema)


def _name_columns(names: list[str], schema: Schema) -> bool:
    """Also where a key of a usual name stands beside an id of an unusual one."""
    found = replace(schema, guessing=False).match(names)
    if found.keys() >= set(schema.required):
        return True
    guessed = replace(schema, guessing=True).match(names)
    return schema.required[0] in found and all(
        role in found or (role in guessed and is_id_name(names[guessed[role]]))
        for role in schema.required
    )


def _from_keyed(pairs: list[tuple[Any, Any]], schema: Schema, origin: str) -> Table:
    """`{id: members}`, `{id: text}` or `{id: record}`."""
    if not pairs:
        raise InputError(f"no rows in the {schema.what}", origin, "check what wrote it")
    key_name = schema.chosen.get(schema.required[0], schema.required[0])
    member = schema.members[1] if schema.members else None
    are_records = _are_records([value for _, value in pairs[:100]], schema)
    records = []
    for key, value in pairs:
        if are_records and isinstance(value, Mapping):
            records.append({key_name: key, **value})
            continue
        listed = isinstance(value, Mapping) or is_sequence(value)
        role = (member if listed else schema.text or member) or "value"
        records.append({key_name: key, schema.chosen.get(role, role): value})
    return _from_records(enumerate(records, 1), schema, origin, "entry")


def _are_records(values: list[Any], schema: Schema) -> bool:
    if schema.members is None:
        return True
    objects = [value for value in values if isinstance(value, Mapping)]
    # In {item: score}, every value is a number.
    return any(
        isinstance(entry, str | list) and role in (schema.members[1], schema.text)
        for value in objects
        for role, at in schema.match(_names(value)[:50]).items()
        for entry in [list(value.values())[at]]
    )
