"""List the options and experiments, and which retrievers and strategies fit each case.

With overrides, such as `recoeval list case=catalog case.path=tracks.csv`, it
reads that case and says what fits its data.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from recoeval.cli.arguments import Parser
from recoeval.cli.fit import fit_of, part_of
from recoeval.cli.output import chosen_format, print_page
from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.groups import GROUPS
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.trees import MISSING, leaves
from recoeval.config.validation import validate_case
from recoeval.core.errors import Exit, InputError
from recoeval.core.stored import Json
from recoeval.measures.registry import measure_names
from recoeval.render.listing import listing_page
from recoeval.runner.case_store import CaseStore

_PARTS = ("retriever", "strategy")

_FORMAT = 1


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
    print_page(listing_page(listing), listing, chosen_format(options.format))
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
        part = part_of(group, tree)
        entry["needs"] = sorted(part.needed()) if part else []
    return entry


def _parts(composer: Composer, group: str) -> dict[str, Any]:
    parts = {}
    for name in composer.defaults.library.options(group):
        with suppress(InputError):
            parts[name] = part_of(group, composer.option(group, name))
    return {name: part for name, part in parts.items() if part is not None}


def _fit(
    overrides: Sequence[str], library: Library, parts: dict[str, dict[str, Any]]
) -> tuple[str, dict[str, Any]]:
    recipe = expand(overrides, library).recipes[0]
    case, seed = validate_case(recipe)
    offers = CaseStore().prepare(case, seed).case.offers
    fit = fit_of(parts["retriever"], parts["strategy"], offers, case.default)
    return recipe.choices["case"], {
        "offers": sorted(offers),
        "fits": {"retriever": fit.retrievers, "strategy": fit.strategies},
        "retrievers_by_strategy": fit.pairs,
    }
