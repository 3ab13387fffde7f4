"""`${...}` resolved twice: for the job, and for storage without anything from the environment."""

import os
import re
from collections.abc import Callable
from typing import Any

from recoeval.config.expansion import MAX_REFERENCES, Allowance, bounded, counted
from recoeval.config.trees import Tree, assign, leaves
from recoeval.core.errors import InputError, raise_all
from recoeval.core.secrets import Reach, remember
from recoeval.formats.text.yaml_files import KeyPath

_RESOLVER_CALL = re.compile(r"(?<!\\)\$\{.*:", re.DOTALL)
_ENVIRONMENT = re.compile(r"oc\.env\s*:\s*['\"]?(\w+)")
# Jobs never change folder, so Hydra's name for the starting folder is the current one.
_STARTING_FOLDER = "${hydra:runtime.cwd}"


def interpolated(tree: Tree) -> list[tuple[KeyPath, str]]:
    return [(path, text) for path, text in leaves(tree) if isinstance(text, str) and "${" in text]


def resolve(tree: Tree, origin: Callable[[KeyPath], str], *, call_resolvers: bool) -> Tree:
    """Without `call_resolvers`, a value such as `${oc.env:KEY}` stays as it is written."""
    pending = interpolated(tree)
    if not pending:
        return tree
    from hydra.core.utils import setup_globals
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    if len(pending) > MAX_REFERENCES:
        raise Allowance().error("the config", origin(pending[-1][0]))
    source = tree
    for path, text in pending:
        text = text.replace(_STARTING_FOLDER, ".")
        if not call_resolvers and _RESOLVER_CALL.search(text):
            text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
        elif call_resolvers and path[0] != "output":
            for name in _ENVIRONMENT.findall(text):
                remember(os.environ.get(name, ""), Reach.REPLIES)
        source = assign(source, path, text)
    setup_globals()
    errors = []
    try:
        config = OmegaConf.create(counted(source))
    except OmegaConfBaseException as error:
        raise _bad_interpolation(error, str(error.full_key), "the config") from None
    with bounded() as allowance:
        for path, _ in pending:
            try:
                tree = assign(tree, path, _value_at(config, path))
            except (OmegaConfBaseException, RecursionError) as error:
                errors.append(_bad_interpolation(error, ".".join(path), origin(path)))
            if allowance.is_exceeded:
                raise allowance.error(".".join(path), origin(path))
    raise_all(errors)
    return tree


def _value_at(node: Any, path: KeyPath) -> Any:
    from omegaconf import OmegaConf

    for key in path:
        node = node[int(key) if OmegaConf.is_list(node) else key]
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node


def _bad_interpolation(error: Exception, key: str, place: str) -> InputError:
    return InputError(
        f"cannot resolve {key}: {str(error).splitlines()[0]}",
        place,
        "name a key or a variable that exists, or write \\${ for the text ${",
    )
