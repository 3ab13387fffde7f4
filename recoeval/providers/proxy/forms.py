"""Requests and replies in the forms of OpenAI's API."""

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


def error_document(message: str, code: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": "recoeval_proxy", "param": None, "code": code}}
