"""One job's side of the proxy. It passes requests to the provider and records each failure.

Replies take the form of OpenAI's or Anthropic's API. A streamed reply is built from the whole one,
so that one recording serves both forms.
"""

import base64
import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson

from recoeval.model.arrays import Vectors
from recoeval.model.errors import IncompleteError, RecoevalError
from recoeval.model.interrupts import waited_for
from recoeval.model.provider import Provider, ProxyFault
from recoeval.model.secrets import hide

JSON, EVENTS = "application/json", "text/event-stream"
_SERVICES = {
    "/chat/completions": "chat",
    "/embeddings": "embeddings",
    "/responses": "responses",
    "/messages": "messages",
}


class Relay:
    def __init__(self, provider: Provider, approval: str, *, is_declared: bool) -> None:
        """`approval` is the command that approves calls, and `is_declared` is `provider.proxy`."""
        self._provider, self._approval, self.is_declared = provider, approval, is_declared
        self.faults: list[ProxyFault] = []
        self._under_way, self._changed = 0, threading.Condition()

    @waited_for()
    def answer(
        self, method: str, path: str, headers: Mapping[str, str], data: bytes | None
    ) -> tuple[str, bytes]:
        """The reply's media type and content. `data` is None for a body that was not read."""
        service = _SERVICES.get(path) if method == "POST" else None
        with self._call() as is_first:
            # Only a job that asked for the proxy means its client to get the provider's embedder.
            is_local = self.is_declared and service == "embeddings"
            if self._provider.mode not in ("live", "replay") and not is_local:
                fix = f"to approve it, run `{self._approval}`"
                if is_first:  # A redacted report leaves out the messages of failed queries.
                    logging.getLogger(__name__).warning("Your code called a model; %s.", fix)
                raise IncompleteError("no spending is approved, so it was not sent", fix=fix)
            if service is None:
                raise IncompleteError(
                    f"the proxy does not serve {path[:80]} ({method}), since it cannot cap it",
                    fix=f"use {', '.join(_SERVICES)}, or give up the cap with provider.proxy=false",
                )
            return self._answer(service, _object_in(data), headers)

    def refuse_key(self) -> None:
        with self._call():
            fix = "let the client take its key from OPENAI_API_KEY or ANTHROPIC_API_KEY"
            raise IncompleteError("the request lacked this run's token", fix=fix)

    def finish(self) -> None:
        """Wait for the requests under way, which are paid for and must be recorded."""
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)

    def observations(self) -> list[str]:
        if self._provider.used_the_proxy or not self.is_declared:
            return []
        return [
            "No request came through provider.proxy. A client that is given a base URL of its "
            "own is not capped, recorded or replayed."
        ]

    @contextmanager
    def _call(self) -> Iterator[bool]:
        """Record a failure, which the user's code may hide. Yield True for the first call."""
        with self._changed:
            is_first, self._provider.used_the_proxy = not self._provider.used_the_proxy, True
            self._under_way += 1
        try:
            yield is_first
        except Exception as error:
            cause = error.one_line() if isinstance(error, RecoevalError) else repr(error)
            message = hide(f"a model call through the proxy failed: {cause}")
            with self._changed:
                self.faults.append(ProxyFault(time.monotonic(), message))
            raise IncompleteError(message) from None
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def _answer(
        self, service: str, body: dict[str, Any], headers: Mapping[str, str]
    ) -> tuple[str, bytes]:
        if service == "embeddings":
            inputs = _embedding_inputs(body.pop("input", None))
            as_base64 = body.pop("encoding_format", None) == "base64"
            vectors = self._provider.relay_embeddings(inputs, body, headers)
            reply = _embeddings_document(vectors, body.get("model"), as_base64=as_base64)
            return JSON, orjson.dumps(reply)
        is_streamed, options = body.pop("stream", False), body.pop("stream_options", None) or {}
        document = self._provider.relay(service, body, headers)
        if not is_streamed:
            return JSON, orjson.dumps(document)
        if service == "chat":
            with_usage = bool(options.get("include_usage"))
            return EVENTS, _chat_events(document, with_usage=with_usage)
        events = _message_events if service == "messages" else _response_events
        return EVENTS, events(document)


def _object_in(data: bytes | None) -> dict[str, Any]:
    if data is None:
        raise IncompleteError("the request has no Content-Length, or is too large")
    try:
        body = orjson.loads(data)
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise IncompleteError("the request is not a JSON object")
    return body


