"""Which retrievers and strategies fit a case, by the planner's own test."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from recoeval.config.groups import settings_class
from recoeval.config.trees import Tree
from recoeval.core.capabilities import FROM_PROVIDER
from recoeval.core.components import CaseDefaults, RetrieverSettings, StrategySettings
from recoeval.core.errors import InputError
from recoeval.core.job import System
from recoeval.evaluation.design import system_misfits


@dataclass(frozen=True)
class Fit:
    """`pairs` has each strategy's retrievers. The two lists go with the case's other default."""

    pairs: dict[str, list[str]]
    retrievers: list[str]
    strategies: list[str]


def part_of(group: str, tree: Tree) -> Any:
    """An option's settings, as far as they are known without the user's code or required keys."""
    settings: Any = settings_class(group, tree.get("type"))
    if settings is None:
        return None
    if "target" not in tree:
        with suppress(ValidationError, InputError):
            part = settings.model_validate(tree)
            part.needed()
            return part
    return _with_fixed_needs(settings).model_construct(**tree)


@cache
def _with_fixed_needs(settings: type) -> Any:
    members = {"__module__": __name__, "needed": lambda self: self.needs}
    return type(settings.__name__, (settings,), members)


def fit_of(
    retrievers: Mapping[str, RetrieverSettings],
    strategies: Mapping[str, StrategySettings],
    case_offers: frozenset[str],
    default: CaseDefaults,
) -> Fit:
    """Some provider offers each service, so a part's need of one rules nothing out."""
    offers = case_offers | frozenset(FROM_PROVIDER)
    pairs = {
        name: [
            retriever_name
            for retriever_name, retriever in retrievers.items()
            if not any(system_misfits(System(retriever_name, retriever, name, strategy), offers))
            if strategy.reads_candidates != "never" or retriever.type == "none"
        ]
        for name, strategy in strategies.items()
    }
    pairs = {name: fitting for name, fitting in pairs.items() if fitting}
    is_ready = default.retriever in pairs.get(default.strategy, ())
    return Fit(
        pairs,
        pairs.get(default.strategy, []),
        [
            name
            for name, fitting in pairs.items()
            # A case without a system of its own leaves the retriever to the user.
            if default.retriever in fitting
            or strategies[name].reads_candidates == "never"
            or not is_ready
        ],
    )
