"""Any OpenAI-compatible server, under a budget."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from recoeval.core.errors import InputError, raise_all
from recoeval.core.provider import Provider
from recoeval.providers.served import cassette
from recoeval.providers.served.settings import LiveSettings

_REQUIRED = {
    "max_calls": "set it to the most requests that you approve; provider=dry counts them",
    "base_url": "set it to the root of the server's API, such as http://127.0.0.1:8080/v1",
    "model": "set it to the name that the server knows the model by",
}


class Settings(LiveSettings):
    def preflight(self) -> None:
        self._check(_REQUIRED)

    def preflight_proxy(self) -> None:
        self._check(["max_calls"])

    def _check(self, required: Iterable[str]) -> None:
        key = self.api_key()
        if not (key.isascii() and key.isprintable()):
            cause = (
                f"the key in ${self.api_key_env} holds a character that is not valid in an API key"
            )
            raise InputError(cause, fix="copy the key again")
        given = {name: getattr(self, name) for name in _REQUIRED}
        given["model"] = self.model or self.embedding_model or self.transcription_model
        errors = [
            InputError(f"provider=live does not start without provider.{name}", fix=_REQUIRED[name])
            for name in required
            if given[name] is None
        ]
        has_price = self.model_prices or any(price is not None for _, price in self.prices)
        if self.max_usd is not None and not (has_price and self.max_tokens):
            fix = "set provider.prices.input and provider.prices.output, for a million tokens each"
            errors.append(InputError("provider.max_usd needs prices and max_tokens", fix=fix))
        raise_all(errors)
        if self.cassette.exists() and not cassette.read_cassette(self.cassette).replies:
            # Every line was skipped as half-written, which a file of another kind can look like.
            start = self.cassette.read_bytes().strip(b" \t\r\n\0\xef\xbb\xbf")[:10]
            if not b'{"format":'.startswith(start):
                fix = "choose another provider.cassette"
                raise InputError("this file is not a cassette", str(self.cassette), fix)
        cassette.append(self.cassette, [])

    def preflight_judge(self, own: Mapping[str, Any]) -> None:
        judge = self.for_judge(own)
        if judge.model is None:
            raise InputError("the judge has no chat model", fix="set judge.model or provider.model")
        # The provider's prices are those of its model, and a cap must not rest on a guess.
        is_another = self.model is not None and judge.model != self.model
        prices = own.get("prices") if is_another else judge.prices
        if self.max_usd is not None and (not prices or None in (prices.input, prices.output)):
            raise InputError(
                f"provider.max_usd needs the prices of the judge's model, {judge.model}",
                fix="set judge.prices.input and judge.prices.output, for a million tokens each",
            )
        judge.preflight()

    def open(self, shared: Path) -> Provider:
        from recoeval.providers.served.calling import Live

        return Live(self, shared)
