"""The keys of a live run. `dry` and `replay` take them too, so one config serves all three."""

import os
import re
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from recoeval.core.components import ProviderSettings
from recoeval.core.provider import EMBEDDING_BATCH
from recoeval.core.settings import FreeForm, LocalPath, Text, added_key
from recoeval.formats.text.secrets import remember_secret
from recoeval.providers.served.prices import Prices

Concurrency = Annotated[int, Field(ge=1, le=256)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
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
# These would undo the token limit that the budget relies on, or change the form of the reply.
_OUR_FIELDS = {"model", "messages", "n", "best_of", "stream", "max_tokens", "max_completion_tokens"}


class ServedSettings(ProviderSettings):
    baseline_name = "live"

    model: Text | None = None
    embedding_model: Text | None = None
    transcription_model: Text | None = None
    language: Text | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] | None = None
    options: FreeForm | None = None
    query_prefix: Text | None = added_key(None)
    passage_prefix: Text | None = added_key(None)

    cassette: LocalPath | None = None
    base_url: Text | None = None
    max_calls: NonNegativeInt | None = None
    max_usd: NonNegativeFloat | None = None
    prices: Prices | None = None
    api_key_env: Text | None = None
    reuse: bool | None = None
    concurrency: Concurrency | None = None
    retries: NonNegativeInt | None = None
    timeout: Seconds | None = None
    embedding_batch: PositiveInt = added_key(EMBEDDING_BATCH)

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is None:
            return None
        looks_like_a_key = len(name) > 30 and name not in (name.upper(), name.lower())
        if looks_like_a_key or not re.fullmatch(r"[A-Za-z_]\w*", name):
            remember_secret(name)
            raise ValueError("give the name of an environment variable, not the key itself")
        return name

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        names = " ".join(name for name, _ in parse_qsl(parts.query))
        if "@" in parts.netloc or re.search("key|token|secret|password", names, re.IGNORECASE):
            remember_secret(url)
            raise ValueError("a key belongs in the variable that provider.api_key_env names")
        is_plain = url.isprintable() and " " not in url
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or not is_plain
        ):
            raise ValueError("an address such as http://127.0.0.1:8080/v1 is needed")
        return url

    @field_validator("options")
    @classmethod
    def _leave_our_fields(cls, options: dict[str, Any] | None) -> dict[str, Any] | None:
        if taken := sorted(_OUR_FIELDS & set(options or ())):
            raise ValueError(f"{taken[0]} cannot be set among the options")
        return options

    def api_key(self) -> str:
        """Empty where the variable is not set, since a server on this machine may need none."""
        key = os.environ.get(self.api_key_env or "OPENAI_API_KEY", "").strip()
        remember_secret(key)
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


class LiveSettings(ServedSettings):
    """With a value for each key that sending a request depends on."""

    cassette: LocalPath
    prices: Prices
    api_key_env: Text
    reuse: bool
    concurrency: Concurrency
    retries: NonNegativeInt
    timeout: Seconds
