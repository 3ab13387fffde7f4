"""The replay provider, which builds each model request and looks up its reply by key.

The live provider extends it, so both build the same requests. A judge with its own model gets a
second provider, which shares the job's budget and cassette.
"""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson

from recoeval.model.arrays import Vectors
from recoeval.model.errors import IncompleteError
from recoeval.model.hashing import hash_path
from recoeval.model.provider import REPLACED_MODEL, Provider, Role
from recoeval.providers.served import relayed
from recoeval.providers.served.cassette import Recording, Reply, restored

T = TypeVar("T")
R = TypeVar("R")

_REASONING_TAGS = ("think", "thought")  # Gemini and Gemma write the second.

_NEEDS_AN_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_MOST_VALUES, _MOST_CHARACTERS = 1000, 110_000  # Names count towards the limit of 120,000 too.
_LONG_ENUM, _MOST_CHARACTERS_OF_A_LONG_ENUM = 250, 15_000
_JUDGE_MAX_TOKENS = 2048
_OF_ITS_MODEL = ("model", "temperature", "max_tokens", "options")
_OF_THE_SERVER = ("embedding_model", "max_tokens_field")


@dataclass(frozen=True, eq=False)
class ModelRequest:
    """One request to a model, whose hash is its key in the cassette.

    For a transcription, `body` holds the hash of the file at `audio`. `occurrence` counts the times
    that the user's own client has sent this request before. Only that client's requests have
    `headers` and `older`, which is the request as release 0.2.0 keyed it.
    """

    service: str
    body: dict[str, Any]
    repeat: int
    audio: Path | None = None
    occurrence: int = 0
    headers: Mapping[str, str] | None = None
    older: "ModelRequest | None" = None

    @property
    def key(self) -> str:
        # Keys are not sorted: the order of a schema's properties steers the model.
        parts = [self.service, self.body, self.repeat, *filter(None, [self.occurrence])]
        parts += [] if self.headers is None else ["client"]
        return hashlib.sha256(orjson.dumps(parts)).hexdigest()


class Recorded(Provider):
    """A provider that answers from a recording. A missing reply is an error."""

    mode = "replay"

    def __init__(self, shape: Mapping[str, Any], recording: Recording, source: object) -> None:
        """`shape` holds the request settings, and `source` names where the replies come from."""
        self._shape, self._recording, self._source = shape, recording, source
        self._asked: dict[str, Future[Reply]] = {}
        self._lock = threading.Lock()
        self._still_hidden: set[str] = set()
        self._judges: list[Recorded] = []
        self.occurrences = Counter()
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
        return _without_reasoning(self._text(ModelRequest("chat", body, self.repeat)))

    def transcribe(self, audio: Path) -> str:
        body = {"model": self._model("transcription"), "sha256": hash_path(audio)}
        if "language" in self._shape:
            body["language"] = self._shape["language"]
        return self._text(ModelRequest("transcription", body, self.repeat, audio))

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return unit vectors. Each text has its own key, so batching cannot affect a replay."""
        if not len(texts):
            return np.empty((0, 0), np.float32)
        model = self._model("embedding")
        # The API rejects an empty string.
        bodies = [{"model": model, "input": text or " "} for text in texts]
        replies = self._replies([ModelRequest("embeddings", body, self.repeat) for body in bodies])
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
            older = self._numbered(ModelRequest("proxied chat", older_body, self.repeat))
        asked = self._numbered(
            ModelRequest(service, body, self.repeat, headers=headers, older=older)
        )
        document: dict[str, Any] = orjson.loads(self._text(asked))
        # A reply that only our limit cut off is not what the user's code would have got.
        is_ours = relayed.token_limit(service, body) != relayed.token_limit(service, request)
        if is_ours and relayed.is_cut(document):
            raise IncompleteError("the reply was cut off", fix="raise provider.max_tokens")
        return document

    def _numbered(self, request: ModelRequest) -> ModelRequest:
        """Number a repeated request: code that sends it again wants another sample."""
        with self._lock:
            occurrence = self.occurrences[key := request.key]
            self.occurrences[key] += 1
        return replace(request, occurrence=occurrence)

    def relay_embeddings(
        self, inputs: Sequence[Any], fields: Mapping[str, Any], headers: Mapping[str, str]
    ) -> list[Vectors]:
        """Embed for the user's own client, without normalising the vectors.

        `provider.model` may be a chat model, and is not used.
        """
        own, asked = self._shape.get("embedding_model"), fields.get("model")

        def request(text: Any, model: Any, **rest: Any) -> ModelRequest:
            body = dict(sorted({**fields, "model": model}.items())) | {"input": text}
            return ModelRequest("embeddings", body, self.repeat, **rest)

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

    def _text(self, request: ModelRequest) -> str:
        (reply,) = self._replies([request])
        if reply.get("error"):
            raise IncompleteError(reply["error"])
        return str(reply["text"])

    def _replies(self, requests: Sequence[ModelRequest]) -> list[Reply]:
        """Return a reply for each request, fetching those that are not recorded.

        A job fetches each key only once. Otherwise a replay could not reproduce its results.
        """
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

    def _recorded(self, request: ModelRequest) -> Reply | None:
        reply = self._recording.find(request.key, self.job)
        if request.headers is not None:
            reply = self._for_client(request, reply)
        if reply is not None and "hidden" in (reply := restored(reply)):
            self._still_hidden.add(request.key)
        return reply

    def _for_client(self, request: ModelRequest, reply: Reply | None) -> Reply | None:
        """Return the reply for the user's own client, falling back on a recording of 0.2.0.

        That release recorded neither the model that the client asked for, nor any model in a
        baseline's fingerprint. Another model's reply is therefore replayed only to the job that
        recorded it.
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

    def _fetch(
        self, requests: list[ModelRequest], deliver: Callable[[ModelRequest, Reply], None]
    ) -> None:
        repeat = f" in repeat {self.repeat + 1}" if self.repeat else ""
        raise IncompleteError(
            f"the cassette has no reply to this {requests[0].service} request{repeat}: it was "
            "never recorded, or its prompt, data or model settings have changed",
            fix="record it with provider=live provider.reuse=true, a cap in provider.max_calls "
            "and the same provider.cassette",
        )


