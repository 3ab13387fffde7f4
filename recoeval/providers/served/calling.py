"""The live provider. It sends what the cassette lacks, and records each reply before using it."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson

from recoeval.io.audio import audio_seconds
from recoeval.model.errors import IncompleteError
from recoeval.model.interrupts import waited_for
from recoeval.model.progress import progress
from recoeval.model.provider import Prices, Usage
from recoeval.providers.served import cassette, relayed
from recoeval.providers.served.budget import Budget, Size, cost
from recoeval.providers.served.cassette import Recording, Reply
from recoeval.providers.served.faults import error_in, quoted
from recoeval.providers.served.recorded import ModelRequest, Recorded, without_refused_enums
from recoeval.providers.served.relayed import ANTHROPIC, OPENAI, Vendor, destination
from recoeval.providers.served.settings import LiveSettings, batches
from recoeval.providers.served.wire import Call, ModelConnection, Received, RefusedInputError

T = TypeVar("T")
R = TypeVar("R")
Deliver = Callable[[ModelRequest, Reply], None]
_TEMPLATE_TOKENS = 256  # What a server's chat template may add to the messages.
_SET_BY_THE_CLIENT = re.compile(r"provider\.(\w*model|temperature|options|max_tokens_field)\b")


class Live(Recorded):
    mode = "live"

    def __init__(self, settings: LiveSettings, shared: Path) -> None:
        is_reusing = settings.reuse and settings.cassette.exists()
        recording = cassette.read_cassette(settings.cassette) if is_reusing else Recording()
        super().__init__(settings.shape(), recording, [settings.base_url, settings.cassette])
        self._settings, self._reused = settings, 0
        self._batch_size, self._loosened = settings.embedding_batch, 0
        self._budget = Budget(shared / "budget", settings.max_calls or 0, settings.max_usd)
        self._wire = ModelConnection(settings, self._budget)
        # The provider's own, and one for each vendor whose client the user's code has called.
        self._wires: dict[Vendor | None, ModelConnection] = {None: self._wire}
        self._shared = shared
        self._role: dict[str, str] = {}

    @waited_for()
    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            futures = [pool.submit(copy_context().run, work, value) for value in inputs]
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            for wire in list(self._wires.values()):
                wire.stop()
            logging.getLogger(__name__).warning(
                "Waiting to record the pending replies. Interrupt again to discard them."
            )
            raise
        finally:
            # Requests in flight are paid for, so they are waited for and recorded.
            pool.shutdown(cancel_futures=True)

    def usage(self) -> Usage:
        own = [wire.usage for wire in self._wires.values()]
        return _summed([*own, *(judge.usage() for judge in self._judges)])

    def _judge(self, own: Mapping[str, Any]) -> Recorded:
        judge = Live(self._settings.for_judge(own), self._shared)
        judge._role = {"role": "judge"}
        return judge

    def observations(self) -> list[str]:
        wires = self._wires.values()
        estimated = sum(wire.estimated for wire in wires)
        counted = {
            "Replies reused from the cassette, at no cost: {}.": self._reused,
            "Requests with unknown tokens, charged at the maximum: {}.": estimated,
            "Requests whose schema was sent without a list of allowed values that strict mode "
            "refuses, so that the model was free to answer outside it: {}.": self._loosened,
        }
        notes = [note.format(count) for note, count in counted.items() if count]
        for overrun in filter(None, (wire.overrun for wire in wires)):
            notes.append(f"The server went past its limit: {overrun.cause}. Fix: {overrun.fix}.")
        if self._batch_size < self._settings.embedding_batch:
            notes.append(
                "The server refused batches of texts until they were halved. To save those calls, "
                f"set provider.embedding_batch={self._batch_size}."
            )
        return [*super().observations(), *notes]

    def close(self) -> None:
        for wire in self._wires.values():
            wire.close()
        for judge in self._judges:
            judge.close()

    def _recorded(self, request: ModelRequest) -> Reply | None:
        reply = super()._recorded(request)
        if reply is not None:
            with self._lock:
                self._reused += 1
            # Another job may yet record a later reply. This job must keep the one that it used.
            if "vector" not in reply and self.job not in self._recording.replies.get(
                request.key, ()
            ):
                self._record([request], [reply])
        return reply

    def _fetch(self, requests: list[ModelRequest], deliver: Deliver) -> None:
        if requests[0].service != "embeddings":
            self._fetch_text(requests[0], deliver)
        elif len(requests) == 1:
            self._fetch_vectors(requests, deliver)
        else:
            texts = [str(request.body["input"]) for request in requests]
            parts = list(batches(texts, self._settings.embedding_batch))
            with progress("embeddings", len(requests)) as advance:

                def fetch(part: slice) -> None:
                    self._fetch_vectors(requests[part], deliver)
                    advance(part.stop - part.start)

                self.map(fetch, parts)

    def _fetch_text(self, request: ModelRequest, deliver: Deliver) -> None:
        service, body, audio = request.service, request.body, request.audio
        if request.headers is not None:
            most = relayed.most_output_tokens(service, body)
            size = Size(len(orjson.dumps(body)) + _TEMPLATE_TOKENS, most)
            received = self._send_for_client(Call(service, body, size, headers=request.headers))
            reply = _whole_reply(service, received.document)
        elif audio is None:
            size = Size(len(orjson.dumps(body)) + _TEMPLATE_TOKENS, self._settings.max_tokens or 0)
            received = self._wire.send(Call(service, self._sendable(body), size))
            reply = _chat_reply(received.document)
        else:
            form = {name: value for name, value in body.items() if name != "sha256"}
            size = Size(seconds=audio_seconds(audio))
            upload = (f"audio{audio.suffix.lower()}", audio.read_bytes())
            received = self._wire.send(Call(service, form, size, upload))
            reply = _transcription_reply(received.document)
        self._record([request], [reply])
        if received.halt:
            raise received.halt
        deliver(request, reply)

    def _send_for_client(self, call: Call) -> Received:
        settings, model = self._settings, str(call.body.get("model"))
        prices = self._prices_of(call.service, model)
        if settings.max_usd is not None:
            if cost(prices, call.service, call.most) is None:
                keys = "embedding:USD" if call.service == "embeddings" else "input:USD,output:USD"
                raise IncompleteError(
                    f"provider.max_usd cannot be kept without a price for the model {model}",
                    fix=f"set provider.model_prices={{{model}:{{{keys}}}}}, for a million tokens",
                )
            if part := next(relayed.unbounded_parts(call.body), None):
                cause = f"provider.max_usd cannot be kept for a request with {part}"
                raise IncompleteError(cause, fix="leave that out, or cap provider.max_calls alone")
        vendor = ANTHROPIC if call.service == "messages" else OPENAI
        with self._lock:
            if vendor not in self._wires:
                url, key_name = destination(vendor, settings.base_url, settings.api_key_env)
                own = settings.model_copy(update={"base_url": url, "api_key_env": key_name})
                self._wires[vendor] = ModelConnection(own, self._budget)
        try:
            return self._wires[vendor].send(replace(call, prices=prices))
        except IncompleteError as error:
            if not _SET_BY_THE_CLIENT.search(error.fix):
                raise
            fix = "correct the request in your code, and check the server's address"
            raise type(error)(error.cause, fix=fix) from None

    def _prices_of(self, service: str, model: str) -> Prices:
        """Return a model's prices.

        `provider.prices` are for one model: the provider's, or else the first one called.
        """
        settings, is_embedding = self._settings, service == "embeddings"
        if model in (settings.model_prices or {}):
            return (settings.model_prices or {})[model]
        named = settings.embedding_model if is_embedding else settings.model
        priced = named or self._budget.first_model("embeddings" if is_embedding else "text", model)
        return settings.prices if model == priced else Prices()

    def _sendable(self, body: dict[str, Any]) -> dict[str, Any]:
        """Remove the enums that strict mode refuses. The cassette's key keeps the full schema."""
        wanted = body.get("response_format")
        if not isinstance(wanted, dict) or not wanted.get("json_schema", {}).get("strict"):
            return body
        taken = without_refused_enums(wanted)
        with self._lock:
            self._loosened += taken != wanted
        return body | {"response_format": taken}

    def _fetch_vectors(self, requests: list[ModelRequest], deliver: Deliver) -> None:
        """Embed in batches. A refused batch is halved until the text at fault is found."""
        while requests:
            size = self._batch_size
            batch, requests = requests[:size], requests[size:]
            try:
                self._fetch_batch(batch, deliver)
            except RefusedInputError as error:
                if len(batch) == 1:
                    start = quoted(batch[0].body["input"], 60)
                    cause = f'{error.cause}, for the text "{start}"'
                    raise IncompleteError(cause, fix=error.fix) from None
                half = (len(batch) + 1) // 2
                self._fetch_vectors(batch[:half], deliver)
                self._fetch_vectors(batch[half:], deliver)
                # Both halves were taken, so the size was at fault and no text was.
                with self._lock:
                    self._batch_size = min(self._batch_size, half)

    def _fetch_batch(self, batch: list[ModelRequest], deliver: Deliver) -> None:
        body = batch[0].body | {"input": [request.body["input"] for request in batch]}
        headers = batch[0].headers
        send = self._wire.send if headers is None else self._send_for_client
        received = send(
            Call("embeddings", body, Size(len(orjson.dumps(body))), None, headers or {})
        )
        vectors = _embedding_replies(received.document, len(batch))
        self._record(batch, vectors)
        for request, reply in zip(batch, vectors, strict=True):
            deliver(request, reply)

    def _record(self, batch: list[ModelRequest], received: list[Reply]) -> None:
        self._settings.api_key()  # It must be known, to be hidden.
        hider = cassette.EntryHider(self._shape)
        entries = [
            {
                "key": request.key,
                "job": self.job,
                **self._role,
                "repeat": request.repeat,
                "service": request.service,
                "settings": hider.settings,
                "request": hider.data(request.body),
                "reply": hider.reply(reply),
            }
            for request, reply in zip(batch, received, strict=True)
        ]
        cassette.append(self._settings.cassette, entries)


