"""The config files that a command can see, and the layers that they make in a job.

The user's files come ahead of the bundled ones.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from recoeval.config.groups import GROUPS, OPTION_GROUPS
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, expand_dotted, merge, nest, without
from recoeval.io.own_files import note_read
from recoeval.io.yaml_files import KeyPath, read_yaml
from recoeval.model.errors import InputError

PRIMARY = "config"
_SUFFIXES = (".yaml", ".yml")
_PACKAGE_HEADER = re.compile(r"^#\s*@package\s+(\S+)", re.MULTILINE)
_OPENING_COMMENT = re.compile(r"(#.*\n)+")
_DEFAULTS_KEY = re.compile(r"(?:override\s+)?/?(\S+)")

_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class ConfigFile:
    """One parsed config file. `about` is the comment that it opens with.

    An experiment names its options in `choices`, and `is_pasted` if it holds a printed config.
    """

    source: str
    about: str
    package: str | None
    defaults: list[Any]
    body: Tree
    lines: dict[KeyPath, int]
    choices: dict[str, Any] = field(default_factory=dict)
    is_pasted: bool = False


@dataclass(frozen=True)
class Layer:
    """One file as it is merged into a job's config, under the key `package`.

    `group` is the folder that the file lies in, and `dropped` its values that do not apply.
    """

    file: ConfigFile
    package: KeyPath
    group: str
    dropped: tuple[KeyPath, ...] = ()

    @property
    def tree(self) -> Tree:
        tree: Tree = nest(self.package, self.file.body)
        return reduce(without, self.dropped, tree)


@dataclass(frozen=True)
class Selection:
    """The files that make a job, in the order in which they are merged.

    `choices` has the option of each group, and `explicit` the groups that someone chose.
    """

    layers: tuple[Layer, ...]
    choices: dict[str, str | None]
    explicit: frozenset[str]


class Library:
    """Finds and reads config files.

    `project` holds the user's `conf/` and `experiments/`; `config_dirs` come ahead of it. `hides`
    says which files are to be taken as absent.
    """

    def __init__(
        self,
        project: Path,
        config_dirs: Sequence[Path] = (),
        hides: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self._hides = hides
        for folder in config_dirs:
            if not folder.is_dir():
                raise InputError("no such folder", f"--config-dir {folder}", "check the path")
        self.project, self.given_dirs = project, tuple(config_dirs)
        self.config_dirs = [*config_dirs, *(folder / "conf" for folder in config_dirs)]
        self.config_dirs.append(project / "conf")
        self._experiment_dirs = [folder / "experiments" for folder in (*config_dirs, project)]
        self._files: dict[str, ConfigFile | None] = {}

    def options(self, group: str, *, bundled: bool = True) -> list[str]:
        """List a group's options. Files whose names start with `_` are only parts to inherit."""
        files = [file for folder in self._folders(group, bundled) for file in folder.glob("[!_.]*")]
        return sorted(
            {
                file.stem
                for file in files
                if file.suffix.lower() in _SUFFIXES and not self._hides(file)
            }
        )

    def experiments(self) -> frozenset[str]:
        """Every name that `experiment=` would find, parts and those in subfolders too."""
        return frozenset(
            file.relative_to(folder).with_suffix("").as_posix()
            for folder in self._folders("experiment")
            for file in folder.rglob("*")
            if file.suffix in _SUFFIXES
        )

    def has_group(self, group: str) -> bool:
        return group in GROUPS or any(folder.is_dir() for folder in self._folders(group))

    def load(self, config_path: str) -> ConfigFile | None:
        if config_path not in self._files:
            path = self._find(config_path)
            self._files[config_path] = None if path is None else self._read(path, config_path)
        return self._files[config_path]

    def _folders(self, group: str, bundled: bool = True) -> Iterator[Path]:
        top, _, below = group.partition("/")
        if top == "experiment":
            yield from (folder / below for folder in self._experiment_dirs)
        yield from (folder / group for folder in self.config_dirs)
        if bundled:
            root = bundled_root()
            yield root / "experiments" / below if top == "experiment" else root / "conf" / group

    def _find(self, config_path: str) -> Path | None:
        # A user's own conf/config.yaml belongs to their application.
        if config_path == PRIMARY:
            return bundled_root() / "conf" / "config.yaml"
        if ".." in config_path.split("/") or "//" in config_path or len(config_path) > 200:
            return None
        group, _, name = config_path.lstrip("/").rpartition("/")
        files = (folder / (name + end) for folder in self._folders(group) for end in _SUFFIXES)
        return next((file for file in files if file.is_file() and not self._hides(file)), None)

    def _read(self, path: Path, config_path: str) -> ConfigFile:
        roots = [root for root in (self.project, bundled_root()) if path.is_relative_to(root)]
        source = str(path.relative_to(roots[0]) if roots else path)
        note_read(path)
        document, text = read_yaml(path, source)
        body = {} if document.data is None else document.data
        if not isinstance(body, dict):
            raise InputError("a config must be a map of keys", source, "write lines of key: value")
        defaults = body.pop("defaults", None) or []
        if not isinstance(defaults, list):
            raise InputError("`defaults` must be a list", source, "start each entry with '- '")
        lines = {
            tuple(part for key in keys for part in key.split(".")): line
            for keys, line in document.lines.items()
        }
        comments = _OPENING_COMMENT.match(_PACKAGE_HEADER.sub("", text).lstrip())
        about = " ".join(comments[0].replace("#", " ").split()) if comments else ""
        header = _PACKAGE_HEADER.search(text)
        file = ConfigFile(source, about, header[1] if header else None, defaults, body, lines)
        is_experiment = config_path.startswith("experiment/")
        if config_path == "drift/gate" and file.package is None:
            # The user's file of that name may tune the gate, but it stays a gate.
            body["type"] = "gate"
        return _as_experiment(file) if is_experiment else file


