"""The live provider: what the recording lacks is sent, and recorded before it is used."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import orjson

from recoeval.core.progress import Advance, progress
from recoeval.core.provider import EMBEDDING_BATCH, Usage
from recoeval.formats.documents.audio import audio_seconds
from recoeval.providers.served import cassette, replies
from recoeval.providers.served.budget import Budget
from recoeval.providers.served.cassette import Recording, Reply
from recoeval.providers.served.prices import Size
from recoeval.providers.served.recorded import Recorded, Request
from recoeval.providers.served.wire import Call, Wire

if TYPE_CHECKING:
    from recoeval.providers.live import Settings

T = TypeVar("T")
R = TypeVar("R")
# A token is at least a byte. OpenAI takes 300,000 tokens in one request for embeddings.
_BATCH_BYTES = 290_000
_TEMPLATE_TOKENS = 256  # What a server's chat template may add to the messages.


def _batches(requests: list[Request]) -> Iterator[list[Request]]:
    batch: list[Request] = []
    size = 0
    for request in requests:
        length = len(request.body["input"].encode())
        if batch and (len(batch) == EMBEDDING_BATCH or size + length > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(request)
        size += length
    yield batch


class Live(Recorded):
    mode = "live"

    def __init__(self, settings: "Settings", shared: Path) -> None:
        is_reusing = settings.reuse and settings.cassette.exists()
        recording = cassette.read_cassette(settings.cassette) if is_reusing else Recording()
        super().__init__(settings.shape(), recording, [settings.base_url, settings.cassette])
        self._settings, self._reused = settings, 0
        budget = Budget(shared / "budget", settings.max_calls or 0, settings.max_usd)
        self._wire = Wire(settings, budget)

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            futures = [pool.submit(copy_context().run, work, value) for value in inputs]
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            self._wire.stop()
            logging.getLogger(__name__).warning(
                "Waiting to record the replies under way. Interrupt again to give them up."
            )
            raise
        finally:
            # Requests in flight are paid for, so they are waited for and recorded.
            pool.shutdown(cancel_futures=True)

    def usage(self) -> Usage:
        return self._wire.usage

    def observations(self) -> list[str]:
        notes = {
            "Replies reused from the cassette, at no cost: {}.": self._reused,
            "Requests whose tokens are unknown, costed at their most: {}.": self._wire.estimated,
        }
        return [note.format(count) for note, count in notes.items() if count]

    def close(self) -> None:
        self._wire.close()

    def _recorded(self, request: Request) -> Reply | None:
        reply = super()._recorded(request)
        if reply is not None:
            with self._lock:
                self._reused += 1
            # Another job may yet record a later reply. This job must keep the one that it used.
            if "vector" not in reply and self.job not in self._recording.replies[request.key]:
                self._record([request], [reply])
        return reply

    def _fetch(self, requests: list[Request], deliver: Callable[[Request, Reply], None]) -> None:
        def fetch(batch: list[Request], advance: Advance) -> None:
            received = self._send(batch)
            self._record(batch, received)
            for request, reply in zip(batch, received, strict=True):
                deliver(request, reply)
            advance(len(batch))

        if len(requests) == 1:
            fetch(requests, lambda _steps: None)
        else:
            with progress("embeddings", len(requests)) as advance:
                self.map(lambda batch: fetch(batch, advance), list(_batches(requests)))

    def _send(self, batch: list[Request]) -> list[Reply]:
        service, body, audio = batch[0].service, batch[0].body, batch[0].audio
        if audio is not None:
            form = {name: value for name, value in body.items() if name != "sha256"}
            size = Size(seconds=audio_seconds(audio))
            upload = (f"audio{audio.suffix.lower()}", audio.read_bytes())
            return [replies.transcription_reply(self._wire.send(Call(service, form, size, upload)))]
        if service == "chat":
            size = Size(len(orjson.dumps(body)) + _TEMPLATE_TOKENS, self._settings.max_tokens or 0)
            return [replies.chat_reply(self._wire.send(Call(service, body, size)))]
        body = body | {"input": [request.body["input"] for request in batch]}
        call = Call(service, body, Size(len(orjson.dumps(body))))
        return replies.embedding_replies(self._wire.send(call), len(batch))

    def _record(self, batch: list[Request], received: list[Reply]) -> None:
        entries = [
            {
                "key": request.key,
                "job": self.job,
                "repeat": request.repeat,
                "service": request.service,
                "settings": cassette.without_secrets(self._shape),
                "request": cassette.without_secrets(request.body),
                "reply": reply,
            }
            for request, reply in zip(batch, received, strict=True)
        ]
        cassette.append(self._settings.cassette, entries)
