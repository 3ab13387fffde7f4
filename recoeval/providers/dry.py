"""The provider of a rehearsal: everything fits it, and the pipeline then runs no system."""

from pathlib import Path

from recoeval.core.capabilities import FROM_PROVIDER
from recoeval.core.components import ProviderSettings
from recoeval.core.provider import Provider


class Dry(Provider):
    mode = "dry"


class Settings(ProviderSettings):
    def offers(self) -> frozenset[str]:
        return frozenset(FROM_PROVIDER)

    def open(self, shared: Path) -> Provider:
        return Dry()
