"""One job's side of the proxy: requests go to its provider, and each that fails is remembered."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson

from recoeval.core.ending import waited_for
from recoeval.core.errors import IncompleteError, RecoevalError
from recoeval.core.provider import Provider, ProxyFault
from recoeval.core.secrets import hide
from recoeval.providers.proxy import forms

JSON, EVENTS = "application/json", "text/event-stream"
_SERVICES = {
    "/chat/completions": "chat",
    "/embeddings": "embeddings",
    "/responses": "responses",
    "/messages": "messages",
}


class Relay:
    def __init__(self, provider: Provider, approval: str, *, is_declared: bool) -> None:
        """`approval` is the command that approves calls. `is_declared`: `provider.proxy=true`."""
        self._provider, self._approval, self.is_declared = provider, approval, is_declared
        self.faults: list[ProxyFault] = []
        self.was_asked = False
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
        """Requests under way are paid for, so they are waited for and recorded."""
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)

    def observations(self) -> list[str]:
        if self.was_asked or not self.is_declared:
            return []
        return [
            "No request came through provider.proxy. A client that is given a base URL of its "
            "own is not capped, recorded or replayed."
        ]

    @contextmanager
    def _call(self) -> Iterator[bool]:
        """Remembers a failure, which the user's code may hide. Gives True for the first call."""
        with self._changed:
            is_first, self.was_asked = not self.was_asked, True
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
            inputs = forms.embedding_inputs(body.pop("input", None))
            as_base64 = body.pop("encoding_format", None) == "base64"
            vectors = self._provider.relay_embeddings(inputs, body, headers)
            reply = forms.embeddings_document(vectors, body.get("model"), as_base64=as_base64)
            return JSON, orjson.dumps(reply)
        is_streamed, options = body.pop("stream", False), body.pop("stream_options", None) or {}
        document = self._provider.relay(service, body, headers)
        if not is_streamed:
            return JSON, orjson.dumps(document)
        if service == "chat":
            with_usage = bool(options.get("include_usage"))
            return EVENTS, forms.chat_events(document, with_usage=with_usage)
        events = forms.message_events if service == "messages" else forms.response_events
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
