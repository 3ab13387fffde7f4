"""The provider of jobs that call no model."""

from pathlib import Path

from recoeval.core.components import ProviderSettings
from recoeval.core.provider import Provider


class Offline(Provider):
    mode = "offline"


class Settings(ProviderSettings):
    def offers(self) -> frozenset[str]:
        return frozenset()

    def open(self, shared: Path) -> Provider:
        return Offline()
