"""Recognises a file's layout among those of `io/layouts.py`, and turns it into settings.

The table reader and the record reader both ask here, so this module loads no table library.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from recoeval.io.layouts import LAYOUTS, KnownLayout
from recoeval.io.tables.paths import opened, paths_in, value_at
from recoeval.io.tables.schema import Schema, name_key, position_in
from recoeval.io.tables.spans import joined_traces
from recoeval.io.text import MIB, json_values
from recoeval.model.errors import InputError, ambiguous

# Records, each with its place in the file.
Rows = list[tuple[str, Any]]

SAMPLE = 20
_HEAD_BYTES = MIB // 4
_MOST_CHOICES = 6


def layout_of_records(records: Sequence[Any], kind: str) -> KnownLayout | None:
    """Return the first layout that fits these records."""
    sample = [record for record in records if isinstance(record, Mapping)]
    names = [str(name) for name in islice(sample[0], 10 * SAMPLE)] if sample else []
    for layout in _of_kind(kind):
        if not layout.has or not all(_has(names, mark) for mark in layout.has):
            continue
        spelled = {name_key(one): one for mark in layout.has for one in mark.split("|")}
        entered = (
            {spelled.get(name_key(str(key)), key): opened(value) for key, value in own.items()}
            for own in sample
        )
        if layout.where and not any(value_at(record, layout.where) for record in entered):
            continue
        if not layout.records or _are_records(value_at(sample[0], layout.records)):
            return layout
    return None


def layout_of_lines(data: bytes, kind: str) -> KnownLayout | None:
    """Return the first layout whose pattern fits the first lines of a file without a header."""
    lines = _first_lines(data) if _of_kind(kind) else []
    for layout in _of_kind(kind):
        # A pattern that makes the columns goes on to name the line that breaks it.
        tried = lines[:1] if splits_lines(layout) else lines
        if layout.line and tried and all(re.fullmatch(layout.line, line) for line in tried):
            return layout
    return None


def splits_lines(layout: KnownLayout) -> bool:
    return "(?P<" in layout.line


def first_records(data: bytes, kind: str, origin: str, *, is_json: bool) -> list[Any]:
    """Return the first records of JSON or of text with a header, if a layout could fit them."""
    head = data[:_HEAD_BYTES].lower()
    marks = (layout.has for layout in _of_kind(kind) if layout.has)
    if not is_json:
        lines = _first_lines(data) if any(marks) else []
        separator = max(",\t;", key="".join(lines[:1]).count)
        rows = (next(csv.reader([line[:100_000]], delimiter=separator)) for line in lines)
        names = next(rows, [])
        return [dict(zip(names, row, strict=False)) for row in rows]
    # One object may be the whole of a large file, which is then not parsed twice for nothing.
    if not any(all(re.search(mark.lower().encode(), head) for mark in own) for own in marks):
        return []
    values = [value for _, value in islice(json_values(data, origin), SAMPLE)]
    return values[0][:SAMPLE] if len(values) == 1 and isinstance(values[0], list) else values


def with_layout(schema: Schema, layout: KnownLayout, records: Sequence[Any], origin: str) -> Schema:
    """Add the layout's columns to those that the user named."""
    # A position of the user's own means another order of all the columns.
    places = {r: n for r, n in layout.columns.items() if position_in(str(n)) is not None}
    if any(schema.chosen.get(r, n) != n for r, n in places.items() if r in schema.required):
        return schema
    records = [record for record in records if isinstance(record, Mapping)]
    names = [str(name) for name in dict.fromkeys(n for record in records[:SAMPLE] for n in record)]
    usual = {role: name_key(names[at]) for role, at in schema.match(names).items()}
    columns = {}
    for role, given in layout.columns.items():
        if role in schema.chosen:
            continue
        if isinstance(given, str):
            columns[role] = given
        # A column of a usual name comes first, unless the paths lead into it.
        elif (role not in usual or any(name_key(p).startswith(usual[role]) for p in given)) and (
            path := _found(records, given, role, schema, origin)
        ):
            columns[role] = path
    free = {role: name for role, name in columns.items() if name not in schema.given_names}
    return replace(schema, chosen={**free, **schema.chosen})


