"""The live provider: what the recording lacks is sent, and recorded before it is used."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

import orjson

from recoeval.core.ending import waited_for
from recoeval.core.errors import IncompleteError
from recoeval.core.progress import progress
from recoeval.core.provider import Usage
from recoeval.formats.documents.audio import audio_seconds
from recoeval.providers.served import cassette, relayed, replies
from recoeval.providers.served.batches import batches
from recoeval.providers.served.budget import Budget
from recoeval.providers.served.cassette import Recording, Reply
from recoeval.providers.served.faults import quoted
from recoeval.providers.served.hiding import Hider
from recoeval.providers.served.judging import summed
from recoeval.providers.served.prices import Size
from recoeval.providers.served.recorded import Recorded, Request
from recoeval.providers.served.schemas import without_refused_enums
from recoeval.providers.served.settings import LiveSettings
from recoeval.providers.served.wire import Call, RefusedInputError, Wire

T = TypeVar("T")
R = TypeVar("R")
Deliver = Callable[[Request, Reply], None]
_TEMPLATE_TOKENS = 256  # What a server's chat template may add to the messages.


class Live(Recorded):
    mode = "live"

    def __init__(self, settings: LiveSettings, shared: Path) -> None:
        is_reusing = settings.reuse and settings.cassette.exists()
        recording = cassette.read_cassette(settings.cassette) if is_reusing else Recording()
        super().__init__(settings.shape(), recording, [settings.base_url, settings.cassette])
        self._settings, self._reused = settings, 0
        self._batch_size, self._loosened = settings.embedding_batch, 0
        budget = Budget(shared / "budget", settings.max_calls or 0, settings.max_usd)
        self._wire = Wire(settings, budget)
        self._shared = shared
        self._role: dict[str, str] = {}

    @waited_for()
    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            futures = [pool.submit(copy_context().run, work, value) for value in inputs]
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            self._wire.stop()
            logging.getLogger(__name__).warning(
                "Waiting to record the pending replies. Interrupt again to discard them."
            )
            raise
        finally:
            # Requests in flight are paid for, so they are waited for and recorded.
            pool.shutdown(cancel_futures=True)

    def usage(self) -> Usage:
        return summed([self._wire.usage, *(judge.usage() for judge in self._judges)])

    def _judge(self, own: Mapping[str, Any]) -> Recorded:
        judge = Live(self._settings.for_judge(own), self._shared)
        judge._role = {"role": "judge"}
        return judge

    def observations(self) -> list[str]:
        counted = {
            "Replies reused from the cassette, at no cost: {}.": self._reused,
            "Requests with unknown tokens, charged at the maximum: {}.": self._wire.estimated,
            "Requests whose schema was sent without a list of allowed values that strict mode "
            "refuses, so that the model was free to answer outside it: {}.": self._loosened,
        }
        notes = [note.format(count) for note, count in counted.items() if count]
        if overrun := self._wire.overrun:
            notes.append(f"The server went past its limit: {overrun.cause}. Fix: {overrun.fix}.")
        if self._batch_size < self._settings.embedding_batch:
            notes.append(
                "The server refused batches of texts until they were halved. To save those calls, "
                f"set provider.embedding_batch={self._batch_size}."
            )
        return [*super().observations(), *notes]

    def close(self) -> None:
        self._wire.close()
        for judge in self._judges:
            judge.close()

    def _recorded(self, request: Request) -> Reply | None:
        reply = super()._recorded(request)
        if reply is not None:
            with self._lock:
                self._reused += 1
            # Another job may yet record a later reply. This job must keep the one that it used.
            if "vector" not in reply and self.job not in self._recording.replies[request.key]:
                self._record([request], [reply])
        return reply

    def _fetch(self, requests: list[Request], deliver: Deliver) -> None:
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

    def _fetch_text(self, request: Request, deliver: Deliver) -> None:
        service, body, audio = request.service, request.body, request.audio
        if service == relayed.SERVICE:
            size = Size(
                len(orjson.dumps(body)) + _TEMPLATE_TOKENS, relayed.most_output_tokens(body)
            )
            received = self._wire.send(Call("chat", body, size))
            reply = replies.whole_chat_reply(received.document)
        elif audio is None:
            size = Size(len(orjson.dumps(body)) + _TEMPLATE_TOKENS, self._settings.max_tokens or 0)
            received = self._wire.send(Call(service, self._sendable(body), size))
            reply = replies.chat_reply(received.document)
        else:
            form = {name: value for name, value in body.items() if name != "sha256"}
            size = Size(seconds=audio_seconds(audio))
            upload = (f"audio{audio.suffix.lower()}", audio.read_bytes())
            received = self._wire.send(Call(service, form, size, upload))
            reply = replies.transcription_reply(received.document)
        self._record([request], [reply])
        if received.halt:
            raise received.halt
        deliver(request, reply)

    def _sendable(self, body: dict[str, Any]) -> dict[str, Any]:
        """Only what is sent changes: a reply's key covers the schema as it was asked for."""
        wanted = body.get("response_format")
        if not isinstance(wanted, dict) or not wanted.get("json_schema", {}).get("strict"):
            return body
        taken = without_refused_enums(wanted)
        with self._lock:
            self._loosened += taken != wanted
        return body | {"response_format": taken}

    def _fetch_vectors(self, requests: list[Request], deliver: Deliver) -> None:
        """A batch that is refused is halved, down to the one text that is to blame."""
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

    def _fetch_batch(self, batch: list[Request], deliver: Deliver) -> None:
        body = batch[0].body | {"input": [request.body["input"] for request in batch]}
        received = self._wire.send(Call("embeddings", body, Size(len(orjson.dumps(body)))))
        vectors = replies.embedding_replies(received.document, len(batch))
        self._record(batch, vectors)
        for request, reply in zip(batch, vectors, strict=True):
            deliver(request, reply)

    def _record(self, batch: list[Request], received: list[Reply]) -> None:
        hider = Hider(self._shape, self._settings.api_key())
        entries = [
            {
                "key": request.key,
                "job": self.job,
                **self._role,
                "repeat": request.repeat,
                "service": request.service,
                "settings": hider.data(self._shape),
                "request": hider.data(request.body),
                "reply": hider.reply(reply),
            }
            for request, reply in zip(batch, received, strict=True)
        ]
        cassette.append(self._settings.cassette, entries)
