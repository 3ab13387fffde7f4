"""Templates for a request's body and URL. A placeholder is a whole value, never part of a text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

import orjson

from recoeval.adapters.replies import CallError
from recoeval.model.errors import InputError, suggest
from recoeval.model.plugin import QUERY_NAMES
from recoeval.model.secrets import known_secrets

_OF_THE_ROLE = {"retriever": "depth", "strategy": "candidates"}
_NAMES = (*QUERY_NAMES, "params", *_OF_THE_ROLE.values())
_OTHER_WORDS = {"query": "text", "question": "text", "q": "text", "k": "depth", "user": "id"}
_WHOLE = re.compile(r"\$([A-Za-z_]\w*(?:\.[\w-]+)*)")
_WITHIN = re.compile(rf"(?<!\$)\$({'|'.join(_NAMES)})\b")
USER_FIELD = re.compile(r"(?<!\$)\$user_fields\.([\w-]+)")
_ESCAPED = re.compile(r"\$\$(?=[A-Za-z_])")


@dataclass(frozen=True)
class Slot:
    """A placeholder's name, and the keys that lead into its value, as in `$params.boost`."""

    path: tuple[str, ...]

    def value(self, values: Any) -> Any:
        if self.path[0] == "user_fields":
            # A misspelt column would be sent as null for every user.
            if not (fields := values.get("user_fields")):
                raise CallError("$user_fields is empty; set case.fields, or case.users for a log")
            if (name := next(iter(self.path[1:]), None)) is not None and name not in fields:
                raise CallError(f"the user table has no column {name!r}; {suggest(name, fields)}")
        for key in self.path:
            values = values.get(key) if isinstance(values, Mapping) else None
        return values


_HISTORY = Slot(("history",))


class Templates:
    """Parses the parts of one request. `used` collects the names of their placeholders."""

    def __init__(self, role: str, params: Mapping[str, Any]) -> None:
        self._role, self._params = role, params
        self._names = (*QUERY_NAMES, "params", _OF_THE_ROLE[role])
        self.used: set[str] = set()

    def read(self, given: Any, key: str) -> Any:
        """Return `given` with a `Slot` for each placeholder. `key` is the setting that holds it."""
        return self._read(given, f"{self._role}.{key}", frozenset(_keys_in(given)))

    def _read(self, given: Any, place: str, keys: frozenset[str]) -> Any:
        if isinstance(given, dict):
            return {key: self._read(entry, f"{place}.{key}", keys) for key, entry in given.items()}
        if isinstance(given, list):
            return [self._read(entry, place, keys) for entry in given]
        if not isinstance(given, str) or given in known_secrets():
            return given
        if whole := _WHOLE.fullmatch(given):
            return self._slot(whole[1], place)
        # GraphQL writes its own variables in this way, and gives their values under those keys.
        if name := next((name for name in _WITHIN.findall(given) if name not in keys), None):
            raise InputError(
                f"${name} is inside a longer text, where it is never replaced",
                place,
                f"make it a value of its own, or write $${name} for the text ${name}",
            )
        return _ESCAPED.sub("$", given)

    def _slot(self, written: str, place: str) -> Slot:
        name, *keys = path = tuple(written.split("."))
        literal = f"For the text ${written}, write $${written}"
        if name in _NAMES and name not in self._names:
            fix = "use $limit" if name == "depth" else "use it in a strategy"
            raise InputError(f"a {self._role} has no ${name}", place, fix)
        if name not in self._names:
            fix = suggest(_OTHER_WORDS.get(name, name), self._names, "$")
            raise InputError(f"there is no placeholder ${name}", place, f"{fix} ({literal})")
        if keys and name not in ("params", "profiles", "user_fields"):
            raise InputError(f"${name} has no part {keys[0]!r}", place, f"write ${name}")
        found: Any = self._params
        for key in keys if name == "params" else ():
            if not isinstance(found, Mapping) or key not in found:
                fix = f"set {self._role}.{written}"
                if isinstance(found, Mapping) and found:
                    fix += f", or {suggest(key, found)}"
                raise InputError(f"${written} is not among the params", place, fix)
            found = found[key]
        self.used.add(name)
        return Slot(path)


class UrlTemplate:
    """A URL whose path and query parameters are filled in and encoded for each query.

    Whatever is not a placeholder is sent as it is written, so it must already be encoded.
    """

    def __init__(self, url: str, query: Mapping[str, Any], templates: Templates) -> None:
        self._address = urlsplit(url)
        # Other names are left alone in a path, where OData writes `$metadata` and `$batch`.
        self._segments = [
            templates.read(part, "url") if _is_placeholder(part.replace("$$", "$", 1)) else part
            for part in self._address.path.split("/")
        ]
        written = [part.partition("=") for part in self._address.query.split("&") if part]
        self._written = [(name, sign, templates.read(text, "url")) for name, sign, text in written]
        self._query = templates.read(dict(query), "query")

    def filled(self, values: Mapping[str, Any]) -> str:
        path = "/".join(_segment(part, values) for part in self._segments)
        parameters: list[str] = []
        for name, sign, part in self._written:
            is_slot = isinstance(part, Slot)
            parameters += _pairs(name, part.value(values)) if is_slot else [name + sign + part]
        for name, value in filled(self._query, values).items():
            parameters += _pairs(quote(name, safe="$[]"), value)
        return self._address._replace(path=path, query="&".join(parameters)).geturl()


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """Replace each `Slot` by its value. The values are not searched for placeholders."""
    if isinstance(template, Slot):
        return template.value(values)
    if isinstance(template, dict):
        return {key: filled(entry, values) for key, entry in template.items()}
    if isinstance(template, list):
        # A conversation's messages join the list, so that the question can follow them.
        is_chat = values.get("user_id") is None
        parts = (
            values["history"] if is_chat and entry == _HISTORY else [filled(entry, values)]
            for entry in template
        )
        return [entry for part in parts for entry in part]
    return template


def filled_headers(slots: Mapping[str, Slot], values: Mapping[str, Any]) -> dict[str, str]:
    """Fill in the headers that name a user's field. A list is joined, and null is left out."""
    headers = {}
    for name, slot in slots.items():
        value = slot.value(values)
        if value not in (None, []):
            text = ",".join(map(str, value if isinstance(value, list) else [value]))
            if not (text.isascii() and text.isprintable()):
                raise CallError(f"header {name!r} cannot carry this query's value; use the body")
            headers[name] = text
    return headers


def _is_placeholder(value: object) -> bool:
    match = _WHOLE.fullmatch(value) if isinstance(value, str) else None
    return match is not None and match[1].partition(".")[0] in _NAMES


def _keys_in(given: Any) -> Iterator[str]:
    if isinstance(given, dict):
        yield from given
        given = list(given.values())
    for entry in given if isinstance(given, list) else ():
        yield from _keys_in(entry)


def _segment(part: Slot | str, values: Mapping[str, Any]) -> str:
    if isinstance(part, str):
        return part
    if (value := part.value(values)) in (None, ""):
        raise CallError(f"this query has no ${'.'.join(part.path)} for the path of the url")
    text = _encoded(value)
    # An id such as `..` would otherwise lead to another path.
    return text if text.strip(".") else text.replace(".", "%2E")


def _pairs(name: str, value: Any) -> Iterator[str]:
    """Yield `name=value` for a parameter. A list repeats it, and null leaves it out."""
    for entry in value if isinstance(value, list | tuple) else [value]:
        if entry is not None:
            yield f"{name}={_encoded(entry)}"


def _encoded(value: Any) -> str:
    return quote(value if isinstance(value, str) else orjson.dumps(value), safe="")
