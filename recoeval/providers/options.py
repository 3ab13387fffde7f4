"""The options `provider=live`, `replay` and `dry`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from recoeval.model.components import FROM_PROVIDER
from recoeval.model.errors import InputError, raise_all
from recoeval.model.provider import Provider, Role
from recoeval.model.secrets import HIDDEN
from recoeval.model.settings import LocalPath
from recoeval.providers.served import cassette
from recoeval.providers.served.cassette import Recording, read_cassette
from recoeval.providers.served.recorded import Recorded
from recoeval.providers.served.settings import LiveSettings, ServedSettings, batches

_REQUIRED = {
    "max_calls": "set it to the most requests that you approve; provider=dry counts them",
    "base_url": "set it to the root of the server's API, such as http://127.0.0.1:8080/v1",
    "model": "set it to the name that the server knows the model by",
}


class LiveProviderSettings(LiveSettings):
    """Calls any OpenAI-compatible server, under a budget."""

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


class ReplayProviderSettings(ServedSettings):
    """Answers from a cassette, and cannot send a request."""

    cassette: LocalPath

    def shape(self) -> dict[str, Any]:
        """Return the request settings, filling unset ones from the recording that matches."""
        given = super().shape()
        recording = self._recording()
        shapes = recording.shapes or recording.judge_shapes[-1:]
        fitting = [s for s in shapes if all(s.get(name) == value for name, value in given.items())]
        if not fitting:
            return (shapes[-1] if shapes else {}) | given
        # A recording that set nothing more is meant, since an unset value cannot be asked for.
        plainest = min(fitting, key=len)
        if all(plainest.items() <= shape.items() for shape in fitting):
            return plainest
        choices = [
            " ".join(
                f"provider.{name}={value}"
                for name, value in shape.items()
                if any(other.get(name) != value for other in fitting)
            )
            for shape in fitting
        ]
        raise InputError(
            "the cassette holds recordings of several models or settings",
            str(self.cassette),
            "choose one: " + "; or ".join(filter(None, choices)),
        )

    def preflight(self) -> None:
        read_cassette(self.cassette)
        if hidden := [name for name, value in self.shape().items() if HIDDEN in str(value)]:
            raise InputError(
                f"the cassette hides provider.{hidden[0]}, which came from the environment",
                str(self.cassette),
                f"give provider.{hidden[0]} the value that the live run had",
            )

    def open(self, shared: Path) -> Provider:
        self.api_key()  # A reply that repeated the key gets it back.
        return Recorded(self.shape(), self._recording(), self.cassette)

    def _recording(self) -> Recording:
        """Read the cassette if it exists, since a job that calls no model needs none."""
        return read_cassette(self.cassette) if self.cassette.exists() else Recording()


class DryProviderSettings(ServedSettings):
    """Plans calls without making them. It offers every service, and no system is run."""

    baseline_name = "dry"

    def offers(self) -> frozenset[str]:
        return frozenset(FROM_PROVIDER)

    def open(self, shared: Path) -> Provider:
        return Dry(self)


class Dry(Provider):
    mode = "dry"

    def __init__(self, settings: ServedSettings) -> None:
        self._settings = settings

    def planned_embedding_calls(self, role: Role, texts: Sequence[str]) -> int:
        prefix = self._settings.shape().get(f"{role}_prefix", "")
        distinct = [prefix + text for text in dict.fromkeys(texts)]
        return len(list(batches(distinct, self._settings.embedding_batch)))
