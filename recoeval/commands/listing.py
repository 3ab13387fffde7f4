"""List the options and experiments, and which retrievers and strategies fit each case.

With overrides, such as `recoeval list case=catalog case.path=tracks.csv`, it
reads that case and says what fits its data.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.groups import GROUPS, settings_class
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.trees import MISSING, Tree, leaves
from recoeval.config.validation import validate_case
from recoeval.measures.registry import measure_names
from recoeval.model.components import (
    FROM_PROVIDER,
    CaseDefaults,
    RetrieverSettings,
    StrategySettings,
)
from recoeval.model.errors import Exit, InputError
from recoeval.model.job import System
from recoeval.model.records.record import Json
from recoeval.pipeline.evaluation.design import system_misfits
from recoeval.pipeline.prepare import CaseStore
from recoeval.report.blocks import Block, Bullets, Heading, Paragraph, TableBlock

_PARTS = ("retriever", "strategy")

_FORMAT = 1

_GROUPS = ("case", "retriever", "strategy", "provider", "judge", "drift", "experiment")


@dataclass(frozen=True)
class _FittingOptions:
    """The retrievers and strategies that fit a case.

    `pairs` has each strategy's retrievers. `retrievers` fit the case's default strategy, and
    `strategies` its default retriever.
    """

    pairs: dict[str, list[str]]
    retrievers: list[str]
    strategies: list[str]


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("list", __doc__)
    parser.add_argument(
        "overrides", nargs="*", help="key=value arguments that choose a case and its data"
    )
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    library = Library(Path.cwd(), options.config_dir)
    composer = Composer(Defaults(library))
    listing: Json = {
        group: {name: _describe(composer, group, name) for name in library.options(group)}
        for group in GROUPS
    }
    parts = {group: _parts(composer, group) for group in _PARTS}
    if options.overrides:
        name, fit = _fit(options.overrides, library, parts)
        listing["case"] = {name: listing["case"][name] | fit}
    for name, entry in listing["case"].items():
        # A case of the user's own files or code is read only on request.
        if not options.overrides and entry["is_self_contained"]:
            entry |= _fit([f"case={name}"], library, parts)[1]
    listing |= {"format": _FORMAT, "measures": measure_names()}
    print_page(_page(listing), listing, chosen_format(options.format))
    return Exit.DONE


def _describe(composer: Composer, group: str, name: str) -> Json:
    try:
        file = composer.defaults.library.load(f"{group}/{name}")
        tree = {} if group == "experiment" else composer.option(group, name)
    except InputError as error:
        return {
            "about": f"cannot be read: {error.cause}",
            "requires": [],
            "is_self_contained": False,
        }
    requires = [".".join(path) for path, value in leaves(tree) if value == MISSING]
    entry: Json = {"about": file.about if file else "", "requires": requires}
    if group == "case":
        entry["is_self_contained"] = not (requires or tree.get("path") or tree.get("target"))
    if group in _PARTS:
        part = _part_of(group, tree)
        entry["needs"] = sorted(part.needed()) if part else []
    return entry


def _parts(composer: Composer, group: str) -> dict[str, Any]:
    parts = {}
    for name in composer.defaults.library.options(group):
        with suppress(InputError):
            parts[name] = _part_of(group, composer.option(group, name))
    return {name: part for name, part in parts.items() if part is not None}


def _fit(
    overrides: Sequence[str], library: Library, parts: dict[str, dict[str, Any]]
) -> tuple[str, dict[str, Any]]:
    job_config = expand(overrides, library).job_configs[0]
    case, seed = validate_case(job_config)
    offers = CaseStore().prepare(case, seed).case.offers
    fit = _fit_of(parts["retriever"], parts["strategy"], offers, case.default)
    return job_config.choices["case"], {
        "offers": sorted(offers),
        "fits": {"retriever": fit.retrievers, "strategy": fit.strategies},
        "retrievers_by_strategy": fit.pairs,
    }


def _part_of(group: str, tree: Tree) -> Any:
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


def _fit_of(
    retrievers: Mapping[str, RetrieverSettings],
    strategies: Mapping[str, StrategySettings],
    case_offers: frozenset[str],
    default: CaseDefaults,
) -> _FittingOptions:
    """Find the options that fit a case, by the planner's own test.

    Some provider offers each service, so a part's need of one rules nothing out.
    """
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
    return _FittingOptions(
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


def _page(listing: Json) -> list[Block]:
    blocks: list[Block] = []
    for group in _GROUPS:
        rows = [[name, _about(group, entry)] for name, entry in listing[group].items()]
        blocks += (
            [Heading(f"{group}="), TableBlock(["option", "what it is"], rows, 2)] if rows else []
        )
    blocks += [Heading("measures="), Paragraph(", ".join(listing["measures"]))]
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, entry in listing["case"].items():
        if pairs := entry.get("retrievers_by_strategy"):
            alike[_pairings(pairs)].append(name)
    blocks.append(Heading("What fits together"))
    for lines, cases in alike.items():
        blocks += [Paragraph(f"case: {', '.join(cases)}"), Bullets(list(lines))]
    hint = "What fits your own files depends on their data: recoeval list case=NAME case.path=FILE"
    return [*blocks, Paragraph(hint, "quiet")]


def _pairings(pairs: dict[str, list[str]]) -> tuple[str, ...]:
    strategies: dict[str, list[str]] = defaultdict(list)
    for strategy, retrievers in pairs.items():
        strategies[", ".join(retrievers)].append(strategy)
    return tuple(
        f"strategy: {', '.join(names)}; with retriever: {retrievers}"
        for retrievers, names in strategies.items()
    )


def _about(group: str, entry: Json) -> str:
    parts = [entry["about"]]
    if entry["requires"]:
        parts.append(f"Set {', '.join(f'{group}.{key}' for key in entry['requires'])}.")
    if entry.get("needs"):
        parts.append(f"Needs {', '.join(entry['needs'])}.")
    return " ".join(filter(None, parts))
