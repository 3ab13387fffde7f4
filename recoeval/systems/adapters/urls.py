"""The address of one query's request: its path and query parameters, filled in and encoded."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import orjson

from recoeval.systems.adapters.failures import CallError
from recoeval.systems.adapters.templates import Slot, Templates, filled, is_placeholder


class UrlTemplate:
    """What the URL holds beside placeholders is sent as it is written, already encoded."""

    def __init__(self, url: str, query: Mapping[str, Any], templates: Templates) -> None:
        self._address = urlsplit(url)
        # Other names are left alone in a path, where OData writes `$metadata` and `$batch`.
        self._segments = [
            templates.read(part, "url") if is_placeholder(part.replace("$$", "$", 1)) else part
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


def _segment(part: Slot | str, values: Mapping[str, Any]) -> str:
    if isinstance(part, str):
        return part
    if (value := part.value(values)) in (None, ""):
        raise CallError(f"this query has no ${'.'.join(part.path)} for the path of the url")
    text = _encoded(value)
    # An id such as `..` would otherwise lead to another path.
    return text if text.strip(".") else text.replace(".", "%2E")


def _pairs(name: str, value: Any) -> Iterator[str]:
    """A list repeats the parameter, and null leaves it out."""
    for entry in value if isinstance(value, list | tuple) else [value]:
        if entry is not None:
            yield f"{name}={_encoded(entry)}"


def _encoded(value: Any) -> str:
    return quote(value if isinstance(value, str) else orjson.dumps(value), safe="")
