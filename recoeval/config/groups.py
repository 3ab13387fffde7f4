"""The config groups, and the settings class behind each option's `type`."""

import importlib
from functools import cache

from recoeval.model.job import DriftSettings
from recoeval.model.settings import Settings

# The module of each option's `type`, which is imported only when a job chooses that type. Its class
# is named after the type and the group: `ItemKnnRetrieverSettings` for `retriever=item_knn`.
_TYPES_BY_MODULE: dict[str, dict[str, tuple[str, ...]]] = {
    "case": {
        "cases.impressions.options": ("impressions",),
        "cases.logs.options": ("interactions", "shop"),
        "cases.own": ("python",),
        "cases.playlist.options": ("catalog", "playlist_fixture", "synthetic"),
        "cases.protocol": ("protocol",),
        "cases.qrels": ("qrels",),
        "cases.speech": ("speech",),
        "cases.text.options": ("beir", "golden_qa", "qa", "traces"),
    },
    "retriever": {
        "adapters.options": ("python",),
        "adapters.service_options": ("command", "http"),
        "systems.basic": ("full", "logged", "none"),
        "systems.collaborative.ease": ("ease", "sparse_ease"),
        "systems.collaborative.options": ("als", "item_knn", "next_item", "popular"),
        "systems.playlist.options": ("bounded",),
        "systems.saved": ("file",),
        "systems.text.options": ("bm25", "hybrid", "naive", "pathrag"),
        "systems.vectors": ("vectors",),
    },
    "strategy": {
        "adapters.options": ("python",),
        "adapters.service_options": ("command", "http"),
        "systems.basic": ("as_is",),
        "systems.mmr": ("mmr",),
        "systems.playlist.options": ("current", "exhaustive_oracle", "sonic_novelty_baseline"),
        "systems.protocol": ("bridge_fit", "llm_pick"),
        "systems.saved": ("file", "recorded"),
        "systems.text.agent": ("agentic",),
        "systems.text.options": ("rerank",),
        "systems.transcribe": ("transcribe",),
    },
    "provider": {
        "providers.local": ("local",),
        "providers.offline": ("offline",),
        "providers.options": ("dry", "live", "replay"),
    },
    "judge": {
        "measures.judges.options": ("llm", "nli", "none", "ragas"),
        "measures.judges.proxy": ("proxy",),
    },
}
COMPONENT_GROUPS = tuple(_TYPES_BY_MODULE)
CASE_PICKS = ("retriever", "strategy", "provider", "judge")
OPTION_GROUPS = (*COMPONENT_GROUPS, "drift")
GROUPS = (*OPTION_GROUPS, "experiment")


def settings_class(group: str, kind: object) -> type[Settings] | None:
    """Return the settings class of a group's `type`, or None if there is no such type.

    Only our own modules are candidates, so a config cannot make this import anything else.
    """
    if group == "drift":
        return DriftSettings
    return _load(group, kind) if isinstance(kind, str) and kind in types_of(group) else None


def keys_of(group: str, kind: object) -> frozenset[str]:
    settings = settings_class(group, kind)
    return frozenset(settings.model_fields) if settings else frozenset()


@cache
def types_of(group: str) -> dict[str, str]:
    """Return the types of a group, each with its module."""
    return {kind: module for module, kinds in _TYPES_BY_MODULE[group].items() for kind in kinds}


@cache
def _load(group: str, kind: str) -> type[Settings]:
    module = importlib.import_module(f"recoeval.{types_of(group)[kind]}")
    found: type[Settings] = getattr(module, f"{kind}_{group}_settings".title().replace("_", ""))
    return found