def _embedding_inputs(given: Any) -> list[Any]:
    """Return the inputs to embed. Each is a text, or a list of token ids as LangChain sends."""
    inputs = [given] if isinstance(given, str) or _is_tokens(given) else given
    is_list = isinstance(inputs, list) and inputs
    if not is_list or not all(isinstance(entry, str) or _is_tokens(entry) for entry in inputs):
        raise IncompleteError("the request's `input` is not a text or a list of texts")
    return list(inputs)


def _is_tokens(given: Any) -> bool:
    return isinstance(given, list) and set(map(type, given)) == {int}


def _embeddings_document(vectors: Sequence[Vectors], model: Any, *, as_base64: bool) -> Any:
    """Build an embeddings reply. Its token counts are 0, as a cassette has none for each text."""

    def encoded(vector: Vectors) -> Any:
        numbers = np.asarray(vector, "<f4")
        return base64.b64encode(numbers.tobytes()).decode() if as_base64 else numbers.tolist()

    data = [
        {"object": "embedding", "index": index, "embedding": encoded(vector)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return {"object": "list", "data": data, "model": model, "usage": usage}


def _chat_events(document: dict[str, Any], *, with_usage: bool) -> bytes:
    """Turn a whole chat completion into server-sent events."""
    head = {name: value for name, value in document.items() if name not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    chunks = [
        head | {"choices": [piece]}
        for index, choice in enumerate(document["choices"])
        for piece in _pieces(choice, choice.get("index", index))
    ]
    if with_usage:
        chunks.append(head | {"choices": [], "usage": document.get("usage")})
    return b"".join(b"data: %b\n\n" % data for data in [*map(orjson.dumps, chunks), b"[DONE]"])


def _pieces(choice: dict[str, Any], index: int) -> Iterator[dict[str, Any]]:
    delta = {"role": "assistant"} | choice["message"]
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
    yield {
        "index": index,
        "delta": delta,
        "logprobs": choice.get("logprobs"),
        "finish_reason": None,
    }
    yield {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}


def _response_events(document: dict[str, Any]) -> bytes:
    """A whole reply of the Responses API as its events."""
    begun: dict[str, Any] = document | {"status": "in_progress", "output": [], "usage": None}
    events: list[dict[str, Any]] = [
        {"type": f"response.{step}", "response": begun} for step in ("created", "in_progress")
    ]
    for index, item in enumerate(document["output"]):
        place = {"output_index": index}
        empty: dict[str, Any] = {"message": {"content": []}, "function_call": {"arguments": ""}}
        added = item | empty.get(item.get("type"), {})
        events.append({"type": "response.output_item.added", "item": added, **place})
        events += [event | place | {"item_id": item.get("id")} for event in _item_events(item)]
        events.append({"type": "response.output_item.done", "item": item, **place})
    end = "incomplete" if document.get("status") == "incomplete" else "completed"
    events.append({"type": f"response.{end}", "response": document})
    return _named_events([event | {"sequence_number": at} for at, event in enumerate(events)])


def _item_events(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if item.get("type") == "function_call":
        kind, arguments = "response.function_call_arguments", item.get("arguments", "")
        yield {"type": f"{kind}.delta", "delta": arguments}
        yield {"type": f"{kind}.done", "arguments": arguments, "name": item.get("name")}
    for index, part in enumerate(item["content"] if item.get("type") == "message" else ()):
        field = "refusal" if part["type"] == "refusal" else "text"
        kind, text = f"response.{part['type']}", part.get(field, "")
        place = {"content_index": index, "logprobs": part.get("logprobs") or []}
        yield {"type": "response.content_part.added", "part": part | {field: ""}, **place}
        yield {"type": f"{kind}.delta", "delta": text, **place}
        yield {"type": f"{kind}.done", field: text, **place}
        yield {"type": "response.content_part.done", "part": part, **place}


def _message_events(document: dict[str, Any]) -> bytes:
    """A whole reply of Anthropic's Messages API as its events."""
    usage = document.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    ending = {name: document.get(name) for name in ("stop_reason", "stop_sequence", "stop_details")}
    begun: dict[str, Any] = (
        document | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    )
    events: list[dict[str, Any]] = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(document["content"]):
        texts = [name for name in ("text", "thinking", "signature") if name in block]
        empty = block | dict.fromkeys(texts, "")
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in texts]
        if "input" in block:
            empty["input"], whole = {}, orjson.dumps(block["input"]).decode()
            deltas.append({"type": "input_json_delta", "partial_json": whole})
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": one} for one in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return _named_events(events)


def _named_events(events: Sequence[dict[str, Any]]) -> bytes:
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event))
        for event in events
    )


def error_document(message: str, code: str) -> dict[str, Any]:
    """Both vendors' clients read this form."""
    error = {"message": message, "type": "recoeval_proxy", "param": None, "code": code}
    return {"type": "error", "error": error}
