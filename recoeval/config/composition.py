"""One job's overrides to its recipe: the merged config, not yet resolved or validated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from recoeval.config.defaults import Defaults, Layer, Selection
from recoeval.config.groups import CASE_PICKS, COMPONENT_GROUPS, settings_class
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, assign, merge, select, without
from recoeval.core.components import CaseDefaults
from recoeval.core.errors import InputError, suggest
from recoeval.formats.text.yaml_files import KeyPath

INVOCATION_KEYS = ("hydra", "jobs")


@dataclass(frozen=True)
class Recipe:
    """Plain data that may be sent to a worker: nothing from the environment is in it yet.

    `references` maps a name to the (option, tree) of its retriever and of its strategy.
    """

    tree: Tree
    choices: dict[str, Any]
    chosen: frozenset[str]
    references: dict[str, dict[str, tuple[str, Tree]]]
    overrides: tuple[Override, ...]
    layers: tuple[Layer, ...]
    problems: tuple[InputError, ...] = ()

    def origin(self, path: KeyPath) -> str:
        """Where the value at `path` was last set."""
        dotted = ".".join(path)
        for override in reversed(self.overrides):
            key = override.key
            inside = dotted.startswith(f"{key}.") and isinstance(override.value, dict | list)
            if inside or f"{key}.".startswith(f"{dotted}."):
                return override.origin
        for depth in range(len(path), 0, -1):
            for layer in reversed(self.layers):
                outside = len(layer.package)
                line = layer.file.lines.get(path[outside:depth])
                if line and path[:outside] == layer.package:
                    return f"{layer.file.source}, line {line}"
        return "the config"


def known_keys(group: str, tree: Tree) -> frozenset[str]:
    settings = settings_class(group, select(tree, (group, "type")))
    return frozenset(settings.model_fields) if settings else frozenset()


def merged(layers: Sequence[Layer]) -> Tree:
    return reduce(merge, (layer.tree for layer in layers), {})


class Composer:
    def __init__(self, defaults: Defaults) -> None:
        self.defaults = defaults

    def compose(self, overrides: Sequence[Override]) -> Recipe:
        choices = [override for override in overrides if self.defaults.is_choice(override)]
        selection = self._with_case_picks(choices)
        layers = self._without_stale_values(selection, choices)
        tree = {key: value for key, value in merged(layers).items() if key not in INVOCATION_KEYS}
        for override in overrides:
            if override not in choices:
                path = _key_path(override.key)
                deletes = override.prefix == "~"
                tree = without(tree, path) if deletes else assign(tree, path, override.value)
        lists = {name for name in ("measures", "references") if tree.get(name) is not None}
        chosen = self.defaults.select(choices).explicit | lists
        references, problems = self._references(tree)
        return Recipe(
            tree, selection.choices, chosen, references, tuple(overrides), layers, problems
        )

    def option(self, group: str, name: str) -> Tree:
        """One option's settings, as its own files give them."""
        layers = self.defaults.select([Override(group, (name,))]).layers
        return merged(layers).get(group) or {}

    def _with_case_picks(self, choices: Sequence[Override]) -> Selection:
        first = self.defaults.select(choices)
        tree = merged(first.layers)
        picks = [
            Override(group, (_case_pick(tree, group),), origin="the case's `default`")
            for group in CASE_PICKS
            if first.choices[group] is None
        ]
        return self.defaults.select([*choices, *picks])

    def _without_stale_values(
        self, selection: Selection, choices: Sequence[Override]
    ) -> tuple[Layer, ...]:
        """An experiment's values for an option do not survive the choice of another option."""
        experiment = [choice for choice in choices if choice.key == "experiment"]
        if not experiment:
            return selection.layers
        own = self._with_case_picks(experiment)
        named = self.defaults.select(experiment).explicit
        swept = {choice.key for choice in choices if choice.sweeps and choice.from_experiment}
        own_tree, new_tree = merged(own.layers), merged(selection.layers)
        stale: list[KeyPath] = []
        for group in COMPONENT_GROUPS:
            if own.choices[group] == selection.choices[group]:
                continue
            if group in named and group not in swept:
                stale.append((group,))
            else:
                lost = known_keys(group, own_tree) - known_keys(group, new_tree)
                stale.extend((group, key) for key in lost)
        return tuple(
            replace(layer, file=replace(layer.file, body=reduce(without, stale, layer.file.body)))
            if layer.is_experiment
            else layer
            for layer in selection.layers
        )

    def _references(
        self, tree: Tree
    ) -> tuple[dict[str, dict[str, tuple[str, Tree]]], tuple[InputError, ...]]:
        names = tree.get("references")
        names = select(tree, ("case", "default", "references")) if names is None else names
        references, problems = {}, []
        for name in names if isinstance(names, list) else [names] if names else []:
            try:
                options = self._reference_options(str(name), tree)
                references[str(name)] = {
                    group: (option, self.option(group, option)) for group, option in options.items()
                }
            except InputError as error:
                problems.append(error)
        return references, tuple(problems)

    def _reference_options(self, name: str, tree: Tree) -> dict[str, str]:
        """A strategy over the case's retriever, a retriever under its strategy, or `both+parts`."""
        options = {group: _case_pick(tree, group) for group in ("retriever", "strategy")}
        if "+" in name:
            return dict(zip(options, name.split("+", 1), strict=True))
        library = self.defaults.library
        for group in options:
            if library.load(f"{group}/{name}") is not None:
                return options | {group: name}
        known = library.options("retriever") + library.options("strategy")
        raise InputError(
            f"there is no reference system {name!r}", "references", suggest(name, known)
        )


def _case_pick(tree: Tree, group: str) -> str:
    return str(select(tree, ("case", "default", group)) or CaseDefaults.model_fields[group].default)


def _key_path(key: str) -> KeyPath:
    # A measure's import path may hold dots of its own.
    return tuple(key.split(".", 2 if key.startswith("drift.tolerances.") else -1))
