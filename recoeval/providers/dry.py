"""The provider of a rehearsal: everything fits it, and the pipeline then runs no system."""

from pathlib import Path

from recoeval.core.capabilities import FROM_PROVIDER
from recoeval.core.provider import Provider
from recoeval.providers.served.settings import ServedSettings


class Dry(Provider):
    mode = "dry"


class Settings(ServedSettings):
    baseline_name = "dry"

    def offers(self) -> frozenset[str]:
        return frozenset(FROM_PROVIDER)

    def open(self, shared: Path) -> Provider:
        return Dry()
