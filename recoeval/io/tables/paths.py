"""Turns nested records into flat rows, where the user names a role by a JMESPath.

With `query=requests[].id` and `item=requests[].ratings[]._id`, each rating becomes a row that also
has the fields of its request. Text that holds JSON is entered like any other object. The table
reader and the record reader of questions, documents and traces both read through `flat_rows`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from recoeval.io.literals import printed_value
from recoeval.io.tables.schema import UNUSED, Schema, name_key, position_in
from recoeval.model.errors import InputError, suggest

# A path, cut after each list that it enters: `a[].b.c` is ("a[]", "b.c").
Steps = tuple[str, ...]
Record = Mapping[Any, Any]

_STEP = re.compile(r"""((?:"[^"]*"|[\w.]|\[-?\d+\])*\[(?:\*|\?[^\]]*|[-\d]*:[-\d:]*)?\])\.?""")
_BARE_KEY = re.compile(r'"[^"]*"|\[[^\]]*\]|([^."\[\]*@]+)')
_IN_AN_OBJECT = re.compile(r'((?:\w+|"[^"]*")(?:\.\w+|\."[^"]*")*)\.(?:\w+|"[^"]*")')
_ANY_ENTRY = re.compile(r"\[\*?\]$")
_EXPRESSION = re.compile(r"[|({]")
_IN_BRACKETS = re.compile(r'"[^"]*"|\[[^\]]*\]')
_TAKES_A_LIST = ("flatten", "projection", "filter_projection", "value_projection")
_NO_VALUE = ("", "null", "None", "NaN", "nan", "NA")
_SAMPLE, _DEEPEST, _MOST_KEYS, _MOST_SHOWN = 50, 8, 200, 12
# A row's position in its list of members, or -1 in the one row that stands for an empty list.
_POSITION = "\0position"


@dataclass(frozen=True)
class FlatRows:
    """Rows with a column for each name of `schema`. `owners` has the record of each.

    Where the members of a key came as a list, `positions` has each row's position in it, and -1
    for an empty list. `inner` are the columns that came from that list.
    """

    schema: Schema
    rows: list[dict[str, Any]]
    owners: list[int]
    positions: list[int] | None
    inner: list[str]


class _ShapeError(Exception):
    """A record does not have the shape that a path expects. The arguments are cause and fix."""


def flat_rows(
    records: Sequence[Record], schema: Schema, origin: str, place: Callable[[int], str]
) -> FlatRows | None:
    """Follow the schema's paths through the records, or return None if it names only columns."""
    names = list(dict.fromkeys(str(name) for record in records for name in record))
    paths = _resolved(records, names, schema, origin)
    if not paths:
        return None
    plain = {role: name for role, name in schema.chosen.items() if name not in paths}
    found = replace(schema, roles={}, chosen=plain, guessing=False).match(names)
    chosen = {**schema.chosen, **{role: names[found[role]] for role in plain if role in found}}
    schema = replace(schema, chosen=chosen)
    lists = _lists_of_rows(schema, paths, names)
    schema, columns = _with_other_fields(records, schema, paths, lists)
    key = schema.chosen.get(schema.required[0], "")
    members = columns.get(schema.chosen.get(schema.members[1], ""), ()) if schema.members else ()
    counted = members[:-1] if len(members) > len(columns.get(key, ("",))) else None
    plan = _Plan(columns, lists, counted)
    rows, owners = [], []
    for at, record in enumerate(records):
        try:
            own = plan.rows(record)
        except _ShapeError as error:
            raise InputError(error.args[0], place(at), error.args[1]) from None
        # An empty list of queries, unlike a query's empty list of items, stands for nothing.
        own = [row for row in own if key in row or key not in columns]
        rows += own
        owners += [at] * len(own)
    positions = [row.pop(_POSITION, -1) for row in rows] if counted else None
    inner = [n for n, steps in columns.items() if counted and steps[: len(counted)] == counted]
    rows = [{name: row.get(name) for name in columns} for row in rows]
    return FlatRows(schema, rows, owners, positions, inner)


def _lists_of_rows(schema: Schema, paths: Mapping[str, Steps], names: Sequence[str]) -> set[Steps]:
    """Return the lists whose entries become rows. A path into any other list gives a list."""
    by_role = {
        r: paths[n] for r, n in schema.chosen.items() if n in paths and r not in schema.lists
    }
    if schema.members:
        key, member, _ = schema.members
        entered = {_root(steps[0]) for steps in by_role.values()}
        beside = [name for name in names if _quoted(name) not in entered]
        if member in schema.chosen or any(schema.is_usual(member, name) for name in beside):
            # Values that lie deeper than the members run beside a list of them in one cell.
            depth = len(by_role.get(member, ("",)))
            by_role = {r: s for r, s in by_role.items() if r == key or len(s) <= depth}
    return {steps[:depth] for steps in by_role.values() for depth in range(1, len(steps))}


