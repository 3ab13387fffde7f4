"""What systems and judges may ask of a provider, and the settings for a server and its prices."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, NonNegativeFloat

from recoeval.model.arrays import Floats, Vectors
from recoeval.model.errors import IncompleteError
from recoeval.model.secrets import remember
from recoeval.model.settings import FreeForm, Settings, Text

T = TypeVar("T")
R = TypeVar("R")
EMBEDDING_BATCH = 64  # Texts in one request to a server, unless provider.embedding_batch says.
Role = Literal["query", "passage"]
MODELS = "models"  # The part of a system's fingerprint for the models that its own client called.
REPLACED_MODEL = (
    "The cassette is from recoeval 0.2.0, which sent the provider's model and temperature in place "
    "of your client's. Record it again to test your client's."
)

# These would undo the token limit that the budget relies on, or change the form of the reply.
_RESERVED_FIELDS = {
    "model",
    "messages",
    "n",
    "best_of",
    "stream",
    "max_tokens",
    "max_completion_tokens",
}


@dataclass(frozen=True)
class Usage:
    """What a provider has spent. `calls` counts the requests sent, retries included."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None


@dataclass(frozen=True)
class ProxyFault:
    """A call of the user's own client that failed. `moment` is by `time.monotonic`."""

    moment: float
    message: str


class Provider:
    """Serves model calls. A call that fails raises `IncompleteError`; none falls back to another.

    `job` tells the jobs of a sweep apart, and `repeat` is the index of the current repeat of one.
    `cache_key` is equal for providers whose results may be shared between jobs, and None where they
    may not. `proxy_faults` has those that no query has been blamed for, in the order of time.
    `called_models` are those that the user's own client asked for, and `occurrences` counts each of
    its requests.
    """

    mode = "none"
    job = ""
    repeat = 0
    cache_key: str | None = None
    proxy_faults: list[ProxyFault] | None = None
    called_models: frozenset[str] = frozenset()
    occurrences: Counter[str] = Counter()  # noqa: RUF012
    used_the_proxy = False

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each text."""
        raise self._lacks("embeddings")

    def embed_as(self, role: Role, texts: Sequence[str]) -> Vectors:
        """Embed for retrieval: with the role's prefix, and so that a dot product is the score."""
        return self.embed(texts)

    def window_share(self, passage: str) -> float:
        """A passage's tokens over those that the embedding model reads; 0 where that is unknown."""
        return 0.0

    def planned_embedding_calls(self, role: Role, texts: Sequence[str]) -> int:
        """Count, for a dry run, the requests that `embed_as` would send to a server."""
        return -(-len(texts) // EMBEDDING_BATCH)

    def rerank(self, query: str, passages: Sequence[str]) -> Floats:
        """One score for each passage; higher is better."""
        raise self._lacks("reranking")

    def chat(
        self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any] | None = None
    ) -> str:
        """The reply's text. With a JSON Schema, the model is asked for JSON that follows it."""
        raise self._lacks("chat")

    def transcribe(self, audio: Path) -> str:
        raise self._lacks("transcription")

    def relay(
        self, service: str, request: Mapping[str, Any], headers: Mapping[str, str]
    ) -> dict[str, Any]:
        """Pass on a proxied request for `chat`, `responses` or `messages`, and return its reply."""
        raise self._lacks(service)

    def relay_embeddings(
        self, inputs: Sequence[Any], fields: Mapping[str, Any], headers: Mapping[str, str]
    ) -> list[Vectors]:
        """Embed a proxied request's texts or tokens. `fields` is the rest of the request."""
        if fields.get("dimensions") or not all(isinstance(text, str) for text in inputs):
            raise self._lacks("embeddings of tokens, or of a chosen size")
        return list(self.embed(inputs))

    def entail(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """For each premise and claim, the probability that the first entails the second."""
        raise self._lacks("entailment")

    def for_judge(self, own: Mapping[str, Any]) -> "Provider":
        """Return a provider with a judge's own settings. This one counts calls and closes both."""
        return self

    def map(self, work: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
        """Apply `work` to each input, as many at once as this provider allows, and keep order."""
        return [work(value) for value in inputs]

    def usage(self) -> Usage:
        return Usage()

    def observations(self) -> list[str]:
        """What a reader of the report must know, such as that a stand-in served the calls."""
        return []

    def close(self) -> None:
        """Release connections and files."""

    def _lacks(self, service: str) -> IncompleteError:
        return IncompleteError(
            f"provider={self.mode} does not serve {service}", fix="choose a provider that does"
        )


class Prices(Settings):
    """US dollars for a million tokens, or for a minute of audio."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    embedding: NonNegativeFloat | None = None
    audio_minute: NonNegativeFloat | None = None


def _check_variable_name(name: str) -> str:
    looks_like_a_key = len(name) > 30 and name not in (name.upper(), name.lower())
    if looks_like_a_key or not re.fullmatch(r"[A-Za-z_]\w*", name):
        remember(name)
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def _check_base_url(url: str) -> str:
    parts = urlsplit(url)
    names = " ".join(name for name, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or re.search("key|token|secret|password", names, re.IGNORECASE):
        remember(url)
        raise ValueError("a key belongs in the variable that api_key_env names")
    is_plain = url.isprintable() and " " not in url
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or not is_plain
    ):
        raise ValueError("an address such as http://127.0.0.1:8080/v1 is needed")
    return url


def _check_options(options: dict[str, Any]) -> dict[str, Any]:
    if taken := sorted(_RESERVED_FIELDS & set(options)):
        raise ValueError(f"{taken[0]} cannot be set among the options")
    return options


KeyVariable = Annotated[Text, AfterValidator(_check_variable_name)]
BaseUrl = Annotated[Text, AfterValidator(_check_base_url)]
ChatOptions = Annotated[FreeForm, AfterValidator(_check_options)]
