"""The manual's lists of keys, measures and layouts, made from the code.

A key's meaning is its comment in the option's YAML file, or else its docstring in the settings.
"""

import ast
import inspect
import json
import re
import textwrap
import typing
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel

from benchmarks.records import ROOT, Json
from recoeval.config import groups
from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.library import Library
from recoeval.config.validation import _TopLevel
from recoeval.io.layouts import KnownLayout
from recoeval.measures.invariants import INVARIANTS
from recoeval.measures.measure import MeasureOptions
from recoeval.measures.registry import find_measure, measure_meanings, measure_names
from recoeval.model import components
from recoeval.model.job import DriftSettings, OutputSettings, RequireSettings

_SHARED = {
    "case": components.CaseSettings,
    "retriever": components.RetrieverSettings,
    "strategy": components.StrategySettings,
    "provider": components.ProviderSettings,
    "judge": components.JudgeSettings,
    "drift": DriftSettings,
    "require": RequireSettings,
    "output": OutputSettings,
}
_KEY = re.compile(r"( *)(\w+):[^#]*(?:# (.*))?")
_MARKUP = re.compile(r"[$*<]")
_NOT_KEYS = ("type", "default")
_WITH_THE_KEYS_OF_LIVE = ("dry", "replay")
_COLUMNS = ("a name, a position from 1", "a name or a position from 1")


@cache
def _docstrings(model: type) -> dict[str, str]:
    found = {}
    for owner in reversed([own for own in model.__mro__ if own.__module__.startswith("recoeval")]):
        body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
        for key, text in pairwise(body):
            if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[key.target.id] = text.value.value[0].lower() + text.value.value[1:]
    return found


def _comments(group: str, option: str) -> dict[str, str]:
    """Each key's comment in an option's file and in those that it extends, by dotted key."""
    text, found, parent = (ROOT / "conf" / group / f"{option}.yaml").read_text(), {}, ""
    for bases in re.findall(r"(?m)^defaults: \[(.*)\]", text):
        for base in set(bases.split(", ")) - {"_self_"}:
            found |= _comments(group, base)
    for indent, key, comment in (m.groups() for m in map(_KEY.match, text.splitlines()) if m):
        parent = parent if indent else key
        found |= {f"{parent}.{key}" if indent else key: comment} if comment else {}
    return found


def _parts(annotation: Any) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return list(annotation.model_fields)
    return [name for argument in typing.get_args(annotation) for name in _parts(argument)]


def _line(model: type[BaseModel], key: str, values: Json, comments: dict[str, str]) -> str:
    field = model.model_fields[key]
    meaning = comments.get(key) or _docstrings(model).get(key, "")
    # The page's introduction says once how columns are named.
    meaning = "" if meaning.startswith(_COLUMNS) else meaning
    parts = [
        f"`{name}`" + (f" ({own})" if (own := comments.get(f"{key}.{name}")) else "")
        for name in _parts(field.annotation)
    ]
    default = values.get(
        key, None if field.is_required() else field.get_default(call_default_factory=True)
    )
    if not (meaning or parts or default == "???"):
        raise ValueError(f"{model.__name__}.{key} needs a comment in conf/ or a docstring")
    shown = ""
    if default == "???":
        shown = ", required"
    elif not parts and default not in (None, {}, [], ()):
        shown = " = `{}`".format(json.dumps(default, default=str).strip('"'))
    text = ". Keys: ".join(filter(None, [meaning.removesuffix("."), ", ".join(parts)]))
    return f"- `{key}`{shown}" + (f": {_MARKUP.sub(_escaped, text)}" if text else "") + "."


def _escaped(mark: re.Match[str]) -> str:
    return f"\\{mark[0]}"


def _group(group: str, composer: Composer) -> Iterator[str]:
    shared = [key for key in _SHARED[group].model_fields if key not in _NOT_KEYS]
    yield f"## `{group}`"
    if shared:
        yield "\n".join(_line(_SHARED[group], key, {}, {}) for key in shared)
    library = composer.defaults.library
    options = library.options(group) if group in groups.GROUPS else []
    if options:
        yield "\n".join(
            f"- `{group}={own}`: {library.load(f'{group}/{own}').about}" for own in options
        )
    owners: dict[str, list[str]] = defaultdict(list)
    for option in options if group != "drift" else ():
        values = composer.option(group, option)
        model = groups.settings_class(group, values["type"])
        # A bundled playlist or protocol only gives values to the keys of its kind.
        if option != values["type"] or option in _WITH_THE_KEYS_OF_LIVE:
            continue
        twin = groups.settings_class("retriever", option) if group == "strategy" else None
        for key in model.model_fields if model else ():
            if key not in (*shared, *_NOT_KEYS, *(twin.model_fields if twin else ())):
                owners[_line(model, key, values, _comments(group, option))].append(option)
    lines = defaultdict(list)
    for line, names in owners.items():
        lines[", ".join(f"`{group}={name}`" for name in names)].append(line)
    for heading, own in lines.items():
        yield from (f"### {heading}", "\n".join(own))


def keys() -> str:
    composer = Composer(Defaults(Library(ROOT)))
    own = (key for key in _TopLevel.model_fields if key not in _SHARED)
    values = composer.defaults.library.load("config").body
    parts = ["## Every job", "\n".join(_line(_TopLevel, key, values, {}) for key in own)]
    parts += [part for group in _SHARED for part in _group(group, composer)]
    return "\n\n".join(parts) + "\n"


def measures() -> str:
    """List each measure with its meaning. Those of a judge are found only where there is one."""
    options, spellings = MeasureOptions(judge={"type": "proxy"}), defaultdict(list)
    for name in measure_names():
        spellings[name.removesuffix("@k")].append(name)
    lines = []
    for stem, names in spellings.items():
        if (meaning := measure_meanings().get(stem)) is None:
            continue
        measure = find_measure(names[0].replace("@k", "@10"), options)
        marks = ["lower is better"] * (measure.direction == "lower") + ["not gated"] * (
            not measure.gated
        )
        text = meaning.replace("{top}", "the first k" if "@k" in names[-1] else "the list")
        lines.append(
            f"- {', '.join(f'`{name}`' for name in names)}: {text}"
            + (f" ({'; '.join(marks)})." if marks else ".")
        )
    return "\n".join(lines) + "\n"


def invariants() -> str:
    return "".join(f"- `{name}`: an item {text}.\n" for name, text in INVARIANTS.items())


def layout_row(layout: KnownLayout) -> Json:
    def shown(names: str | Sequence[str]) -> str:
        """One name, or the first of several paths."""
        if isinstance(names, str):
            return f"`{names}`".replace("|", "\\|")
        return shown(names[0]) + " or the like" * (len(names) > 1)

    names = ", ".join(" or ".join(map(shown, mark.split("|"))) for mark in layout.has)
    settings = [
        ", ".join(f"{role} {shown(own)}" for role, own in layout.columns.items()),
        ", ".join(f"{word} = {grade:g}" for word, grade in layout.grades.items()),
        f"latency in {layout.latency_unit}" * bool(layout.latency_unit),
        "the records inside" * bool(layout.records),
        "one trace for each span without a parent" * bool(layout.spans),
        "the [spans](traces.md#opentelemetry-spans) of each trace joined" * layout.joins,
    ]
    return {
        "Layout": layout.name,
        "Holds": " or ".join(layout.kinds),
        "Known by": "; or ".join(filter(None, [names, "its lines" * bool(layout.line)])),
        "Read with": "; ".join(filter(None, settings)),
        "Note": layout.remark,
    }