def may_nest(schema: Schema, names: Collection[Any]) -> bool:
    """Whether the user gave a name that is none of these, and so may be a path."""
    given = {n for n in schema.given_names if n != UNUSED and position_in(n) is None}
    if not given:
        return False
    keys = {name_key(str(name)) for name in names}
    return any("." in name or name_key(name) not in keys for name in given - {*map(str, names)})


def _resolved(
    records: Sequence[Record], names: Sequence[str], schema: Schema, origin: str
) -> dict[str, Steps]:
    """Return the path that each name stands for. A column of that very name comes first.

    A name may leave out the brackets and the start of a path, if only one path then fits.
    """
    known = cache(lambda: paths_in(records))
    paths = {}
    for name in schema.given_names:
        if name in names or name == UNUSED or position_in(name) is not None:
            continue
        # The entries of a file that is one list are the records already.
        path = re.sub(r"^\[\*?\]\.", "", name)
        if (start := re.match(r"[^.\[]+(?=[.\[])", path)) and start[0] not in names:
            same = (n for n in names if name_key(n) == name_key(start[0]))
            path = next(same, start[0]) + path[start.end() :]
        root = max((n for n in names if path.startswith((f"{n}.", f"{n}["))), key=len, default="")
        steps = _steps(_quoted(root) + path[len(root) :] if root else path)
        with suppress(_ShapeError):
            if any(_finds(record, steps) for record in records):
                paths[name] = steps
                continue
        if name_key(name) in map(name_key, names):
            continue
        fitting = [own for own in known() if f".{_loose(own)}".endswith(f".{_loose(path)}")]
        fitting = [p for p in fitting if p.count(".") == min(q.count(".") for q in fitting)]
        # Brackets that find nothing are right where every list is empty.
        if len(fitting) == 1 or (not fitting and root and _only_empty_lists(records, steps)):
            paths[name] = _steps(fitting[0]) if fitting else steps
        elif root or (fitting and len(records) > 1):
            setting = next((schema.key_of(r) for r, n in schema.chosen.items() if n == name), "")
            cause = f"{name!r} fits several paths" if fitting else f"nothing is found at {name!r}"
            fix = f"name one of {', '.join(fitting[:5])}" if fitting else suggest(name, known())
            raise InputError(f"{cause} ({setting})" if setting else cause, origin, fix)
    return paths


def _only_empty_lists(records: Sequence[Record], steps: Steps) -> bool:
    with suppress(_ShapeError):
        return len(steps) > 1 and all(_value(record, steps[0], False) == [] for record in records)
    return False


def inner_paths(record: Record) -> str:
    """List the paths into a record's lists and objects, as the end of an error's fix."""
    paths = paths_in([record])
    inner = [p for p in paths if "." in _IN_BRACKETS.sub("", p)]
    leaves = [p for p in inner if not any(q.startswith((f"{p}.", f"{p}[")) for q in inner)]
    return f" (the paths inside: {', '.join(leaves[:_MOST_SHOWN])})" if leaves else ""


def better_named(record: Record, own: str, role: str, schema: Schema) -> list[str]:
    """The paths into a record's objects that end in a more usual name for `role` than `own`."""
    names = [name_key(name) for name in (role, *schema.roles[role])]
    if name_key(own) in names[:2]:
        return []
    better = names[: names.index(name_key(own))] if name_key(own) in names else names
    inner = (path for path in paths_in([record]) if "." in path and "[" not in path)
    return [p for p in inner if p not in record and name_key(p.rpartition(".")[2]) in better]


def paths_in(records: Sequence[Record]) -> list[str]:
    """List the paths that the first records have."""

    def under(value: Any, path: str, depth: int) -> Iterator[str]:
        value = opened(value) if depth < _DEEPEST else None
        if isinstance(value, Mapping):
            for key, own in islice(value.items(), _MOST_KEYS):
                yield (inner := f"{path}.{_quoted(str(key))}".removeprefix("."))
                yield from under(own, inner, depth + 1)
        elif isinstance(value, list):
            for entry in value[:_SAMPLE]:
                yield from under(entry, f"{path}[]", depth + 1)

    return list(dict.fromkeys(path for one in records[:_SAMPLE] for path in under(one, "", 0)))


def _loose(path: str) -> str:
    return re.sub(r'\[\*?\]|"', "", path)


def _quoted(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)