def unwrapped(rows: Rows, schema: Schema, origin: str) -> tuple[Rows, KnownLayout | None]:
    """Return the records inside any wrappers, one for each trace, and their layout."""
    layout = layout_of_records([value for _, value in rows], schema.what)
    if layout is not None and layout.spans is not None:
        return _roots(rows, *layout.spans), layout
    if layout is not None and layout.joins:
        rows, left_out = joined_traces(rows, origin)
        remark = f"Traces that record no question were left out: {left_out:,}."
        return rows, replace(layout, remark=remark) if left_out else layout
    if layout is None or not layout.records:
        return rows, layout
    if schema.enters(rows[0][1]):
        return rows, None
    inner: Rows = []
    for place, value in rows:
        if isinstance(found := value_at(value, layout.records), list):
            start = origin if len(rows) == 1 else place
            inner += [(f"{start}, record {at}", record) for at, record in enumerate(found, 1)]
        else:
            inner.append((place, found or value))
    # A record that is only reshaped may still fit the same layout.
    if layout_of_records([value for _, value in inner[:SAMPLE]], schema.what) is layout:
        return inner, layout
    inner, own = unwrapped(inner, schema, origin)
    return inner, layout if own is None else replace(own, name=f"{own.name} ({layout.name})")


def _of_kind(kind: str) -> list[KnownLayout]:
    return [layout for layout in LAYOUTS if kind in layout.kinds]


def _has(names: Iterable[str], mark: str) -> bool:
    return any(
        fnmatchcase(name, one) if "*" in one else name_key(name) == name_key(one)
        for name in names
        for one in mark.split("|")
    )


def _first_lines(data: bytes) -> list[str]:
    head = data[: data.find(b"\n", _HEAD_BYTES) + 1 or len(data)].decode()
    lines = (line for line in head.split("\n") if line.strip() and line.lstrip()[0] != "#")
    return list(islice(lines, SAMPLE))


def _are_records(value: Any) -> bool:
    """Whether this is an object, or a list that holds one."""
    entries = value if isinstance(value, list) else [value]
    return any(isinstance(entry, Mapping) for entry in entries)


def _found(
    records: Sequence[Mapping[Any, Any]],
    paths: Sequence[str],
    role: str,
    schema: Schema,
    origin: str,
) -> str | None:
    """Return one path that leads to the role in every record that has it, or None if none has.

    An object must never be scored as if it were a text, so one with unknown keys is refused.
    """

    def holds(record: Mapping[Any, Any], path: str) -> bool:
        value = value_at(record, path)
        if role in ("contexts", "history", "tool_calls"):
            return bool(opened(value))
        if value is None:
            # A null answer is no answer, and no later key may stand in for it.
            outer, _, key = path.rpartition(".")
            around = opened(value_at(record, outer)) if outer else None
            return isinstance(around, Mapping) and key in around
        return value != [] and not _are_records(opened(value))

    used: list[str] = []
    unknown = []
    for record in records:
        path = next((path for path in (*used, *paths) if holds(record, path)), None)
        if path is None:
            roots = {p: value for p in paths if _are_records(opened(value := value_at(record, p)))}
            unknown += [roots] * any(map(opened, roots.values()))
        elif path not in used:
            used.append(path)
    if unknown and (not used or any(p in roots for roots in unknown for p in used)):
        choices = [
            root + path.removeprefix("root")
            for root, value in unknown[0].items()
            for path in paths_in([{"root": value}])[::-1]
        ]
        readings = {f"it is {path}": {schema.key_of(role): path} for path in choices}
        cause = f"the {role} is an object, and none of its keys has a usual name"
        shown = dict(islice(readings.items(), _MOST_CHOICES))
        raise ambiguous(cause, origin, shown, [str(value) for value in unknown[0].values()])
    used = [f'"{p}"' if p in records[0] and len(used) > 1 else p for p in paths if p in used]
    return f"not_null({','.join(used)})" if len(used) > 1 else next(iter(used), None)


def _roots(rows: Rows, trace: str, parent: str) -> Rows:
    """Keep each trace's first span, with the others under `spans`."""
    is_root = [not opened(value_at(value, parent)) for _, value in rows]
    if not any(is_root):
        return rows  # The export was filtered to spans of one kind.
    children: dict[str, list[Any]] = defaultdict(list)
    for (_, value), own in zip(rows, is_root, strict=True):
        children[str(value_at(value, trace))] += [] if own else [value]
    roots: Rows = []
    firsts: dict[str, tuple[str, Any]] = {}
    for place, value in (row for row, own in zip(rows, is_root, strict=True) if own):
        name = value_at(value, trace)
        first_place, first = firsts.setdefault(str(name), (place, value))
        if name and first != value:
            cause = f"trace {name!r} has two spans without a parent, so its answer is unclear"
            fix = "export the traces, or only the spans that give the answers"
            raise InputError(cause, f"{first_place} and {place}", fix)
        is_object = isinstance(value, dict)
        roots.append((place, {"spans": children[str(name)]} | value if is_object else value))
    return roots
