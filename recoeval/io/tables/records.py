"""Builds tables from JSON and Python data: records, rows, columns, or a mapping from ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise, zip_longest
from typing import Any

import numpy as np
import polars as pl

from recoeval.io.tables.cells import CellError, as_text, column_of, is_nested, is_sequence
from recoeval.io.tables.paths import flat_rows, may_nest
from recoeval.io.tables.schema import MissingColumnError, Schema, is_id_name
from recoeval.io.tables.shape import SAMPLE_ROWS, tidied
from recoeval.io.tables.sniffing import find_shape
from recoeval.io.tables.table import Table
from recoeval.io.text import MAX_COLUMNS, RepeatedKeys, json_values, pairs_of
from recoeval.model.arrays import Ints
from recoeval.model.errors import InputError, suggest

_FORMS = 'write one object for each row, such as {"id": "a", ...}'

_DEEPEST = 4
_SAMPLE = 20
_LONGEST_LISTING = 20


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
        lines = [(line, _record(value, origin)) for line, value in numbered]
        with suppress(MissingColumnError):
            if (table := _by_paths(lines, schema, origin, "line")) is not None:
                return table
        pairs = [pair for _, value in lines for pair in pairs_of(value)]
        return _from_keyed(pairs, schema, origin)
    return _from_records(numbered, schema, origin, "line")


def from_data(data: Any, schema: Schema, origin: str, part: str | None = None) -> Table:
    if isinstance(data, Mapping) and part is None:
        # Where no path leads to the key, the object's own keys may be the ids.
        with suppress(MissingColumnError):
            if (table := _by_paths([(1, data)], schema, origin, "record")) is not None:
                return table
        if any(isinstance(v, Mapping) and schema.enters(v) for v in islice(data.values(), _SAMPLE)):
            return _from_mapping(data, schema, origin)
    data, assumed = _unnested(data, schema, origin, part)
    if isinstance(data, Mapping):
        return _from_mapping(data, schema, origin).assuming(*assumed)
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
    if not rows:
        raise schema.no_rows(origin)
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


def from_cells(whole: Table, schema: Schema) -> Table | None:
    """Follow the schema's paths into the cells of a table, or return None if it has none."""

    def nests(column: pl.Series) -> bool:
        is_text = column.dtype == pl.String
        return is_nested(column) or (is_text and column.str.contains(r'^\s*"?[\[{]').any())

    if not may_nest(schema, whole.columns) or not any(map(nests, whole.columns.values())):
        return None
    # Columns without a name were left out, and positions count them.
    by_name = {r: whole.order[at] for r, at in schema.positions.items() if at < len(whole.order)}
    schema = replace(schema, chosen={**schema.chosen, **by_name})
    cells = zip(*(column.to_list() for column in whole.columns.values()), strict=True)
    records = (dict(zip(whole.columns, row, strict=True)) for row in cells)
    numbered = list(zip(whole.lines.tolist(), records, strict=True))
    table = _by_paths(numbered, schema, whole.origin, whole.unit)
    return None if table is None else replace(table, decimal_comma=whole.decimal_comma)


def _by_paths(
    numbered: Sequence[tuple[int, Any]], schema: Schema, origin: str, unit: str
) -> Table | None:
    """Build the table that the schema's paths lead to, or return None if it names only columns."""
    if not may_nest(schema, numbered[0][1]):
        return None
    records = [_record(record, f"{origin}, {unit} {number}") for number, record in numbered]
    flat = flat_rows(records, schema, origin, lambda at: f"{origin}, {unit} {numbered[at][0]}")
    if flat is None:
        return None
    if not flat.rows:
        raise schema.no_rows(origin)
    lines = np.array([numbered[at][0] for at in flat.owners], np.int64)
    names = list(flat.rows[0])
    columns = _columns(([row[name] for row in flat.rows] for name in names), lines, origin, unit)
    table = Table.of(origin, names, columns, flat.schema, lines, unit)
    if flat.positions is None or schema.members is None:
        return table
    positions, member = np.array(flat.positions), table.name_of(schema.members[1])
    starts = np.flatnonzero(positions <= 0)
    grouped, members = table.take(starts), [row[member] for row in flat.rows]
    lists = [members[a:b] * (flat.positions[a] == 0) for a, b in pairwise([*starts, len(table)])]
    own = {n: c for n, c in grouped.columns.items() if n not in flat.inner}
    own[member] = column_of(lists)
    roles = {role: name for role, name in table.roles.items() if name in own}
    grouped = replace(grouped, columns=own, roles=roles)
    return replace(table.take(np.flatnonzero(positions >= 0)), grouped=grouped)


