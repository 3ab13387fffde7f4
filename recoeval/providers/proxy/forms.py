"""Requests and replies in the forms of OpenAI's and Anthropic's APIs."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import Vectors
from recoeval.core.errors import IncompleteError


def embedding_inputs(given: Any) -> list[Any]:
    """Each is a text or a list of token numbers, which is what LangChain sends."""
    inputs = [given] if isinstance(given, str) or _is_tokens(given) else given
    is_list = isinstance(inputs, list) and inputs
    if not is_list or not all(isinstance(entry, str) or _is_tokens(entry) for entry in inputs):
        raise IncompleteError("the request's `input` is not a text or a list of texts")
    return list(inputs)


def _is_tokens(given: Any) -> bool:
    return isinstance(given, list) and set(map(type, given)) == {int}


def embeddings_document(vectors: Sequence[Vectors], model: Any, *, as_base64: bool) -> Any:
    """A cassette has no token counts for single texts, so none are given in any mode."""

    def encoded(vector: Vectors) -> Any:
        numbers = np.asarray(vector, "<f4")
        return base64.b64encode(numbers.tobytes()).decode() if as_base64 else numbers.tolist()

    data = [
        {"object": "embedding", "index": index, "embedding": encoded(vector)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return {"object": "list", "data": data, "model": model, "usage": usage}


def chat_events(document: dict[str, Any], *, with_usage: bool) -> bytes:
    """A whole reply as server-sent events, so that one recording serves both forms."""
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


def response_events(document: dict[str, Any]) -> bytes:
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


def message_events(document: dict[str, Any]) -> bytes:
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
