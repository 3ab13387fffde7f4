"""The JSON that `http` and `command` send and read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from recoeval.core.plugin import Query
from recoeval.systems.adapters.failures import MalformedError
from recoeval.systems.adapters.replies import response_in, shown


@dataclass(frozen=True)
class Wire:
    """The settings that a service and a program have in common."""

    role: str
    params: Mapping[str, Any]
    sends_candidates: bool
    concurrency: int
    timeout: float


def request_json(query: Query, given: Any, wire: Wire) -> bytes:
    request = {**vars(query), "audio": query.audio and str(query.audio), "params": wire.params}
    if isinstance(given, int):
        request["depth"] = given
    elif wire.sends_candidates:
        request["candidates"] = list(given[0])
    return orjson.dumps(request, option=orjson.OPT_NON_STR_KEYS)


def parse_json(data: bytes) -> Any:
    """Unlike orjson, `json` reads NaN and ids beyond 64 bits, and both must reach the checks."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise MalformedError(f"not JSON: {excerpt(data)}") from None


def reply_in(value: Any, query: Query) -> Any:
    """Here a bare object is never read as scores by id: `{"status": 200}` would pass for that."""
    return response_in(value, query) if isinstance(value, dict) else value


def excerpt(data: bytes) -> str:
    return shown(data[:20_000].decode(errors="replace"))