def read_grid(columns: Sequence[pl.Series], schema: Schema, origin: str) -> Table:
    """Build a table from cells, as of a sheet, whose header has yet to be found."""
    filled = [at for at, column in enumerate(columns) if column.null_count() < len(column)]
    # An empty column still has its position.
    columns = (
        columns[: filled[-1] + 1] if filled and schema.positions else [columns[at] for at in filled]
    )
    if not columns:
        raise schema.no_rows(origin)
    heads = [_shown(column.head(SAMPLE_ROWS)) for column in columns]
    rows = [(n, list(cells)) for n, cells in enumerate(zip(*heads, strict=True), 1) if any(cells)]
    if not rows:
        raise InputError(f"the {schema.what} starts with empty rows", origin, "remove them")
    shape = find_shape({"\t": rows}, replace(schema, members=None), origin)
    width, lines = len(shape.names), np.arange(shape.header_line, len(columns[0])) + 1
    if len(columns) < width or (len(columns) > width and not shape.open_ended):
        raise schema.lacks(schema.required[-1], rows[0][1], origin)
    body = [column.slice(shape.header_line) for column in columns[:width]]
    table = Table.of(origin, shape.names, body, shape.roles, lines, "row")
    return tidied(replace(table, named=shape.named))


def _shown(column: pl.Series) -> list[str]:
    try:
        return as_text(column).fill_null("").to_list()
    except CellError:
        return ["[]" if is_nested(column) else "?"] * len(column)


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
    records = iter(records)
    first = next(records)
    records = chain([first], records)
    if isinstance(first[1], Mapping) and may_nest(schema, first[1]):
        records = list(records)
        if (table := _by_paths(records, schema, origin, unit)) is not None:
            return table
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
            if len(columns) > MAX_COLUMNS:
                raise InputError(f"more than {MAX_COLUMNS:,} columns", origin, _FORMS)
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
    if len(data) <= MAX_COLUMNS and _are_columns(names := _names(data), schema):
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
    """Whether a mapping's keys are column names. One alone may be a query's id, such as "q"."""
    if replace(schema, guessing=False).fits(names):
        return schema.members is None or len(schema.match(names)) > 1
    return _name_columns(names, schema)


def _name_columns(names: list[str], schema: Schema) -> bool:
    """Whether the names cover the required roles, allowing an unusual id beside a usual key."""
    found = replace(schema, guessing=False).match(names)
    if found.keys() >= set(schema.required):
        return True
    guessed = replace(schema, guessing=True).match(names)
    return schema.required[0] in found and all(
        role in found or (role in guessed and is_id_name(names[guessed[role]]))
        for role in schema.required
    )


def _from_keyed(pairs: list[tuple[Any, Any]], schema: Schema, origin: str) -> Table:
    """Build a table from `{id: members}`, `{id: text}` or `{id: record}`."""
    if not pairs:
        raise schema.no_rows(origin)

    def name_for(role: str) -> str:
        """The user's name for a role that has none here. A path must find its own way."""
        name = schema.chosen.get(role, role)
        return role if "[" in name else name

    key_name = name_for(schema.required[0])
    member = schema.members[1] if schema.members else None
    are_records = _are_records([value for _, value in pairs[:100]], schema)
    has_objects = any(isinstance(v, list) and v and isinstance(v[0], Mapping) for _, v in pairs)
    records = []
    for key, value in pairs:
        if are_records and isinstance(value, Mapping):
            records.append({key_name: key, **value})
            continue
        listed = isinstance(value, Mapping) or is_sequence(value)
        role = (member if listed else schema.text or member) or "value"
        records.append({key_name: key, role if has_objects else name_for(role): value})
    return _from_records(enumerate(records, 1), schema, origin, "entry")