class JudgeProvider(Provider):
    """A judge's own model. It follows the job's repeat, and its errors name `judge.*` keys."""

    def __init__(self, inner: Provider, leader: Provider, own: Mapping[str, Any]) -> None:
        self.mode, self._inner, self._leader = inner.mode, inner, leader
        keys = {*own, *(_OF_ITS_MODEL if "model" in own else ())}
        keys |= {"api_key_env"} if "base_url" in own else set()
        self._keys = re.compile(rf"provider\.(?=({'|'.join(sorted(keys))})\b)")

    def chat(
        self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any] | None = None
    ) -> str:
        with self._following():
            return self._inner.chat(messages, schema)

    def embed(self, texts: Sequence[str]) -> Vectors:
        with self._following():
            return self._inner.embed(texts)

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        return self._inner.map(work, inputs)

    @contextmanager
    def _following(self) -> Iterator[None]:
        self._inner.job, self._inner.repeat = self._leader.job, self._leader.repeat
        try:
            yield
        except IncompleteError as error:
            cause, fix = (self._keys.sub("judge.", text) for text in (error.cause, error.fix))
            raise IncompleteError(cause, error.place, fix) from None


def judge_shape(shape: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a judge's request settings: the keys set under `judge` (`own`) over the provider's.

    A judge that names its model inherits no sampling setting from the model that answers.
    """
    inherited = _OF_THE_SERVER if "model" in own else (*_OF_THE_SERVER, *_OF_ITS_MODEL)
    values = {"max_tokens": _JUDGE_MAX_TOKENS} if "model" in own else {}
    values |= {name: shape[name] for name in inherited if name in shape}
    return values | {name: own[name] for name in (*_OF_THE_SERVER, *_OF_ITS_MODEL) if name in own}


def _without_reasoning(text: str) -> str:
    """Strip the reasoning that some servers leave in front of a reply's text.

    A reply that only quotes the tags is left as it is.
    """
    for tag in _REASONING_TAGS:
        text = _after_reasoning(f"<{tag}>", f"</{tag}>", text)
    return text


def _after_reasoning(opening: str, closing: str, text: str) -> str:
    head, closed, rest = text.partition(closing)
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    was_opened_by_template = (
        closed and opening not in head and not head.lstrip().startswith(('{"', "{\n", '["', "```"))
    )
    if not was_opened_by_template and not text.lstrip().startswith(opening):
        return text
    while rest.lstrip().startswith(opening):
        rest = rest.partition(closing)[2]
    if not rest.strip():
        raise IncompleteError(
            "the model's reply holds reasoning and no answer",
            fix="raise provider.max_tokens, or turn the model's reasoning off",
        )
    return rest.lstrip()


def is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode accepts a JSON Schema.

    Each object must require all its properties and allow no others.
    """
    if isinstance(schema, list | tuple):
        return all(map(is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            return False
    return all(map(is_strict, schema.values()))


def without_refused_enums(schema: Any) -> Any:
    """Replace each enum that OpenAI's strict mode would refuse with its plain type."""
    values_left, characters_left = _MOST_VALUES, _MOST_CHARACTERS

    def is_taken(values: list[Any]) -> bool:
        nonlocal values_left, characters_left
        text = "".join(value for value in values if isinstance(value, str))
        most = _MOST_CHARACTERS_OF_A_LONG_ENUM if len(values) > _LONG_ENUM else _MOST_CHARACTERS
        is_too_large = len(values) > values_left or len(text) > min(most, characters_left)
        if is_too_large or _NEEDS_AN_ESCAPE.search(text):
            return False
        values_left, characters_left = values_left - len(values), characters_left - len(text)
        return True

    def adapted(node: Any) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(map(adapted, node))
        if not isinstance(node, Mapping):
            return node
        values = [node["const"]] if isinstance(node.get("const"), str) else node.get("enum")
        if isinstance(values, list | tuple) and not is_taken(list(values)):
            kind = "string" if any(isinstance(value, str) for value in values) else "number"
            node = {"type": kind} | {k: v for k, v in node.items() if k not in ("enum", "const")}
        return {name: adapted(part) for name, part in node.items()}

    return adapted(schema)
