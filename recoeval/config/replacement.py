"""What is left of an experiment's values for a group, once another option is chosen for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from recoeval.config.groups import OPTION_GROUPS, keys_of, settings_class
from recoeval.config.layers import Layer, Selection, merged
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, select

# A hub model's name means nothing to a server, so few keys pass between kinds of provider.
_KEYS_OF_ANY_PROVIDER = frozenset({"repeats", "language", "proxy"})


@dataclass(frozen=True)
class Replacement:
    """`selection` is the job's, and `own` what its experiment selects when run alone.

    `unchosen` has the option of each group where nobody chooses one.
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
            return frozenset() if "type" in values else _lost(group, old_type, new_type)
        # A section with a `type` spells out an option, so it yields where the chosen one differs.
        differing = {key for key in new if new[key] != old.get(key) and new_name != pinned}
        return _lost(group, old_type, new_type) | differing | {"type"}

    def _provider_keys_kept(self, values: Tree, old_type: object, new: Tree) -> frozenset[str]:
        """A cap or a cassette must survive, unless the user's chosen option sets its own."""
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


def _lost(group: str, old_type: object, new_type: object) -> frozenset[str]:
    return keys_of(group, old_type) - keys_of(group, new_type)


def _is_served(settings: type | None) -> bool:
    """`live`, `replay` and `dry`, which are three ways to run one set of keys."""
    return "cassette" in getattr(settings, "model_fields", ())