def _are_records(values: list[Any], schema: Schema) -> bool:
    if schema.members is None:
        return True
    objects = [value for value in values if isinstance(value, Mapping)]
    if schema.chosen and any(map(schema.enters, objects)):
        return True
    # In {item: score}, every value is a number.
    return any(
        isinstance(entry, str | list) and role in (schema.members[1], schema.text)
        for value in objects
        for role, at in schema.match(_names(value)[:50]).items()
        for entry in [list(value.values())[at]]
    )


def _unnested(data: Any, schema: Schema, origin: str, wanted: str | None) -> tuple[Any, list[str]]:
    """Find a table under further keys, such as MTEB's `{subset: {split: {query: ...}}}`.

    Returns the only one, or the one that the path names after `#`, with observations.
    """
    tables = {}
    if schema.members is not None and isinstance(data, Mapping) and not schema.fits(_keys(data)):
        tables = {"/".join(path): table for path, table in _tables(data, schema, ())}
    if wanted is not None:
        names = [name for name in tables if name == wanted]
        names = names or [name for name in tables if wanted in name.split("/")]
        if not names:
            fix = suggest(wanted, tables, "#") if tables else f"remove #{wanted}"
            raise InputError(f"the file has no part {wanted!r}", origin, fix)
        tables = {name: tables[name] for name in names}
    if len(tables) > 1:
        listed = ", ".join(islice(tables, _LONGEST_LISTING))
        raise InputError(
            f"the {schema.what} is nested, and there are {len(tables):,} choices: {listed}",
            origin,
            f"name one after the path, as in '{origin}#{next(iter(tables))}', or pass it alone",
        )
    for name, table in tables.items():
        return table, [] if wanted else [f"The {schema.what} is read from under {name!r}."]
    return data, []


def _keys(mapping: Mapping[Any, Any]) -> list[str]:
    return [str(key) for key in islice(mapping, _SAMPLE)]


def _tables(
    data: Mapping[Any, Any], schema: Schema, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each nested table with its path, skipping entries such as a model's name."""
    if _is_table(data, schema) or (not path and _holds_records(data, schema)):
        yield from [(path, data)] if path else []
    elif len(path) < _DEEPEST:
        for key, value in data.items():
            if isinstance(value, Mapping) and value:
                yield from _tables(value, schema, (*path, str(key)))


def _holds_records(data: Mapping[Any, Any], schema: Schema) -> bool:
    """Whether this is `{query: {"items": [...], "text": ...}}`, whose inner keys are no queries."""
    records = [value for value in islice(data.values(), _SAMPLE) if isinstance(value, Mapping)]
    roles = (*(schema.members or ())[1:], schema.text, "evidence")
    return any(role in roles for record in records for role in schema.match(_keys(record)))


def _is_table(data: Mapping[Any, Any], schema: Schema) -> bool:
    """Whether this is `{query: {item: number}}` or `{query: [item]}`."""
    values = list(islice(data.values(), _SAMPLE))
    if not all(isinstance(value, Mapping | list) for value in values):
        return False
    objects = [value for value in values if isinstance(value, Mapping)]
    if objects and all(
        o and all(schema.match([key]).keys() & schema.numeric for key in _keys(o)) for o in objects
    ):
        return False
    return any(values) and not any(
        isinstance(entry, Mapping | list | str)
        for value in objects
        for entry in islice(value.values(), _SAMPLE)
    )
