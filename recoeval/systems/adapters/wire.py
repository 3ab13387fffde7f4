"""The JSON that `http` and `command` send and read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from recoeval.core.ids import Ids
from recoeval.core.plugin import Query
from recoeval.core.retries import RetryPolicy
from recoeval.systems.adapters.failures import MalformedError
from recoeval.systems.adapters.replies import Reply, read_object, read_reply, refuse_error, shown
from recoeval.systems.adapters.templates import filled

if TYPE_CHECKING:
    from recoeval.systems.adapters.mapping import ReplyMapping
    from recoeval.systems.adapters.urls import UrlTemplate


@dataclass(frozen=True)
class Wire:
    """What a service and a program have in common. Without `body`, all values are sent."""

    role: str
    params: Mapping[str, Any]
    sends_candidates: bool
    sends_id: bool
    sends_history: bool
    concurrency: int
    timeout: float
    retries: RetryPolicy
    dedupe: bool
    body: Any
    mapping: "ReplyMapping | None"
    url: "UrlTemplate | None"

    def values(self, query: Query, given: int | Sequence[Sequence[str]]) -> dict[str, Any]:
        values = {
            name: str(value) if isinstance(value, Path) else value
            for name, value in {**vars(query), **query.further, "params": self.params}.items()
        }
        if self.sends_history:
            values |= {"user_id": query.user_id, "history": list(query.history)}
        if query.user_fields:
            values["user_fields"] = query.user_fields
        if isinstance(given, int):
            values["depth"] = given
        elif self.sends_candidates:
            values["candidates"] = list(given[0])
        return values

    def request(self, values: Mapping[str, Any]) -> bytes:
        body = values if self.body is None else filled(self.body, values)
        return orjson.dumps(body, option=orjson.OPT_NON_STR_KEYS)

    def reply(self, document: Any, query: Query, known: Ids) -> Reply:
        """A bare object is never read as scores by id: `{"status": 200}` would pass for that."""
        try:
            if self.mapping is None:
                return (read_object if isinstance(document, dict) else read_reply)(document, query)
            if isinstance(document, dict):
                refuse_error(document)
            return read_reply(self.mapping.response_in(document), query)
        except MalformedError as error:
            from recoeval.systems.adapters.suggesting import keys_and_mapping

            cause = error.args[0].partition("; return ")[0]
            hint = keys_and_mapping(document, self.role, known)
            raise type(error)(cause + hint if hint else error.args[0]) from None


def parse_json(data: bytes) -> Any:
    """Unlike orjson, `json` reads NaN and ids beyond 64 bits, and both must reach the checks."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise MalformedError(f"not JSON: {excerpt(data)}") from None


def excerpt(data: bytes) -> str:
    return shown(data[:20_000].decode(errors="replace"))
