"""The settings of served models. `live`, `dry` and `replay` share them, so one config fits all."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from recoeval.model.components import ProviderSettings
from recoeval.model.provider import EMBEDDING_BATCH, BaseUrl, ChatOptions, KeyVariable, Prices
from recoeval.model.secrets import remember
from recoeval.model.settings import LocalPath, Text
from recoeval.providers.served.recorded import judge_shape
from recoeval.providers.served.relayed import variable

Concurrency = Annotated[int, Field(ge=1, le=256)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
_KEY_OF_ANOTHER_HOST = "JUDGE_API_KEY"
_SHAPING = (
    "model",
    "embedding_model",
    "transcription_model",
    "language",
    "temperature",
    "max_tokens",
    "max_tokens_field",
    "options",
    "query_prefix",
    "passage_prefix",
)

# A token is at least a byte. OpenAI takes 300,000 tokens in one request for embeddings.
_MOST_BYTES = 290_000


class ServedSettings(ProviderSettings):
    baseline_name = "live"

    model: Text | None = None
    embedding_model: Text | None = None
    transcription_model: Text | None = None
    language: Text | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] | None = None
    options: ChatOptions | None = None
    query_prefix: Text | None = None
    passage_prefix: Text | None = None

    cassette: LocalPath | None = None
    base_url: BaseUrl | None = None
    max_calls: NonNegativeInt | None = None
    max_usd: NonNegativeFloat | None = None
    prices: Prices | None = None
    model_prices: dict[Text, Prices] | None = None
    api_key_env: KeyVariable | None = None
    reuse: bool | None = None
    concurrency: Concurrency | None = None
    retries: NonNegativeInt | None = None
    timeout: Seconds | None = None
    embedding_batch: PositiveInt = EMBEDDING_BATCH

    def api_key(self) -> str:
        """Return the key, or "" if its variable is unset, since a local server may need none."""
        key = variable(self.api_key_env or "OPENAI_API_KEY")
        remember(key)
        return key

    def offers(self) -> frozenset[str]:
        return frozenset({"chat", "answering", "embeddings", "transcription"})

    def shape(self) -> dict[str, Any]:
        """The settings that reach a request, and so can change a reply."""
        values = {name: getattr(self, name) for name in _SHAPING}
        values |= {name: values[name] or None for name in ("query_prefix", "passage_prefix")}
        return {name: value for name, value in values.items() if value not in (None, {})}

    def identity(self) -> dict[str, Any]:
        return self.shape()

    def judge_identity(self, own: Mapping[str, Any]) -> dict[str, Any]:
        shape = judge_shape(self.shape(), own)
        return {name: value for name, value in shape.items() if name != "max_tokens_field"}


class LiveSettings(ServedSettings):
    """The served settings, in which every key that sending a request needs has a value."""

    cassette: LocalPath
    prices: Prices
    api_key_env: KeyVariable
    reuse: bool
    concurrency: Concurrency
    retries: NonNegativeInt
    timeout: Seconds

    def for_judge(self, own: Mapping[str, Any]) -> Self:
        shape = dict.fromkeys(_SHAPING) | judge_shape(self.shape(), own)
        return self.model_copy(update=shape | judge_connection(self.base_url, self.prices, own))


def batches(texts: Sequence[str], most_texts: int) -> Iterator[slice]:
    """Split texts into the batches of embedding requests. A dry run counts the same batches."""
    start = size = 0
    for at, text in enumerate(texts):
        length = len(text.encode())
        if at > start and (at - start == most_texts or size + length > _MOST_BYTES):
            yield slice(start, at)
            start, size = at, 0
        size += length
    if texts:
        yield slice(start, len(texts))


def judge_connection(
    base_url: str | None, prices: Prices, own: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the judge's address, key variable and prices where they differ from the provider's.

    The provider's key goes to another host only if the user names it.
    """
    changed = {name: own[name] for name in ("base_url", "api_key_env") if name in own}
    hosts = {urlsplit(url).hostname for url in (base_url, own.get("base_url")) if url}
    if len(hosts) > 1:
        changed.setdefault("api_key_env", _KEY_OF_ANOTHER_HOST)
    given = {name: price for name, price in own.get("prices", ()) if price is not None}
    return changed | {"prices": prices.model_copy(update=given)}
