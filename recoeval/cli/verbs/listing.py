"""What exists, and which retrievers and strategies fit which case.

With overrides, such as `recoeval list case=catalog case.path=tracks.csv`, it
reads that case and says what fits its data.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from recoeval.cli.arguments import Parser
from recoeval.cli.output import chosen_format, print_page
from recoeval.config.composition import Composer
from recoeval.config.defaults import Defaults
from recoeval.config.groups import GROUPS, settings_class
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.config.trees import MISSING, Tree, leaves
from recoeval.config.validation import validate_case
from recoeval.core.capabilities import FROM_CASE, unmet
from recoeval.core.components import SystemPartSettings
from recoeval.core.errors import Exit, InputError
from recoeval.evaluation.case_store import CaseStore
from recoeval.evaluation.results import FORMAT, Json
from recoeval.measures.registry import measure_names
from recoeval.render.listing import listing_page


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("list", __doc__)
    parser.add_argument("overrides", nargs="*", help="a case to read")
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    library = Library(Path.cwd(), options.config_dir)
    composer = Composer(Defaults(library))
    listing: Json = {
        group: {name: _describe(composer, group, name) for name in library.options(group)}
        for group in GROUPS
    }
    if options.overrides:
        name, fit = _fit(options.overrides, library, listing)
        listing["case"] = {name: listing["case"][name] | fit}
    for name, entry in listing["case"].items():
        # A case of the user's own files or code is read only on request.
        if not options.overrides and entry["is_self_contained"]:
            entry |= _fit([f"case={name}"], library, listing)[1]
    listing |= {"format": FORMAT, "measures": measure_names()}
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
    return entry | _needs(group, tree) if group in ("retriever", "strategy") else entry


def _needs(group: str, tree: Tree) -> Json:
    settings: Any = settings_class(group, tree.get("type"))
    needs: frozenset[str] = getattr(settings, "needs", frozenset())
    # Listing imports none of the user's code, and an option may still lack its program.
    if settings is not None and "target" not in tree:
        with suppress(ValidationError, InputError):
            part: SystemPartSettings = settings.model_validate(tree)
            needs = part.needed()
    return {"needs": sorted(needs)}


def _fit(overrides: Sequence[str], library: Library, listing: Json) -> tuple[str, Json]:
    recipe = expand(overrides, library).recipes[0]
    offers = CaseStore().prepare(*validate_case(recipe)).case.offers
    fits = {
        group: [
            name
            for name, entry in listing[group].items()
            if "needs" in entry and not unmet(FROM_CASE.keys() & entry["needs"], offers)
        ]
        for group in ("retriever", "strategy")
    }
    return recipe.choices["case"], {"offers": sorted(offers), "fits": fits}
