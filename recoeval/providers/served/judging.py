"""A judge's own model beside the job's provider, inside the same budget and cassette.

`own` holds the keys that were set under `judge`. The rest come from the provider.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from recoeval.core.arrays import Vectors
from recoeval.core.errors import IncompleteError
from recoeval.core.provider import Provider, Usage
from recoeval.formats.text.server_settings import Prices

T = TypeVar("T")
R = TypeVar("R")
KEY_OF_ANOTHER_HOST = "JUDGE_API_KEY"
_MAX_TOKENS = 2048
_OF_ITS_MODEL = ("model", "temperature", "max_tokens", "options")
_OF_THE_SERVER = ("embedding_model", "max_tokens_field")


def judge_shape(shape: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A judge that names its model takes no sampling setting from the model that answers."""
    inherited = _OF_THE_SERVER if "model" in own else (*_OF_THE_SERVER, *_OF_ITS_MODEL)
    values = {"max_tokens": _MAX_TOKENS} if "model" in own else {}
    values |= {name: shape[name] for name in inherited if name in shape}
    return values | {name: own[name] for name in (*_OF_THE_SERVER, *_OF_ITS_MODEL) if name in own}


def judge_connection(
    base_url: str | None, prices: Prices, own: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that differ from the provider's. Its key never goes to another host unasked."""
    changed = {name: own[name] for name in ("base_url", "api_key_env") if name in own}
    hosts = {urlsplit(url).hostname for url in (base_url, own.get("base_url")) if url}
    if len(hosts) > 1:
        changed.setdefault("api_key_env", KEY_OF_ANOTHER_HOST)
    given = {name: price for name, price in own.get("prices", ()) if price is not None}
    return changed | {"prices": prices.model_copy(update=given)}


def summed(usages: Sequence[Usage]) -> Usage:
    costs = [usage.usd for usage in usages]
    return Usage(
        sum(usage.calls for usage in usages),
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        None if None in costs else sum(filter(None, costs), 0.0),
    )


class JudgeProvider(Provider):
    """Follows the job's provider from repeat to repeat, and names the judge's keys in errors."""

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
