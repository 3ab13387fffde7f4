"""Where a command would have written, for when its config is too broken to run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.config.defaults import Defaults
from recoeval.config.interpolation import resolve
from recoeval.config.layers import merged
from recoeval.config.library import Library
from recoeval.config.overrides import parse_override
from recoeval.config.trees import Tree, assign, select
from recoeval.core.errors import InputError
from recoeval.core.own_files import note_named

_OUTPUT_KEYS = ("output", "hydra")
_FOLDER_KEYS = ("output.dir", "hydra.run.dir", "hydra.sweep.dir")


def output_places(arguments: Sequence[str], config_dirs: Sequence[Path]) -> dict[str, Path]:
    """`dir` and `file`, as far as the overrides that can be read and their experiment name them.

    Any other file that they name is taken as an input.
    """
    library = Library(Path.cwd(), [folder for folder in config_dirs if folder.is_dir()])
    tree: Tree = {}
    for argument in sorted(
        arguments, key=lambda text: not text.lstrip("+").startswith("experiment=")
    ):
        if not argument.lstrip("+").startswith(_OUTPUT_KEYS):
            note_named(argument)
        with suppress(InputError):
            override = parse_override(argument, library.options)
            if override.key == "experiment":
                tree = merged(Defaults(library).select(override.each()[:1]).layers)
            elif override.key.startswith(_OUTPUT_KEYS):
                tree = assign(tree, tuple(override.key.split(".")), override.value)
    note_named([value for key, value in tree.items() if not key.startswith(_OUTPUT_KEYS)])
    places = {}
    for name, keys in {"dir": _FOLDER_KEYS, "file": ("output.file",)}.items():
        values = (select(tree, tuple(key.split("."))) for key in keys)
        if (value := next(filter(None, values), None)) is not None:
            with suppress(InputError, RuntimeError):
                resolved = resolve({name: str(value)}, lambda _: "", call_resolvers=True)
                places[name] = Path(str(resolved[name])).expanduser()
    return places
