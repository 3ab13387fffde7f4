"""Reading what a server sent with status 200, which is not always an answer."""

from typing import Any

import numpy as np
import orjson

from recoeval.core.errors import IncompleteError
from recoeval.providers.served.cassette import Reply
from recoeval.providers.served.faults import error_in, quoted


def _lacks(what: str, document: dict[str, Any]) -> IncompleteError:
    message = error_in(document)[0]
    return IncompleteError(
        f"the server's reply has {what}" + (f": {message}" if message else ""),
        fix="run again with provider.reuse=true; if it persists, check provider.model",
    )


def chat_reply(document: dict[str, Any]) -> Reply:
    """What the model itself did is a reply to record. A reply with nothing in it is not."""
    try:
        choice = document["choices"][0]
        content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        if isinstance(content, list):
            refusal = refusal or "".join(part.get("refusal", "") for part in content)
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (KeyError, IndexError, TypeError, AttributeError):
        raise _lacks("no choices with a message", document) from None
    text = content if isinstance(content, str) else ""
    reason = choice.get("finish_reason")
    if refusal:
        return {"error": f"the model refused: {quoted(refusal)}"}
    if reason == "content_filter":
        return {"error": "the model refused: the server's content filter stopped the reply"}
    if reason == "length":
        cause = "the reply was cut off (finish_reason: length); raise provider.max_tokens"
        return {"error": cause, "text": text}
    if reason == "error" or not text.strip():
        raise _lacks("no finished text", choice)
    return {"text": text}


def whole_reply(service: str, document: dict[str, Any]) -> Reply:
    """For the user's own client, which deals with tool calls and refusals itself."""
    field = {"chat": "choices", "responses": "output", "messages": "content"}[service]
    parts = document.get(field)
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise _lacks(f"no {field}", document)
    if service == "chat" and not all(isinstance(one.get("message"), dict) for one in parts or [{}]):
        raise _lacks("no choices with a message", document)
    if service == "responses" and document.get("status") not in (None, "completed", "incomplete"):
        raise _lacks(f"the status {quoted(document['status'])}", document)
    return {"text": orjson.dumps(document).decode()}


def embedding_replies(document: dict[str, Any], count: int) -> list[Reply]:
    try:
        rows = document["data"]
        by_index = {row.get("index", at): row["embedding"] for at, row in enumerate(rows)}
        vectors = np.array([by_index[index] for index in range(count)], np.float32)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise _lacks("not one embedding for each text", document) from None
    if len(rows) != count or vectors.ndim != 2:
        raise _lacks("not one embedding for each text", document)
    if not np.isfinite(vectors).all() or not vectors.size:
        raise _lacks("an embedding that is empty or not finite", document)
    return [{"vector": vector} for vector in vectors]


def transcription_reply(document: dict[str, Any]) -> Reply:
    if not isinstance(text := document.get("text"), str):
        raise _lacks("no transcript", document)
    return {"text": text.strip()}