def _chat_reply(document: dict[str, Any]) -> Reply:
    """Read a chat completion. A refusal or a cut-off is recorded, and an empty reply raises."""
    try:
        choice = document["choices"][0]
        content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        if isinstance(content, list):
            refusal = refusal or "".join(part.get("refusal", "") for part in content)
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (KeyError, IndexError, TypeError, AttributeError):
        raise _unusable("no choices with a message", document) from None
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
        raise _unusable("no finished text", choice)
    return {"text": text}


def _whole_reply(service: str, document: dict[str, Any]) -> Reply:
    """Keep a whole reply for the user's own client, which handles tool calls and refusals."""
    field = {"chat": "choices", "responses": "output", "messages": "content"}[service]
    parts = document.get(field)
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise _unusable(f"no {field}", document)
    if service == "chat" and not all(isinstance(one.get("message"), dict) for one in parts or [{}]):
        raise _unusable("no choices with a message", document)
    if service == "responses" and document.get("status") not in (None, "completed", "incomplete"):
        raise _unusable(f"the status {quoted(document['status'])}", document)
    return {"text": orjson.dumps(document).decode()}


def _embedding_replies(document: dict[str, Any], count: int) -> list[Reply]:
    try:
        rows = document["data"]
        by_index = {row.get("index", at): row["embedding"] for at, row in enumerate(rows)}
        vectors = np.array([by_index[index] for index in range(count)], np.float32)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise _unusable("not one embedding for each text", document) from None
    if len(rows) != count or vectors.ndim != 2:
        raise _unusable("not one embedding for each text", document)
    if not np.isfinite(vectors).all() or not vectors.size:
        raise _unusable("an embedding that is empty or not finite", document)
    return [{"vector": vector} for vector in vectors]


def _transcription_reply(document: dict[str, Any]) -> Reply:
    if not isinstance(text := document.get("text"), str):
        raise _unusable("no transcript", document)
    return {"text": text.strip()}


def _unusable(what: str, document: dict[str, Any]) -> IncompleteError:
    """Build the error for a reply that has status 200 but no usable answer."""
    message = error_in(document)[0]
    return IncompleteError(
        f"the server's reply has {what}" + (f": {message}" if message else ""),
        fix="run again with provider.reuse=true; if it persists, check provider.model",
    )


def _summed(usages: Sequence[Usage]) -> Usage:
    costs = [usage.usd for usage in usages]
    return Usage(
        sum(usage.calls for usage in usages),
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        None if None in costs else sum(filter(None, costs), 0.0),
    )
