"""The files that make a job, in the order in which they are merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from recoeval.config.library import ConfigFile
from recoeval.config.overrides import Override
from recoeval.config.trees import Tree, merge, nest, without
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


def option_of(choice: Override) -> str | None:
    if choice.value is None or choice.prefix == "~":
        return None
    name = str(choice.value).removeprefix("./").removeprefix("experiments/")
    return name.removesuffix(".yaml").removesuffix(".yml")
