"""What OpenAI's strict mode takes of a JSON Schema."""

import re
from collections.abc import Mapping
from typing import Any

_NEEDS_AN_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_MOST_VALUES, _MOST_CHARACTERS = 1000, 110_000  # Names count towards the limit of 120,000 too.
_LONG_ENUM, _MOST_CHARACTERS_OF_A_LONG_ENUM = 250, 15_000


def is_strict(schema: Any) -> bool:
    """Strict mode takes a schema only if each object requires all its properties and no others."""
    if isinstance(schema, list | tuple):
        return all(map(is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(is_strict, schema.values()))


def without_refused_enums(schema: Any) -> Any:
    """Each list of allowed values that strict mode would refuse gives way to its plain type."""
    values_left, characters_left = _MOST_VALUES, _MOST_CHARACTERS

    def is_taken(values: list[Any]) -> bool:
        nonlocal values_left, characters_left
        text = "".join(value for value in values if isinstance(value, str))
        most = _MOST_CHARACTERS_OF_A_LONG_ENUM if len(values) > _LONG_ENUM else _MOST_CHARACTERS
        is_too_large = len(values) > values_left or len(text) > min(most, characters_left)
        if is_too_large or _NEEDS_AN_ESCAPE.search(text):
            return False
        values_left, characters_left = values_left - len(values), characters_left - len(text)
        return True

    def adapted(node: Any) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(map(adapted, node))
        if not isinstance(node, Mapping):
            return node
        values = [node["const"]] if isinstance(node.get("const"), str) else node.get("enum")
        if isinstance(values, list | tuple) and not is_taken(list(values)):
            kind = "string" if any(isinstance(value, str) for value in values) else "number"
            node = {"type": kind} | {k: v for k, v in node.items() if k not in ("enum", "const")}
        return {name: adapted(part) for name, part in node.items()}

    return adapted(schema)
