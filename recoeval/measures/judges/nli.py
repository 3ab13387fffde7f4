"""Faithfulness from an entailment model on this machine. It needs no key and costs nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recoeval.core.components import Judge, JudgeSettings, ProviderSettings
from recoeval.core.hashing import hash_path
from recoeval.core.provider import Provider
from recoeval.core.settings import Text

_VERSION = 1


class Settings(JudgeSettings):
    aspects = frozenset({"faithfulness"})

    model: Text

    def local_model(self) -> str:
        return self.model

    def build(self, provider: Provider) -> Judge:
        from recoeval.measures.grading.entailment_judge import EntailmentJudge

        return EntailmentJudge(provider)

    def describe(self, provider: ProviderSettings) -> Mapping[str, Any]:
        folder = self._folder()
        model = hash_path(folder) if folder else self.model
        return {"type": self.type, "version": _VERSION, "model": model}

    def title(self, provider: ProviderSettings) -> str:
        return f"{self.type} {Path(self.model).name}"

    def _folder(self) -> Path | None:
        path = Path(self.model).expanduser() if self.model.startswith("~/") else Path(self.model)
        return path if path.is_dir() else None