def bundled_root() -> Path:
    """The folder that holds `conf/` and `experiments/`: inside a wheel, beside a checkout."""
    installed = _PACKAGE / "bundled"
    return installed if (installed / "conf").is_dir() else _PACKAGE.parent


def merged(layers: Sequence[Layer]) -> Tree:
    return reduce(merge, (layer.tree for layer in layers), {})


def option_of(choice: Override) -> str | None:
    if choice.value is None or choice.prefix == "~":
        return None
    name = str(choice.value).removeprefix("./").removeprefix("experiments/")
    return name.removesuffix(".yaml").removesuffix(".yml")


def _as_experiment(file: ConfigFile) -> ConfigFile:
    """Rewrite every usual way to choose an option as Hydra's `override /group: option`."""
    body = {
        key: value for key, value in file.body.items() if value is not None or key not in GROUPS
    }
    inherited, choices = [], {}
    # `--cfg job` and a run's config.yaml name their options here.
    printed = body.get("choices")
    is_pasted = isinstance(printed, dict) and printed.keys() <= set(GROUPS)
    if is_pasted:
        body.pop("format", None)
        choices = {g: name for g, name in body.pop("choices").items() if g != "experiment" and name}
    for entry in file.defaults:
        key, option = next(iter(entry.items())) if isinstance(entry, dict) and entry else ("", None)
        match = _DEFAULTS_KEY.fullmatch(key)
        group = match[1] if match and len(entry) == 1 else None
        if group in ("hydra/launcher", "hydra/sweeper"):
            body[f"{group.replace('/', '.')}_name"] = option
        elif group in GROUPS and group != "experiment":
            choices[group] = option
        else:
            inherited.append(entry)
    for group in OPTION_GROUPS:
        if isinstance(body.get(group), str):
            choices[group] = body.pop(group)
    overrides = [{f"override /{group}": option} for group, option in choices.items()]
    return replace(
        file,
        package="_global_",
        defaults=inherited + overrides,
        body=expand_dotted(body),
        choices=choices,
        is_pasted=is_pasted,
    )
