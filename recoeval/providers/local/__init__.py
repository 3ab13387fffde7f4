"""The option `provider=local`: models that run on this machine, named by hub name or folder."""

import os
from pathlib import Path
from typing import Any

from recoeval.model.components import ProviderSettings
from recoeval.model.hashing import hash_path
from recoeval.model.provider import Provider, Role
from recoeval.model.settings import LocalPath, Text
from recoeval.providers.local.model_files import MINILM, ModelFiles, ModelName

_WHISPER = "openai/whisper-base"


class LocalProviderSettings(ProviderSettings):
    operational = ProviderSettings.operational | {"cache"}

    model: Text
    rerank_model: Text
    transcription_model: Text | None = None
    language: Text | None = None
    cache: LocalPath | None = None
    query_prefix: Text | None = None
    passage_prefix: Text | None = None

    def offers(self) -> frozenset[str]:
        return frozenset({"embeddings", "reranking", "transcription", "answering"})

    def models(self) -> dict[str, ModelName]:
        """Return the model for each service. `provider.model` may name a model of any kind."""
        main = ModelName(self.model, "provider.model")
        is_default, kind = main.repository == MINILM and not main.folder, main.service()
        speech = ModelName(_WHISPER, main.setting) if is_default else main
        if self.transcription_model is not None:
            speech = ModelName(self.transcription_model, "provider.transcription_model")
        reranker = ModelName(self.rerank_model, "provider.rerank_model")
        return {
            "embeddings": ModelName(MINILM, main.setting) if kind == "reranking" else main,
            "reranking": main if kind == "reranking" else reranker,
            "transcription": speech,
        }

    def prefixes(self) -> dict[Role, str]:
        """Return the prefixes that the user set, which replace the model's own."""
        given: dict[Role, str | None] = {"query": self.query_prefix, "passage": self.passage_prefix}
        return {role: prefix for role, prefix in given.items() if prefix is not None}

    def identity(self) -> dict[str, Any]:
        models = {
            service: hash_path(name.folder) if name.folder else name.repository
            for service, name in self.models().items()
        }
        prefixes = {f"{role}_prefix": prefix for role, prefix in self.prefixes().items()}
        return {"type": self.type, "language": self.language, **models, **prefixes}

    def preflight(self) -> None:
        """Check that `model` exists, so that a typo fails even a job that embeds nothing."""
        main = ModelName(self.model, "provider.model")
        if main.repository != MINILM:
            ModelFiles(main).need("config.json")

    def open(self, shared: Path) -> Provider:
        from recoeval.providers.local.serving import Local

        return Local(self.models(), self.prefixes(), self.language, self.cache or _default_cache())


def entailment_provider(model: str, setting: str) -> Provider:
    """Open a provider that serves only `entail`, for use beside the job's own provider."""
    from recoeval.providers.local.serving import Local

    return Local({"entailment": ModelName(model, setting)}, {}, None, _default_cache())


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "recoeval"
