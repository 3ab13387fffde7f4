"""Reads YAML with the line of each key, and validates data files against a model.

Values keep their spelling: `no` stays text, and 007 or 1.10 are not rounded to 7 or 1.1.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from recoeval.io.text import read_text
from recoeval.model.errors import InputError, raise_all, suggest
from recoeval.model.settings import Numeral

MAX_NODES = 100_000
MAX_DEPTH = 50
KeyPath = tuple[str, ...]

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class YamlDocument:
    data: Any
    lines: dict[KeyPath, int]


def parse_yaml(text: str, source: str) -> YamlDocument:
    try:
        _check_size(text, source)
        root = yaml.compose(text, _Parser)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"not valid YAML: {getattr(error, 'problem', None) or error}",
            f"{source}, line {mark.line + 1}" if mark else source,
            "indent with spaces, not tabs, and quote values that hold ': ' or start with a symbol",
        ) from None
    lines: dict[KeyPath, int] = {}
    return YamlDocument(None if root is None else _build(root, (), lines, source), lines)


def read_yaml(path: Path, source: str) -> tuple[YamlDocument, str]:
    text = read_text(path)
    # Text pasted from a web page often has no-break spaces, or still its Markdown fence.
    text = re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), text)
    text = re.sub(r"(?m)^( *(?:- )?[\w./ -]+:| *-)\xa0", r"\1 ", text)
    if fenced := re.fullmatch(r"(?s)(\s*)```\w*(\n.*)```\s*", text):
        text = fenced[1] + fenced[2]
    return parse_yaml(text, source), text


def read_model(path: Path, model: type[Model], guide: str, ignored: Collection[str] = ()) -> Model:
    """Read a YAML data file as validated settings, with the line of each mistake.

    `guide` names the page that describes the file, and `ignored` the top-level keys to skip.
    """
    document, _ = read_yaml(path, str(path))
    if not isinstance(document.data, dict):
        raise InputError("the file must be a YAML map of keys", str(path), f"see {guide}")
    try:
        return model.model_validate({k: v for k, v in document.data.items() if k not in ignored})
    except ValidationError as error:
        raise_all([_explain(found, model, document, path, guide) for found in error.errors()])
        raise


def scalar(text: str) -> Any:
    """The value of unquoted text. It is a number only if it would print back the same."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if len(text) > 300 or not _NUMBER.fullmatch(text):
        return text
    number = int(text) if text.lstrip("+-").isdigit() else float(text)
    return number if repr(number) == text else Numeral(text)


def _check_size(text: str, source: str) -> None:
    """Count nodes as aliases would expand them, before anything is built."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Parser):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            # An alias inside its own anchor would expand for ever.
            sizes[event.anchor] = MAX_NODES
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            total += 1
        if total > MAX_NODES or len(opened) > MAX_DEPTH:
            raise _too_large(source, event.start_mark)


def _too_large(source: str, mark: Any) -> InputError:
    return InputError(
        f"the YAML exceeds the limit of {MAX_NODES:,} values (with aliases expanded) "
        f"or {MAX_DEPTH} levels",
        f"{source}, line {mark.line + 1}",
        "remove nested aliases, and keep large data in a file that the config names",
    )


def _build(node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int], source: str) -> Any:
    if len(path) > MAX_DEPTH:
        raise _too_large(source, node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, (*path, str(i)), lines, source) for i, item in enumerate(node.value)]
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key, line = key_node.value, key_node.start_mark.line + 1
        if not isinstance(key, str):
            raise InputError("a key must be plain text", f"{source}, line {line}", "quote it")
        if key in own:
            raise InputError(
                f"the key {key!r} appears twice, so the first would be lost",
                f"{source}, lines {lines[(*path, key)]} and {line}",
                "join the two",
            )
        value = _build(value_node, (*path, key), lines, source)
        parents = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(parent, dict) for parent in parents):
            for parent in parents:
                merged = parent | merged
        else:
            own[key] = value
            lines[(*path, key)] = line
    return merged | own


def _explain(
    finding: Any, model: type[BaseModel], document: YamlDocument, path: Path, guide: str
) -> InputError:
    keys = tuple(map(str, finding["loc"]))
    dotted = ".".join(keys)
    place = _place(path, document, keys)
    if finding["type"] == "extra_forbidden":
        return InputError(f"unknown key {dotted}", place, suggest(keys[-1], _all_keys(model)))
    if finding["type"] == "missing":
        return InputError(f"{dotted} is required", place, f"add it; see {guide}")
    message = finding["msg"].removeprefix("Value error, ").replace("tuple", "list")
    cause = ": ".join(filter(None, [dotted, message[:1].lower() + message[1:]]))
    return InputError(cause, place, f"correct it; see {guide}")


def _place(path: Path, document: YamlDocument, keys: KeyPath) -> str:
    """The first line of the innermost part of the key that stands in the file."""
    for depth in range(len(keys), 0, -1):
        lines = [line for known, line in document.lines.items() if known[:depth] == keys[:depth]]
        if lines:
            return f"{path}, line {min(lines)}"
    return str(path)


def _all_keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return {key for part in parts for key in part.get("properties", ())}
