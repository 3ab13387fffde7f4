"""One job's side of the proxy: requests go to its provider, and each that fails is remembered."""

import threading
import time
from typing import Any

import orjson

from recoeval.core.ending import waited_for
from recoeval.core.errors import IncompleteError, RecoevalError
from recoeval.core.provider import Provider, ProxyFault
from recoeval.formats.text.secrets import scrub
from recoeval.providers.proxy import forms

JSON, EVENTS = "application/json", "text/event-stream"


class Relay:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self.faults: list[ProxyFault] = []
        self.was_asked = self.met_a_stranger = False
        self._under_way, self._changed = 0, threading.Condition()

    @waited_for()
    def answer(self, path: str, data: bytes | None) -> tuple[str, bytes]:
        """The reply's media type and content. `data` is None for a body that was not read."""
        with self._changed:
            self.was_asked = True
            self._under_way += 1
        try:
            return self._answer(path, data)
        except Exception as error:
            cause = error.one_line() if isinstance(error, RecoevalError) else repr(error)
            message = scrub(f"a model call through the proxy failed: {cause}")
            with self._changed:
                self.faults.append(ProxyFault(time.monotonic(), message))
            raise IncompleteError(message) from None
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def finish(self) -> None:
        """Requests under way are paid for, so they are waited for and recorded."""
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)

    def observations(self) -> list[str]:
        notes = []
        if not self.was_asked:
            notes.append(
                "No request came through provider.proxy. A client that is given a base URL of its "
                "own is not capped, recorded or replayed."
            )
        if self.met_a_stranger:
            notes.append(
                "The proxy refused requests that lacked this run's token. Let the client take its "
                "key from OPENAI_API_KEY."
            )
        return notes

    def _answer(self, path: str, data: bytes | None) -> tuple[str, bytes]:
        if path not in ("/chat/completions", "/embeddings"):
            fix = "use /chat/completions or /embeddings, which it does serve"
            raise IncompleteError(f"the proxy does not serve {path[:80]}", fix=fix)
        body = _object_in(data)
        if path == "/embeddings":
            inputs = forms.embedding_inputs(body.pop("input", None))
            as_base64 = body.pop("encoding_format", None) == "base64"
            vectors = self._provider.relay_embeddings(inputs, body)
            reply = forms.embeddings_document(vectors, body.get("model"), as_base64=as_base64)
            return JSON, orjson.dumps(reply)
        is_streamed, options = body.pop("stream", False), body.pop("stream_options", None) or {}
        document = self._provider.relay_chat(body)
        if is_streamed:
            with_usage = bool(options.get("include_usage"))
            return EVENTS, forms.chat_events(document, with_usage=with_usage)
        return JSON, orjson.dumps(document)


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
