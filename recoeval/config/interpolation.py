"""Resolves `${...}`, either in full for a job or without the environment for storage.

The expansion is bounded, since ten short lines can refer to ten billion values.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from recoeval.config.trees import Tree, assign, leaves
from recoeval.io.yaml_files import KeyPath, parse_yaml
from recoeval.model.errors import InputError, raise_all
from recoeval.model.secrets import Reach, remember

_RESOLVER_CALL = re.compile(r"(?<!\\)\$\{.*:", re.DOTALL)
_ENVIRONMENT = re.compile(r"oc\.env\s*:\s*['\"]?(\w+)")
# Jobs never change folder, so Hydra's name for the starting folder is the current one.
_STARTING_FOLDER = "${hydra:runtime.cwd}"

_MAX_REFERENCES = 2_000
_MAX_VALUES = 100_000
_MAX_CHARACTERS = 10_000_000


def interpolated(tree: Tree) -> list[tuple[KeyPath, str]]:
    return [(path, text) for path, text in leaves(tree) if isinstance(text, str) and "${" in text]


def resolve(tree: Tree, origin: Callable[[KeyPath], str], *, call_resolvers: bool) -> Tree:
    """Resolve a tree's references. Without `call_resolvers`, `${oc.env:KEY}` stays as written."""
    pending = interpolated(tree)
    if not pending:
        return tree
    from hydra.core.utils import setup_globals
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    if len(pending) > _MAX_REFERENCES:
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


class ExpansionError(InputError):
    pass


class _ExhaustedError(Exception):
    pass


@dataclass
class Allowance:
    """What one job's references have expanded to so far."""

    references: int = 0
    values: int = 0
    characters: int = 0

    @property
    def is_exceeded(self) -> bool:
        return (
            self.references > _MAX_REFERENCES
            or self.values > _MAX_VALUES
            or self.characters > _MAX_CHARACTERS
        )

    def charge(self, result: Any) -> None:
        waiting = [result]
        while waiting and not self.is_exceeded:
            value = waiting.pop()
            self.values += 1
            if isinstance(value, str):
                self.characters += len(value)
            elif isinstance(value, dict):
                self.characters += sum(len(str(key)) for key in value)
                waiting.extend(value.values())
            elif isinstance(value, list):
                waiting.extend(value)

    def error(self, key: str, place: str) -> ExpansionError:
        return ExpansionError(
            f"{key} exceeds the limit on ${{...}}: one job may follow {_MAX_REFERENCES:,} "
            f"references, to {_MAX_VALUES:,} values or {_MAX_CHARACTERS:,} characters in all",
            place,
            "use fewer references to values that hold references themselves",
        )


_allowance: ContextVar[Allowance] = ContextVar("allowance")


@contextmanager
def bounded() -> Iterator[Allowance]:
    """Make a config from `counted` fail to resolve in this block once it exceeds the allowance."""
    from omegaconf import OmegaConf

    for name, resolver in _RESOLVERS.items():
        if not OmegaConf.has_resolver(name):
            OmegaConf.register_new_resolver(name, resolver)
    token = _allowance.set(allowance := Allowance())
    try:
        yield allowance
    finally:
        _allowance.reset(token)


def counted(value: Any) -> Any:
    """A plain copy in which each `${...}` passes its result through a resolver that counts it."""
    if isinstance(value, dict):
        return {key: counted(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [counted(entry) for entry in value]
    # OmegaConf refuses subclasses of str.
    return _rewritten(str(value)) if isinstance(value, str) else value


@lru_cache(_MAX_REFERENCES)
def _rewritten(text: str, *rule_and_mode: str) -> str:
    from omegaconf.errors import GrammarParseError
    from omegaconf.grammar_parser import parse

    if "${" not in text:
        return text
    try:
        tree = parse(text, *rule_and_mode)
    except GrammarParseError:
        return text  # OmegaConf reports it, with the key.
    parts, done = [], 0
    for at, inserted in _insertions(tree):
        parts += [text[done:at], inserted]
        done = at
    return "".join(parts) + text[done:]


def _insertions(node: Any, wrapper: str | None = None) -> Iterator[tuple[int, str]]:
    """The places in the text at which a call of one of our resolvers opens or closes, in order.

    `node` is of OmegaConf's parse tree, whose classes are named after the rules of its grammar.
    """
    kind, arguments = type(node).__name__, None
    if kind == "InterpolationNodeContext":
        wrapper = "recoeval.reference"
    elif kind == "InterpolationResolverContext":
        name, wrapper = node.resolverName().getText(), "recoeval.call"
        # These two make references of their own, which no reading of the config would find.
        if name in ("oc.create", "oc.decode"):
            arguments = f"recoeval.{name}"
        elif "${" in name:
            cause = f"the name of the resolver in {node.getText()} is itself a reference"
            raise ExpansionError(cause, "the config", "write the resolver's name out")
    if wrapper:
        yield node.start.start, f"${{{wrapper}:"
    for child in getattr(node, "children", None) or ():
        is_arguments = type(child).__name__ == "SequenceContext"
        yield from _insertions(child, arguments if is_arguments else None)
    if wrapper:
        yield node.stop.stop + 1, "}"


def _charged(result: Any, *, resolve: bool) -> Any:
    """Count a result against the allowance, and return it.

    A reference gives a part of the config, whose own references are counted when they are read. A
    resolver may give a new list, whose references would not be, so it needs `resolve`.
    """
    from omegaconf import OmegaConf

    allowance = _allowance.get()
    allowance.references += 1
    is_config = OmegaConf.is_config(result)
    allowance.charge(OmegaConf.to_container(result, resolve=resolve) if is_config else result)
    if allowance.is_exceeded:
        raise _ExhaustedError
    return result


def _for_create(source: Any) -> Any:
    from omegaconf import OmegaConf

    if isinstance(source, str):
        # The text is read as YAML, whose aliases multiply too. Our reader bounds them.
        parse_yaml(source, "oc.create")
        source = OmegaConf.to_container(OmegaConf.create(source))
    return counted(source)


def _for_decode(source: Any) -> Any:
    return _rewritten(source, "singleElement", "VALUE_MODE") if isinstance(source, str) else source


_RESOLVERS: dict[str, Callable[[Any], Any]] = {
    "recoeval.reference": lambda result: _charged(result, resolve=False),
    "recoeval.call": lambda result: _charged(result, resolve=True),
    "recoeval.oc.create": _for_create,
    "recoeval.oc.decode": _for_decode,
}
