"""A run or judgments under further keys, such as MTEB's `{subset: {split: {query: ...}}}`."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from recoeval.core.errors import InputError, suggest
from recoeval.formats.tables.schema import Schema

_DEEPEST = 4
_SAMPLE = 20
_LONGEST_LISTING = 20


def unnested(data: Any, schema: Schema, origin: str, wanted: str | None) -> tuple[Any, list[str]]:
    """The only table in `data`, or the one that the path names after `#`; with observations."""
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
    """Other entries, such as a model's name and revision, are passed over."""
    if _is_table(data, schema) or (not path and _holds_records(data, schema)):
        yield from [(path, data)] if path else []
    elif len(path) < _DEEPEST:
        for key, value in data.items():
            if isinstance(value, Mapping) and value:
                yield from _tables(value, schema, (*path, str(key)))


def _holds_records(data: Mapping[Any, Any], schema: Schema) -> bool:
    """`{query: {"items": [...], "text": ...}}`, whose inner keys are no queries."""
    records = [value for value in islice(data.values(), _SAMPLE) if isinstance(value, Mapping)]
    roles = (*(schema.members or ())[1:], schema.text, "evidence")
    return any(role in roles for record in records for role in schema.match(_keys(record)))


def _is_table(data: Mapping[Any, Any], schema: Schema) -> bool:
    """`{query: {item: number}}` or `{query: [item]}`."""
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
