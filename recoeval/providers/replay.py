"""Answers from a cassette. Nothing here can send a request."""

from pathlib import Path
from typing import Any

from recoeval.core.errors import InputError
from recoeval.core.provider import Provider
from recoeval.core.secrets import HIDDEN
from recoeval.core.settings import LocalPath
from recoeval.providers.served.cassette import Recording, read_cassette
from recoeval.providers.served.recorded import Recorded
from recoeval.providers.served.settings import ServedSettings


class Settings(ServedSettings):
    cassette: LocalPath

    def shape(self) -> dict[str, Any]:
        """What is not given is taken from the recording that agrees with what is."""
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
        """A job that calls no model needs no cassette."""
        return read_cassette(self.cassette) if self.cassette.exists() else Recording()
