"""The config groups, and the settings class behind each option's `type`."""

import importlib
import pkgutil
from functools import cache

from recoeval.core.job import DriftSettings
from recoeval.core.settings import Settings

_PACKAGES = {
    "case": "recoeval.cases",
    "retriever": "recoeval.systems.retrievers",
    "strategy": "recoeval.systems.strategies",
    "provider": "recoeval.providers",
    "judge": "recoeval.measures.judges",
}
COMPONENT_GROUPS = tuple(_PACKAGES)
CASE_PICKS = ("retriever", "strategy", "provider", "judge")
OPTION_GROUPS = (*COMPONENT_GROUPS, "drift")
GROUPS = (*OPTION_GROUPS, "experiment")


def settings_class(group: str, kind: object) -> type[Settings] | None:
    """Only our own modules are candidates, so a config cannot make this import anything else."""
    if group == "drift":
        return DriftSettings
    return _load(group, kind) if isinstance(kind, str) and kind in _modules(group) else None


def keys_of(group: str, kind: object) -> frozenset[str]:
    settings = settings_class(group, kind)
    return frozenset(settings.model_fields) if settings else frozenset()


@cache
def _modules(group: str) -> frozenset[str]:
    package = importlib.import_module(_PACKAGES[group])
    return frozenset(module.name for module in pkgutil.iter_modules(package.__path__))


@cache
def _load(group: str, kind: str) -> type[Settings] | None:
    module = importlib.import_module(f"{_PACKAGES[group]}.{kind}")
    found = getattr(module, "Settings", None)
    return found if found is not None and found.__module__ == module.__name__ else None
