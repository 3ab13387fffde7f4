"""A provider whose every request has a key. This one answers from a recording alone."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import Vectors
from recoeval.core.errors import IncompleteError
from recoeval.core.hashing import hash_path
from recoeval.core.provider import REPLACED_MODEL, Provider, Role
from recoeval.providers.served import relayed
from recoeval.providers.served.cassette import Recording, Reply, restored
from recoeval.providers.served.judging import JudgeProvider, judge_shape
from recoeval.providers.served.reasoning import without_reasoning
from recoeval.providers.served.schemas import is_strict


@dataclass(frozen=True, eq=False)
class Request:
    """For a transcription, `body` holds the hash of the file at `audio`.

    `occurrence` counts the times that the user's own client has sent this request before.
    Only such a client's requests have `headers`, and `older`, which 0.2.0 would have sent for them.
    """

    service: str
    body: dict[str, Any]
    repeat: int
    audio: Path | None = None
    occurrence: int = 0
    headers: Mapping[str, str] | None = None
    older: "Request | None" = None

    @property
    def key(self) -> str:
        # Keys are not sorted: the order of a schema's properties steers the model.
        parts = [self.service, self.body, self.repeat, *filter(None, [self.occurrence])]
        parts += [] if self.headers is None else ["client"]
        return hashlib.sha256(orjson.dumps(parts)).hexdigest()


class Recorded(Provider):
    mode = "replay"

    def __init__(self, shape: Mapping[str, Any], recording: Recording, source: object) -> None:
        """`source` tells apart providers of one shape whose replies may differ."""
        self._shape, self._recording, self._source = shape, recording, source
        self._asked: dict[str, Future[Reply]] = {}
        self._lock = threading.Lock()
        self._still_hidden: set[str] = set()
        self._judges: list[Recorded] = []
        self._occurrences: Counter[str] = Counter()
        self._has_replaced_model = False

    @property
    def cache_key(self) -> str:  # type: ignore[override]
        prefix = self._shape.get("passage_prefix")
        return repr([self.mode, self._source, self._model("embedding"), prefix, self.repeat])

    def chat(
        self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any] | None = None
    ) -> str:
        shape = self._shape
        body = {"model": shape.get("model"), "messages": [dict(entry) for entry in messages]}
        if schema is not None:
            wanted = {"name": "response", "strict": is_strict(schema), "schema": dict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        if "temperature" in shape:
            body["temperature"] = shape["temperature"]
        if "max_tokens" in shape:
            body[shape.get("max_tokens_field", "max_completion_tokens")] = shape["max_tokens"]
        body |= sorted(shape.get("options", {}).items())
        return without_reasoning(self._text(Request("chat", body, self.repeat)))

    def transcribe(self, audio: Path) -> str:
        body = {"model": self._model("transcription"), "sha256": hash_path(audio)}
        if "language" in self._shape:
            body["language"] = self._shape["language"]
        return self._text(Request("transcription", body, self.repeat, audio))

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Each text has its own key, so a replay does not depend on how texts were batched."""
        if not len(texts):
            return np.empty((0, 0), np.float32)
        model = self._model("embedding")
        # The API rejects an empty string.
        bodies = [{"model": model, "input": text or " "} for text in texts]
        replies = self._replies([Request("embeddings", body, self.repeat) for body in bodies])
        if len({reply["vector"].shape for reply in replies}) > 1:
            raise IncompleteError("the embeddings differ in length", fix="record a new cassette")
        vectors = np.stack([reply["vector"] for reply in replies]).astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        unit: Vectors = (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        return unit

    def embed_as(self, role: Role, texts: Sequence[str]) -> Vectors:
        prefix = self._shape.get(f"{role}_prefix", "")
        return self.embed([prefix + text for text in texts])

    def relay(
        self, service: str, request: Mapping[str, Any], headers: Mapping[str, str]
    ) -> dict[str, Any]:
        body, older = relayed.body_to_send(service, request, self._shape), None
        if service == "chat":
            older_body = relayed.chat_body_of_0_2(request, self._shape)
            older = self._counted(Request("proxied chat", older_body, self.repeat))
        asked = self._counted(Request(service, body, self.repeat, headers=headers, older=older))
        document: dict[str, Any] = orjson.loads(self._text(asked))
        # A reply that only our limit cut off is not what the user's code would have got.
        is_ours = relayed.token_limit(service, body) != relayed.token_limit(service, request)
        if is_ours and relayed.is_cut(document):
            raise IncompleteError("the reply was cut off", fix="raise provider.max_tokens")
        return document

    def _counted(self, request: Request) -> Request:
        """Code that sends a request again wants another sample, so each gets its own reply."""
        with self._lock:
            occurrence = self._occurrences[key := request.key]
            self._occurrences[key] += 1
        return replace(request, occurrence=occurrence)

    def relay_embeddings(
        self, inputs: Sequence[Any], fields: Mapping[str, Any], headers: Mapping[str, str]
    ) -> list[Vectors]:
        """The vectors keep their lengths. `provider.model` may be a chat model, and is not used."""
        own, asked = self._shape.get("embedding_model"), fields.get("model")

        def request(text: Any, model: Any, **rest: Any) -> Request:
            body = dict(sorted({**fields, "model": model}.items())) | {"input": text}
            return Request("embeddings", body, self.repeat, **rest)

        requests = [
            request(text, asked or own, headers=headers, older=request(text, own or asked))
            for text in inputs
        ]
        return [reply["vector"] for reply in self._replies(requests)]

    def for_judge(self, own: Mapping[str, Any]) -> Provider:
        self._judges.append(self._judge(own))
        return JudgeProvider(self._judges[-1], self, own)

    def _judge(self, own: Mapping[str, Any]) -> "Recorded":
        shape = judge_shape(self._shape, own)
        recorded = (s for s in reversed(self._recording.judge_shapes) if judge_shape(s, own) == s)
        # What the judge took from a live provider that itself made no call is in its own entries.
        if shape not in self._recording.judge_shapes:
            shape = next((s for s in recorded if s.items() >= shape.items()), shape)
        return Recorded(shape, self._recording, self._source)

    def observations(self) -> list[str]:
        notes = [REPLACED_MODEL] if self._has_replaced_model else []
        if self._asked and self.mode == "replay":
            notes += [
                "Model replies were replayed from a recording. They do not show today's model."
            ]
        if self._still_hidden:
            notes += [
                f"Recorded replies that repeated a secret which this environment lacks: "
                f"{len(self._still_hidden)}. They were measured with [hidden] in its place, "
                "unlike in the live run."
            ]
        of_judges = [note for judge in self._judges for note in judge.observations()]
        return notes + [f"The judge: {note}" for note in of_judges if note not in notes]

    def _model(self, kind: str) -> Any:
        return self._shape.get(f"{kind}_model", self._shape.get("model"))

    def _text(self, request: Request) -> str:
        (reply,) = self._replies([request])
        if reply.get("error"):
            raise IncompleteError(reply["error"])
        return str(reply["text"])

    def _replies(self, requests: Sequence[Request]) -> list[Reply]:
        """A job asks for each key once, or a replay could not give the job's results again."""
        keys = [request.key for request in requests]
        with self._lock:
            new = {key: r for key, r in zip(keys, requests, strict=True) if key not in self._asked}
            self._asked |= {key: Future() for key in new}
        try:
            missing = []
            for key, request in new.items():
                if (reply := self._recorded(request)) is None:
                    missing.append(request)
                else:
                    self._asked[key].set_result(reply)
            if missing:
                self._fetch(missing, lambda asked, got: self._asked[asked.key].set_result(got))
        except BaseException as error:
            for key in new:
                if not self._asked[key].done():
                    self._asked[key].set_exception(error)
            raise
        return [self._asked[key].result() for key in keys]

    def _recorded(self, request: Request) -> Reply | None:
        reply = self._recording.find(request.key, self.job)
        if request.headers is not None:
            reply = self._for_client(request, reply)
        if reply is not None and "hidden" in (reply := restored(reply)):
            self._still_hidden.add(request.key)
        return reply

    def _for_client(self, request: Request, reply: Reply | None) -> Reply | None:
        """Falls back on a recording of 0.2.0, whose baselines have no models in their fingerprint.

        That release did not record which model the client had asked for. Another model's reply is
        therefore replayed only to the job that recorded it.
        """
        if reply is None and (older := request.older) and older.key in self._recording.replies:
            asked, sent = request.body, older.body
            if all(asked.get(name) in (None, sent.get(name)) for name in ("model", "temperature")):
                return self._recording.find(older.key, self.job)
            if self.mode == "replay" and self.job in self._recording.replies[older.key]:
                self._has_replaced_model = True
                return self._recording.find(older.key, self.job)
        with self._lock:
            self.called_models |= {str(request.body.get("model"))}
        return reply

    def _fetch(self, requests: list[Request], deliver: Callable[[Request, Reply], None]) -> None:
        repeat = f" in repeat {self.repeat + 1}" if self.repeat else ""
        raise IncompleteError(
            f"the cassette has no reply to this {requests[0].service} request{repeat}: it was "
            "never recorded, or its prompt, data or model settings have changed",
            fix="record it with provider=live provider.reuse=true, a cap in provider.max_calls "
            "and the same provider.cassette",
        )
