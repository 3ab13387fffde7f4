"""Hydra's defaults list over our library, for the lists that `plain_defaults` leaves to it."""

from collections.abc import Sequence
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
from recoeval.config.layers import Layer, Selection, option_of
from recoeval.config.library import PRIMARY, ConfigFile, Library
from recoeval.config.overrides import Override
from recoeval.core.errors import InputError, suggest


def set_version_base() -> None:
    """An application that uses Hydra itself keeps its own compatibility level."""
    if not version.VersionBase.instance().getbase():
        version.setbase("1.3")


class HydraDefaults(ConfigRepository):
    def __init__(self, library: Library) -> None:
        set_version_base()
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

    def select(self, choices: Sequence[Override]) -> Selection:
        try:
            result = create_defaults_list(
                self,
                PRIMARY,
                [_for_hydra(choice) for choice in choices if option_of(choice) is not None],
                prepend_hydra=False,
                skip_missing=False,
            )
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            fix = suggest(name, self._library.options(group))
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
            if entry.config_path and (file := self._library.load(entry.config_path))
        )
        known = {group: result.overrides.known_choices.get(group) for group in GROUPS}
        return Selection(layers, known, frozenset(result.overrides.override_choices))


def _for_hydra(choice: Override) -> HydraOverride:
    group, _, package = choice.key.partition("@")
    # Our groups are all in the defaults list, so the habit of `+experiment=name` is harmless.
    adds = choice.prefix == "+" and choice.key not in GROUPS
    kind = OverrideType.ADD if adds else OverrideType.CHANGE
    return HydraOverride(kind, group, ValueType.ELEMENT, option_of(choice), package or None)
