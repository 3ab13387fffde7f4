"""Hydra's defaults list over our library: which files make a job, and in which order.

Hydra decides the list. The files' bodies stay plain dicts, which keeps each value's file and line,
and avoids composing Hydra's own config for every job.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from recoeval.config.groups import GROUPS
from recoeval.config.library import PRIMARY, ConfigFile, Library
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, merge, nest, without
from recoeval.core.errors import InputError, raise_all, suggest
from recoeval.formats.text.yaml_files import KeyPath


@dataclass(frozen=True)
class Layer:
    """`group` is the folder that the file lies in, and `dropped` its values that do not apply."""

    file: ConfigFile
    package: KeyPath
    group: str
    dropped: tuple[KeyPath, ...] = ()

    @property
    def tree(self) -> Tree:
        tree: Tree = nest(self.package, self.file.body)
        return reduce(without, self.dropped, tree)


def merged(layers: Sequence[Layer]) -> Tree:
    return reduce(merge, (layer.tree for layer in layers), {})


@dataclass(frozen=True)
class Selection:
    """`choices` has the option of each group, and `explicit` the groups that someone chose."""

    layers: tuple[Layer, ...]
    choices: dict[str, str | None]
    explicit: frozenset[str]


class _Repository(ConfigRepository):
    def __init__(self, library: Library) -> None:
        self.sources = []
        self._library = library
        self._results: dict[str, ConfigResult | None] = {}

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self._results:
            file = self._library.load(config_path)
            self._results[config_path] = self._result(config_path, file) if file else None
        return self._results[config_path]

    def _result(self, config_path: str, file: ConfigFile) -> ConfigResult:
        entries = self._create_defaults_list(config_path, OmegaConf.create(file.defaults))
        header = {"package": file.package}
        return ConfigResult("recoeval", file.source, OmegaConf.create(), header, entries)

    def group_exists(self, config_path: str) -> bool:
        return self._library.has_group(config_path)

    def config_exists(self, config_path: str) -> bool:
        return self._library.load(config_path) is not None

    def get_group_options(self, group_name: str, results_filter: Any = None) -> list[str]:
        return self._library.options(group_name)


class Defaults:
    def __init__(self, library: Library) -> None:
        # An application that uses Hydra itself keeps its own compatibility level.
        if not version.VersionBase.instance().getbase():
            version.setbase("1.3")
        self.library = library
        self._repository = _Repository(library)
        self._selections: dict[tuple[tuple[str, str], ...], Selection] = {}

    def is_choice(self, override: Override) -> bool:
        """Whether it picks an option of a group, or else sets a value."""
        if isinstance(override.value, dict):
            return False
        if override.key in GROUPS:
            return True
        group, at, _ = override.key.partition("@")
        is_extra = bool(at or "/" in group or override.prefix == "+") and "." not in group
        return is_extra and self.library.has_group(group)

    def select(self, choices: Sequence[Override]) -> Selection:
        key = tuple((choice.prefix, str(choice)) for choice in choices)
        if key not in self._selections:
            raise_all([error for choice in choices for error in self._unknown_option(choice)])
            self._selections[key] = self._select(choices)
        return self._selections[key]

    def _unknown_option(self, choice: Override) -> list[InputError]:
        if choice.key not in GROUPS or _option(choice) is None:
            return []
        if self.library.load(f"{choice.key}/{_option(choice)}") is not None:
            return []
        options = self.library.options(choice.key)
        fix = suggest(str(choice.value), options, f"{choice.key}=")
        fix += f" There are: {', '.join(options)}" if fix.endswith("?") else ""
        return [InputError(f"there is no {choice}", choice.origin, fix)]

    def _select(self, choices: Sequence[Override]) -> Selection:
        try:
            result = create_defaults_list(
                self._repository,
                PRIMARY,
                [_for_hydra(choice) for choice in choices if _option(choice) is not None],
                prepend_hydra=False,
                skip_missing=False,
            )
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            fix = suggest(name, self.library.options(group))
            raise InputError(str(error).splitlines()[0], "a defaults list", fix) from None
        except RecursionError:
            raise InputError(
                "a config inherits from itself", "a defaults list", "give your file another name"
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
            fix = "write entries such as '- override /case: qrels' or '- other_file'"
            raise InputError(str(error), "a defaults list", fix) from None
        layers = tuple(
            Layer(
                file,
                tuple(entry.package.split(".")) if entry.package else (),
                entry.config_path.lstrip("/").partition("/")[0],
            )
            for entry in result.defaults
            if entry.config_path and (file := self.library.load(entry.config_path))
        )
        known = {group: result.overrides.known_choices.get(group) for group in GROUPS}
        return Selection(layers, known, frozenset(result.overrides.override_choices))


def _option(choice: Override) -> str | None:
    if choice.value is None or choice.prefix == "~":
        return None
    name = str(choice.value).removeprefix("./").removeprefix("experiments/")
    return name.removesuffix(".yaml").removesuffix(".yml")


def _for_hydra(choice: Override) -> HydraOverride:
    group, _, package = choice.key.partition("@")
    # Our groups are all in the defaults list, so the habit of `+experiment=name` is harmless.
    adds = choice.prefix == "+" and choice.key not in GROUPS
    kind = OverrideType.ADD if adds else OverrideType.CHANGE
    return HydraOverride(kind, group, ValueType.ELEMENT, _option(choice), package or None)