def _steps(path: str) -> Steps:
    """Cut a path at its lists. One with a pipe is evaluated as a whole."""
    if "|" in (outside := _IN_BRACKETS.sub("", path)):
        return (path,)
    if not _EXPRESSION.search(outside):
        path = _BARE_KEY.sub(lambda key: _quoted(key[1]) if key[1] else key[0], path)
    steps = []
    while step := _STEP.match(path):
        steps.append(step[1].replace("[*]", "[]"))
        path = path[step.end() :]
    return (*steps, path or "@")


def _finds(value: Any, steps: Steps) -> bool:
    if len(steps) == 1:
        return _value(value, steps[0], False) is not None
    return any(_finds(entry, steps[1:]) for entry in _entries(value, steps[0], False))


def _with_other_fields(
    records: Sequence[Record], schema: Schema, paths: Mapping[str, Steps], lists: set[Steps]
) -> tuple[Schema, dict[str, Steps]]:
    """Add a column for each other field of the records and of the lists that become rows.

    Roles that the user did not name are then found among them by their usual names.
    """
    fields = [(*at, _quoted(key)) for at in sorted({(), *lists}) for key in _keys(records, at)]
    entered = {(*at[:-1], _root(at[-1])) for at in lists}
    # Once `answer.text` is the answer, `answer` must not pass for a reference.
    entered |= {
        (_root(paths[name][0]),)
        for role, name in schema.chosen.items()
        if name in paths and role in schema.roles and schema.is_usual(role, _root(paths[name][0]))
    }
    columns = {n: (_quoted(n),) for n in schema.given_names if (_quoted(n),) in fields} | {**paths}
    # An object that a path enters is replaced by its fields, under their own paths.
    for *at, last in paths.values():
        if tuple(at) in {(), *lists} and (inside := _IN_AN_OBJECT.fullmatch(last)):
            entered.add((*at, _root(last)))
            beside = [(*at, f"{inside[1]}.{_quoted(k)}") for k in _keys(records, (*at, inside[1]))]
            columns |= {_path(steps): steps for steps in beside if steps not in columns.values()}
    free = [steps for steps in fields if steps not in {*entered, *columns.values()}]
    chosen, key = dict(schema.chosen), schema.required[0]

    def give(role: str, among: list[Steps]) -> None:
        if role in chosen or role not in schema.roles:
            return
        alone = Schema(schema.what, {role: schema.roles[role]}, (role,))
        if (at := alone.match([_key(steps) for steps in among]).get(role)) is not None:
            chosen[role] = _key(among[at]) if _key(among[at]) not in columns else _path(among[at])
            columns[chosen[role]] = among[at]
            free.remove(among[at])

    deepest = max(map(len, lists), default=0) + 1
    # Of two fields with one name, the nearer to the members is the key, but not a member's own.
    keys = sorted(free, key=lambda s: (bool(schema.members) and len(s) == deepest, -len(s)))
    if schema.members and (member := schema.members[1]) not in chosen:
        keys = [s for s in keys if len(s) < deepest or not schema.is_usual(member, _key(s))]
    give(key, keys)
    depth = len(columns.get(chosen.get(key, ""), ("",))) if schema.members else deepest
    for role in (*schema.members[1:], *schema.numeric, "time") if schema.members else ():
        give(role, [steps for steps in free if len(steps) > depth])
    taken = set(map(name_key, columns))
    for steps in sorted(free, key=lambda s: (len(s) > depth, -len(s))):
        name = _key(steps)
        # A hit's `text` is not the text of the whole response.
        is_misleading = len(steps) > depth and any(
            schema.is_usual(role, name) for role in schema.roles if role not in schema.ids[1:]
        )
        if len(steps) > 1 and (is_misleading or name_key(name) in taken):
            name = _path(steps)
        if name not in columns and (len(steps) > 1 or name_key(name) not in taken):
            columns[name] = steps
            taken |= {name_key(name)} if len(steps) > 1 else set()
    return replace(schema, chosen=chosen), columns


def _keys(values: Iterable[Any], steps: Steps) -> list[str]:
    for step in steps:
        values = [entry for value in values for entry in _entries(value, step, False)]
    objects = (value for value in map(opened, values) if isinstance(value, Mapping))
    return list(map(str, dict.fromkeys(key for value in objects for key in value)))


def _root(step: str) -> str:
    return root[0] if (root := re.match(r'"[^"]*"|\w+', step)) else step


def _key(steps: Steps) -> str:
    return str(json.loads(steps[-1])) if steps[-1].startswith('"') else steps[-1]


def _path(steps: Steps) -> str:
    return ".".join(steps)


