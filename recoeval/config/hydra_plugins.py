"""The two uses of Hydra's internals: its defaults list, and its launcher plugins."""

import importlib.util
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import OverrideType, ValueType
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from recoeval.config.groups import GROUPS
from recoeval.config.interpolation import bounded, counted
from recoeval.config.library import PRIMARY, ConfigFile, Layer, Library, Selection, option_of
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree
from recoeval.model.errors import InputError, missing_extra, suggest
from recoeval.model.settings import as_plain

LAUNCHER_EXTRAS = {
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
    "ray": "ray",
}
_QUIET = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
_RAY_SHARDS = 64


class HydraDefaults(ConfigRepository):
    """Hydra's defaults list over our library, for the lists that `plain_selection` leaves to it."""

    def __init__(self, library: Library) -> None:
        _set_version_base()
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


class Launcher:
    """A launcher plugin of Hydra, used only to run shards of jobs that are already resolved."""

    def __init__(self, name: str, settings: Tree, config_dirs: Sequence[Path]) -> None:
        extra = LAUNCHER_EXTRAS.get(name)
        if extra and importlib.util.find_spec(extra) is None:
            raise missing_extra(f"hydra/launcher={name}", extra)
        _set_version_base()
        setup_globals()
        JobRuntime.instance().set("name", "recoeval")
        search_path = create_config_search_path(None)
        for folder in filter(Path.is_dir, config_dirs):
            search_path.prepend("recoeval", f"file://{folder.absolute()}", None)
        self._loader = ConfigLoaderImpl(search_path)
        overrides = [f"hydra/launcher={name}", "hydra.job.chdir=false", *_QUIET]
        try:
            self._config = self._loader.load_configuration(None, overrides, RunMode.MULTIRUN)
            # Opens free-form maps such as `ray.init`. A launcher's own keys stay checked.
            OmegaConf.set_struct(self._config, False)
            self._config.hydra.launcher.merge_with(as_plain(settings))
            init = OmegaConf.select(self._config, "hydra.launcher.ray.init")
            if init is not None and (init.get("address") or os.environ.get("RAY_ADDRESS")):
                # The plugin would set a size, which Ray refuses for a cluster that exists.
                init.setdefault("object_store_memory", None)
        except (HydraException, OmegaConfBaseException) as error:
            names = ", ".join(LAUNCHER_EXTRAS)
            fix = f"use one of {names}, with the keys that Hydra documents for it"
            raise InputError(str(error).splitlines()[0], f"hydra/launcher={name}", fix) from None
        # Some of a launcher's values resolve only once it runs, so only their size is checked here.
        trial = OmegaConf.create(counted(OmegaConf.to_container(self._config)))
        with bounded() as allowance:
            for key in settings:
                with suppress(OmegaConfBaseException):
                    value = trial.hydra.launcher[key]
                    if OmegaConf.is_config(value):
                        OmegaConf.to_container(value, resolve=True)
        if allowance.is_exceeded:
            raise allowance.error("hydra.launcher", f"hydra/launcher={name}")

    @property
    def shards(self) -> int:
        """The most shards worth making: each pays for a process start and loads its own cases."""
        settings, cores = self._config.hydra.launcher, os.cpu_count() or 1
        if "n_jobs" in settings:
            return 2 * (int(settings.n_jobs) if settings.n_jobs > 0 else cores)
        if "array_parallelism" in settings:
            return int(settings.array_parallelism)
        return _RAY_SHARDS if "ray" in settings else max(2, cores)

    @property
    def writes_tasks(self) -> bool:
        """Whether a task reaches its worker through a file."""
        return "submitit_folder" in self._config.hydra.launcher

    def run(self, task: Callable[[int], None], shards: int, logs: Path) -> None:
        """Calls `task(0)` to `task(shards - 1)` in workers. `task` must be picklable."""
        config = self._config.copy()
        config.hydra.sweep.dir = str(logs.absolute()).replace("${", "\\${")
        # Each worker composes its config again from these.
        config.hydra.overrides.hydra.append(
            f"hydra.sweep.dir='{config.hydra.sweep._get_node('dir')}'"
        )
        context = HydraContext(config_loader=self._loader, callbacks=Callbacks(config))
        with _root_logger_restored():
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=context, task_function=partial(_run_shard, task), config=config
            )
            returned = launcher.launch([[f"+shard={n}"] for n in range(shards)], initial_job_idx=0)
        for result in returned:
            _ = result.return_value  # Raises what the shard raised.


def _set_version_base() -> None:
    """Set Hydra's compatibility level, unless an application that uses Hydra has set its own."""
    if not version.VersionBase.instance().getbase():
        version.setbase("1.3")


def _run_shard(task: Callable[[int], None], config: Any) -> None:
    task(int(OmegaConf.select(config, "shard")))


@contextmanager
def _root_logger_restored() -> Iterator[None]:
    """Restore the root logger after a launcher has configured it."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    try:
        yield
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
