"""A YAML-driven experiment runner and drift gate for recommenders, retrievers and RAG.

The names in `__all__` are the Python API. Everything else is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from recoeval.model.version import __version__

if TYPE_CHECKING:
    from recoeval.api import compare, evaluate, history, run
    from recoeval.model.errors import RecoevalError
    from recoeval.model.plugin import PluginContext, Query, Response

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "PluginContext": "recoeval.model.plugin",
    "Query": "recoeval.model.plugin",
    "RecoevalError": "recoeval.model.errors",
    "Response": "recoeval.model.plugin",
    "compare": "recoeval.api",
    "evaluate": "recoeval.api",
    "history": "recoeval.api",
    "run": "recoeval.api",
}
__all__ = [
    "PluginContext",
    "Query",
    "RecoevalError",
    "Response",
    "__version__",
    "compare",
    "evaluate",
    "history",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recoeval' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
