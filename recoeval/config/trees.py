"""Plain nested dicts, merged as OmegaConf merges configs. No function changes its arguments."""

from collections.abc import Iterator
from typing import Any

from recoeval.io.yaml_files import KeyPath

Tree = dict[str, Any]
MISSING = "???"


def merge(base: Tree, overlay: Tree) -> Tree:
    merged = dict(base)
    for key, value in overlay.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        elif value != MISSING or key not in merged:
            merged[key] = value
    return merged


def nest(path: KeyPath, value: Any) -> Any:
    for key in reversed(path):
        value = {key: value}
    return value


def assign(tree: Any, path: KeyPath, value: Any) -> Any:
    """Set one value. A dict is merged into the one that is there, and a number indexes a list."""
    if not path:
        return merge(tree, value) if isinstance(tree, dict) and isinstance(value, dict) else value
    key, rest = path[0], path[1:]
    if isinstance(tree, list) and key.isdecimal() and int(key) < len(tree):
        index = int(key)
        return [*tree[:index], assign(tree[index], rest, value), *tree[index + 1 :]]
    branch = tree if isinstance(tree, dict) else {}
    return {**branch, key: assign(branch.get(key), rest, value)}


def select(tree: Any, path: KeyPath) -> Any:
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def without(tree: Any, path: KeyPath) -> Any:
    """Remove the value at a path, if there is one. A number indexes a list."""
    key, rest = path[0], path[1:]
    if isinstance(tree, list) and key.isdecimal() and int(key) < len(tree):
        index = int(key)
        return [*tree[:index], *([without(tree[index], rest)] if rest else []), *tree[index + 1 :]]
    if not isinstance(tree, dict) or key not in tree:
        return tree
    if rest:
        return {**tree, key: without(tree[key], rest)}
    return {name: value for name, value in tree.items() if name != key}


def leaves(tree: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield every scalar with its path, those in lists too."""
    if isinstance(tree, dict | list):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, (*path, str(key)))
    else:
        yield path, tree


def expand_dotted(tree: Tree) -> Tree:
    """Nest dotted keys, so that `case.limit: 5` becomes `case: {limit: 5}`."""
    expanded: Tree = {}
    for key, value in tree.items():
        expanded = merge(expanded, nest(tuple(key.split(".")), value))
    return expanded