class _Plan:
    """How to make rows of one value: its own cells, and a plan for each list that becomes rows."""

    def __init__(self, columns: Mapping[str, Steps], lists: set[Steps], counted: Steps | None):
        self.cells: dict[str, Steps] = {}
        inside: dict[str, dict[str, Steps]] = defaultdict(dict)
        for name, steps in columns.items():
            if len(steps) > 1 and steps[:1] in lists:
                inside[steps[0]][name] = steps[1:]
            else:
                self.cells[name] = steps
        self.is_counted = counted == ()
        self.lists = {
            step: _Plan(
                own,
                {steps[1:] for steps in lists if steps[:1] == (step,)},
                counted[1:] if counted and counted[0] == step else None,
            )
            for step, own in inside.items()
        }

    def rows(self, value: Any, position: int = 0) -> list[dict[str, Any]]:
        cells = {name: _gathered(value, steps) for name, steps in self.cells.items()}
        if self.is_counted:
            cells[_POSITION] = position
        rows: list[dict[str, Any]] = []
        for step, plan in self.lists.items():
            entries = enumerate(_entries(value, step))
            own = [row for at, entry in entries for row in plan.rows(entry, at)]
            # Lists that stand side by side, such as ids and scores, are paired by position.
            if rows and own and len(rows) != len(own):
                cause = f"{step} has {len(own)} entries, and the list beside it has {len(rows)}"
                raise _ShapeError(cause, "name fields of one list, or one entry, as in a[0].b")
            rows = [a | b for a, b in zip(rows, own, strict=True)] if rows and own else rows or own
        return [cells | row for row in rows] or [cells]


def _gathered(value: Any, steps: Steps) -> Any:
    """The value at a path, or a list of those in its lists. Unlike in JMESPath, nulls stay."""
    if len(steps) == 1:
        return _value(value, steps[0])
    found = [_gathered(entry, steps[1:]) for entry in _entries(value, steps[0])]
    return found if len(steps) == 2 else [one for own in found for one in own]


def _entries(value: Any, step: str, is_strict: bool = True) -> list[Any]:
    found = opened(_value(value, _ANY_ENTRY.sub("", step) or "@", is_strict))
    return found if isinstance(found, list) else [] if found is None else [found]


def value_at(record: Any, path: str) -> Any:
    """The value at a path, or None where the record has another shape."""
    try:
        return _value(record, path, is_strict=False)
    except _ShapeError:
        return None


def _value(value: Any, path: str, is_strict: bool = True) -> Any:
    """Evaluate a path. If strict, plain text where it expects an object is an error, not a null."""
    if type(value) is dict and path in value:
        return value[path]
    from jmespath.exceptions import JMESPathError

    try:
        return _searcher(path, is_strict and not _EXPRESSION.search(path))(value)
    except (JMESPathError, TypeError, RecursionError) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise _ShapeError(f"cannot follow {path!r}: {reason}", "correct the path") from None


@cache
def _searcher(path: str, is_strict: bool) -> Callable[[Any], Any]:
    import jmespath
    from jmespath.visitor import TreeInterpreter

    class Opening(TreeInterpreter):
        def visit(self, node: Any, value: Any) -> Any:
            if node["type"] in _TAKES_A_LIST:
                value = opened(self.visit(node["children"][0], value))
                node = node | {"children": [{"type": "identity"}, *node["children"][1:]]}
            elif node["type"] in ("field", "index", "slice"):
                value = opened(value)
                if is_strict and isinstance(value, str):
                    cause = f"{path!r} meets the text {value[:40]!r}, which is not JSON"
                    fix = f"to take such a text whole, name not_null({path},{_root(path)})"
                    raise _ShapeError(cause, fix)
            return super().visit(node, value)

    tree, interpreter = jmespath.compile(path).parsed, Opening()
    return lambda value: interpreter.visit(tree, value)


def opened(value: Any) -> Any:
    """The value as a path enters it: JSON in a text is parsed, and a missing value is None."""
    if isinstance(value, str):
        return _parsed(value)
    if isinstance(value, float) and value != value:
        return None
    return list(value) if isinstance(value, tuple) or getattr(value, "shape", None) else value


@lru_cache(maxsize=64)
def _parsed(text: str) -> Any:
    """The list or object that a text holds, even if it was encoded twice, or else the text."""
    if (inner := text.strip()) in _NO_VALUE:
        return None
    if inner.startswith(('"{', '"[')):
        with suppress(ValueError):
            inner = json.loads(inner)
    with suppress(ValueError, RecursionError):
        return json.loads(inner, strict=False) if inner[0] in "[{" else text
    return text if (value := printed_value(inner)) is None else value
