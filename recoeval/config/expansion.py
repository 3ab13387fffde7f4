"""A bound on what `${...}` may expand to, since ten short lines can refer to ten billion values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

from recoeval.core.errors import InputError
from recoeval.formats.text.yaml_files import parse_yaml

MAX_REFERENCES = 2_000
MAX_VALUES = 100_000
MAX_CHARACTERS = 10_000_000


class ExpansionError(InputError):
    pass


class _ExhaustedError(Exception):
    pass


@dataclass
class Allowance:
    references: int = 0
    values: int = 0
    characters: int = 0

    @property
    def is_exceeded(self) -> bool:
        return (
            self.references > MAX_REFERENCES
            or self.values > MAX_VALUES
            or self.characters > MAX_CHARACTERS
        )

    def charge(self, result: Any) -> None:
        from omegaconf import Node, OmegaConf

        if OmegaConf.is_config(result):
            result = OmegaConf.to_container(result, resolve=False)
        waiting = [result._value() if isinstance(result, Node) else result]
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
            f"{key} exceeds the limit on ${{...}}: one job may follow {MAX_REFERENCES:,} "
            f"references, to {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters in all",
            place,
            "use fewer references to values that hold references themselves",
        )


_allowance: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def bounded() -> Iterator[Allowance]:
    """Within it, OmegaConf fails to resolve anything once the allowance is exceeded."""
    _count_lookups()
    token = _allowance.set(allowance := Allowance())
    try:
        yield allowance
    finally:
        _allowance.reset(token)


@cache
def _count_lookups() -> None:
    """OmegaConf has no hook for this, and resolvers such as `oc.decode` make references of their
    own, which no reading of the text would find. Outside `bounded` the methods act as before.
    """
    from omegaconf import Container

    for name in ("_resolve_node_interpolation", "_evaluate_custom_resolver"):
        setattr(Container, name, _counted(getattr(Container, name)))


def _counted(lookup: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(lookup)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        allowance = _allowance.get()
        if allowance is None:
            return lookup(*arguments, **keywords)
        allowance.references += 1
        if not allowance.is_exceeded:
            if keywords.get("inter_type") == "oc.create":
                # It reads text as YAML, whose aliases multiply too. Our reader bounds them.
                for text in keywords["inter_args"]:
                    if isinstance(text, str):
                        parse_yaml(text, "oc.create")
            result = lookup(*arguments, **keywords)
            allowance.charge(result)
            if not allowance.is_exceeded:
                return result
        raise _ExhaustedError

    return counted
