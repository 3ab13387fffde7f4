"""Requests that the user's own client wrote, with the provider's settings laid over them."""

from collections.abc import Mapping
from typing import Any

import orjson

from recoeval.core.errors import IncompleteError

# Its replies are recorded whole, as JSON text, where those of `chat` are the message alone.
SERVICE = "proxied chat"
_LIMITS = ("max_completion_tokens", "max_tokens")


def chat_body(given: Mapping[str, Any], shape: Mapping[str, Any]) -> dict[str, Any]:
    """The prices are those of the provider's model, and the cap rests on its token limit."""
    body = {**given, **shape.get("options", {})}
    body |= {name: shape[name] for name in ("model", "temperature") if name in shape}
    if "max_tokens" in shape:
        field = shape.get("max_tokens_field", _LIMITS[0])
        # A server that needs the older name reads no other. Otherwise the client's name stays.
        if field == _LIMITS[0] and body.get("max_tokens") is not None:
            field = "max_tokens"
        body = {name: value for name, value in body.items() if name not in _LIMITS}
        body[field] = min(filter(None, [token_limit(given), shape["max_tokens"]]))
    return dict(sorted(body.items()))


def token_limit(body: Mapping[str, Any]) -> int | None:
    return min(filter(None, (_count(body, name) for name in _LIMITS)), default=None)


def most_output_tokens(body: Mapping[str, Any]) -> int:
    return (token_limit(body) or 0) * max(_count(body, "n") or 1, _count(body, "best_of") or 1)


def _count(body: Mapping[str, Any], name: str) -> int | None:
    value = body.get(name)
    if value is None or (type(value) is int and value > 0):
        return value
    raise IncompleteError(f"the request's {name} is not a whole number above 0")


def completion_in(text: str, given: Mapping[str, Any], sent: Mapping[str, Any]) -> dict[str, Any]:
    """A reply that only our limit cut off is not what the pipeline would have got."""
    document: dict[str, Any] = orjson.loads(text)
    is_cut = any(choice.get("finish_reason") == "length" for choice in document["choices"])
    if is_cut and token_limit(sent) != token_limit(given):
        cause = "the reply was cut off (finish_reason: length)"
        raise IncompleteError(cause, fix="raise provider.max_tokens")
    return document
