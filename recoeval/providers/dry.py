"""The provider of a rehearsal: everything fits it, and the pipeline then runs no system."""

from collections.abc import Sequence
from pathlib import Path

from recoeval.core.capabilities import FROM_PROVIDER
from recoeval.core.provider import Provider, Role
from recoeval.providers.served.batches import batches
from recoeval.providers.served.settings import ServedSettings


class Dry(Provider):
    mode = "dry"

    def __init__(self, settings: ServedSettings) -> None:
        self._settings = settings

    def planned_embedding_calls(self, role: Role, texts: Sequence[str]) -> int:
        prefix = self._settings.shape().get(f"{role}_prefix", "")
        distinct = [prefix + text for text in dict.fromkeys(texts)]
        return len(list(batches(distinct, self._settings.embedding_batch)))


class Settings(ServedSettings):
    baseline_name = "dry"

    def offers(self) -> frozenset[str]:
        return frozenset(FROM_PROVIDER)

    def open(self, shared: Path) -> Provider:
        return Dry(self)
