"""Composes one job's config from its overrides: merged, but not yet resolved or validated."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from recoeval.config.defaults import Defaults
from recoeval.config.groups import CASE_PICKS, OPTION_GROUPS, keys_of, settings_class
from recoeval.config.library import Layer, Selection, merged
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, assign, select, without
from recoeval.io.yaml_files import KeyPath
from recoeval.model.components import CaseDefaults
from recoeval.model.errors import InputError, suggest

logger = logging.getLogger(__name__)

_INVOCATION_KEYS = ("hydra", "jobs", "tune")
_BY_MEASURE = ("drift.tolerances.", "require.min.", "require.max.")
_CASE_LISTS = ("measures", "references")

# A hub model's name means nothing to a server, so few keys pass between kinds of provider.
_KEYS_OF_ANY_PROVIDER = frozenset({"repeats", "language", "proxy"})


@dataclass(frozen=True)
class JobConfig:
    """One job's merged config. It holds nothing from the environment, so a worker may be sent it.

    `references` maps a name to the (option, tree) of its retriever and of its strategy.
    `idle_deletions` are the `~key` overrides that found no value. The job configs of one command
    share `refusals`, so that a limit which takes a while to reach is reached once. `about` has the
    opening comment of each chosen option, by `group=option`.
    """

    tree: Tree
    choices: dict[str, Any]
    chosen: frozenset[str]
    references: dict[str, dict[str, tuple[str, Tree]]]
    overrides: tuple[Override, ...]
    layers: tuple[Layer, ...]
    problems: tuple[InputError, ...] = ()
    idle_deletions: tuple[Override, ...] = ()
    refusals: list[InputError] = field(default_factory=list, compare=False)
    about: dict[str, str] = field(default_factory=dict, compare=False)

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


class Composer:
    def __init__(self, defaults: Defaults) -> None:
        self.defaults = defaults
        self._refusals: list[InputError] = []

    def compose(self, overrides: Sequence[Override]) -> JobConfig:
        choices = [override for override in overrides if self.defaults.is_choice(override)]
        selection = self._with_case_picks(choices)
        layers = self._applicable_layers(selection, choices)
        tree = {key: value for key, value in merged(layers).items() if key not in _INVOCATION_KEYS}
        idle = []
        for override in overrides:
            if override in choices:
                continue
            path = key_path(override.key)
            if override.prefix != "~":
                tree = assign(tree, path, override.value)
                continue
            if path[0] in _CASE_LISTS and path[1:] and tree.get(path[0]) is None:
                path = ("case", "default", *path)
            tree, before = without(tree, path), tree
            idle += [override] * (tree == before)
        references, problems = self._references(tree)
        return JobConfig(
            tree,
            selection.choices,
            self._chosen(tree, layers, overrides, choices),
            references,
            tuple(overrides),
            layers,
            problems,
            tuple(idle),
            self._refusals,
            self._about(selection.choices, references),
        )

    def _about(
        self, choices: dict[str, Any], references: dict[str, dict[str, tuple[str, Tree]]]
    ) -> dict[str, str]:
        """Describe each option. One whose file has no comment is described by its `type`."""
        options = [(group, choices[group]) for group in ("case", *CASE_PICKS)]
        options += [
            (group, own[0]) for parts in references.values() for group, own in parts.items()
        ]
        about = {}
        for group, name in options:
            file = self.defaults.library.load(f"{group}/{name}")
            if file is not None and not file.about:
                file = self.defaults.library.load(f"{group}/{self.option(group, name).get('type')}")
            if file is not None and file.about:
                about[f"{group}={name}"] = file.about
        return about

    def _chosen(
        self,
        tree: Tree,
        layers: Sequence[Layer],
        overrides: Sequence[Override],
        choices: Sequence[Override],
    ) -> frozenset[str]:
        lists = {name for name in _CASE_LISTS if tree.get(name) is not None}
        selection = self.defaults.select(choices)
        if not any(layer.file.is_pasted for layer in layers):
            return selection.explicit | lists
        # A printed config spells out the case's defaults, which must still adapt to the data.
        defaults = {name for name in lists if tree[name] == select(tree, ("case", "default", name))}
        defaults |= {g for g in CASE_PICKS if selection.choices[g] == _case_pick(tree, g)}
        return (selection.explicit | lists) - (defaults - {o.key for o in overrides})

    def option(self, group: str, name: str) -> Tree:
        """One option's settings, as its own files give them."""
        layers = self.defaults.select([Override(group, (name,))]).layers
        return merged(layers).get(group) or {}

    def _with_case_picks(self, choices: Sequence[Override]) -> Selection:
        first = self.defaults.select(choices)
        for choice in choices:
            if choice.prefix == "~" and choice.key in OPTION_GROUPS and first.choices[choice.key]:
                fix = f"choose another option with {choice.key}=NAME; `recoeval list` shows them"
                raise InputError(f"{choice}: a job needs a {choice.key}", choice.origin, fix)
        tree = merged(first.layers)
        picks = [
            Override(group, (_case_pick(tree, group),), origin="the case's `default`")
            for group in CASE_PICKS
            if first.choices[group] is None
        ]
        return self.defaults.select([*choices, *picks])

    def _applicable_layers(
        self, selection: Selection, choices: Sequence[Override]
    ) -> tuple[Layer, ...]:
        if all(layer.package for layer in selection.layers[1:]):
            return selection.layers
        own = self._with_case_picks([choice for choice in choices if choice.key == "experiment"])
        own_tree = merged(own.layers)
        unchosen = self.defaults.select([]).choices | {
            g: _case_pick(own_tree, g) for g in CASE_PICKS
        }
        given = {c.key: c for c in choices if c.value is not None and c.prefix != "~"}
        chosen = replace(selection, explicit=self.defaults.select(choices).explicit)
        layers = _Replacement(chosen, own, unchosen, given, self.option).layers()
        self._warn_of_misnamed_options(selection, layers)
        return layers

    def _warn_of_misnamed_options(self, selection: Selection, layers: Sequence[Layer]) -> None:
        """Warn where an experiment changes an option's `type`, since the job keeps its name."""
        values = merged([layer for layer in layers if layer.group == "experiment"])
        for group in OPTION_GROUPS:
            kind, name = select(values, (group, "type")), str(selection.choices[group])
            own = kind and self.option(group, name).get("type")
            if kind != own and (group != "drift" or own == "gate"):
                logger.warning(
                    "The experiment sets %s.type to %s, but the job is still named after %s=%s. "
                    "To choose that option, write `- override /%s: %s` under `defaults`.",
                    *(group, kind, group, name, group, kind),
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
        """Return the retriever and the strategy that a reference's name stands for.

        It is `retriever+strategy`, or one of the two, with the case's default for the other.
        """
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


@dataclass(frozen=True)
class _Replacement:
    """Drops an experiment's values for a group once another option is chosen for that group.

    `selection` is the job's, and `own` what its experiment selects when run alone. `unchosen` has
    the option of each group where nobody chooses one.
    """

    selection: Selection
    own: Selection
    unchosen: Mapping[str, str | None]
    choices: Mapping[str, Override]
    option: Callable[[str, str], Tree]

    def layers(self) -> tuple[Layer, ...]:
        layers = list(self.selection.layers)
        for group in OPTION_GROUPS:
            overruled = self._overruled(group)
            stale = self._stale_keys(group, [layers[index] for index in overruled])
            for index in overruled:
                dropped = (*layers[index].dropped, *((group, key) for key in sorted(stale)))
                layers[index] = replace(layers[index], dropped=dropped)
        return tuple(layers)

    def _overruled(self, group: str) -> list[int]:
        """The layers outside the option that rank below whoever chose it."""
        layers = self.selection.layers
        rank = max((i for i, layer in enumerate(layers) if group in layer.file.choices), default=0)
        if group in self.choices or self.own.choices[group] != self.selection.choices[group]:
            rank = len(layers)
        return [
            index
            for index, layer in enumerate(layers[:rank])
            if layer.group == "experiment"
            or (layer.group != group and not layer.package and select(layer.tree, (group, "type")))
        ]

    def _stale_keys(self, group: str, overruled: Sequence[Layer]) -> frozenset[str]:
        values = merged(overruled).get(group)
        if not isinstance(values, dict):
            return frozenset()
        is_chosen = group in self.selection.explicit
        pinned = values.get("type") if is_chosen else None
        named = [layer.file.choices[group] for layer in overruled if group in layer.file.choices]
        old_name = str([self.unchosen[group], *named][-1] if pinned else self.own.choices[group])
        new_name = str(self.selection.choices[group])
        if not pinned and (old_name == new_name or group == "drift"):
            return frozenset()
        old, new = self.option(group, old_name), self.option(group, new_name)
        old_type, new_type = values.get("type") or old.get("type"), new.get("type")
        choice = self.choices.get(group)
        is_swept = choice is not None and choice.sweeps and choice.from_experiment
        is_replaced = bool(named) and old_name != new_name and not is_swept
        is_other_type = bool(pinned) and pinned != new_type
        if group == "provider" and (is_replaced or is_other_type):
            return frozenset(values) - self._provider_keys_kept(values, old_type, new)
        if group != "drift" and (is_replaced or (is_other_type and not is_swept)):
            return frozenset(values)
        if not pinned:
            return frozenset() if "type" in values else _lost_keys(group, old_type, new_type)
        # A section with a `type` spells out an option, so it yields where the chosen one differs.
        differing = {key for key in new if new[key] != old.get(key) and new_name != pinned}
        return _lost_keys(group, old_type, new_type) | differing | {"type"}

    def _provider_keys_kept(self, values: Tree, old_type: object, new: Tree) -> frozenset[str]:
        """Return the keys, such as a cap or a cassette, that survive a change of provider.

        A key that the user's chosen option sets itself does not.
        """
        classes = [settings_class("provider", kind) for kind in (old_type, new.get("type"))]
        if None in classes:
            return frozenset()
        kept = keys_of("provider", new["type"])
        if classes[0] is not classes[1] and not all(map(_is_served, classes)):
            kept &= _KEYS_OF_ANY_PROVIDER
        plain = self.option("provider", new["type"])
        own = {key for key in new if new[key] != plain.get(key)}
        # Replay's null means "as recorded", and must not lift a limit that live has by default.
        return frozenset(key for key in kept - own - {"type"} if values.get(key) is not None)


def known_keys(group: str, tree: Tree) -> frozenset[str]:
    return keys_of(group, select(tree, (group, "type")))


def key_path(key: str) -> KeyPath:
    # A measure's import path may hold dots of its own.
    return tuple(key.split(".", 2 if key.startswith(_BY_MEASURE) else -1))


def _case_pick(tree: Tree, group: str) -> str:
    return str(select(tree, ("case", "default", group)) or CaseDefaults.model_fields[group].default)


def _lost_keys(group: str, old_type: object, new_type: object) -> frozenset[str]:
    return keys_of(group, old_type) - keys_of(group, new_type)


def _is_served(settings: type | None) -> bool:
    """Whether it is `live`, `replay` or `dry`, which are three ways to run one set of keys."""
    return "cassette" in getattr(settings, "model_fields", ())
