"""What a user's function or class says about itself. Read only where that code is hosted."""

import inspect
from collections.abc import Mapping
from typing import Any

from recoeval.core.capabilities import CAPABILITIES
from recoeval.core.errors import InputError, suggest


def declared(owner: Any, name: str) -> Any:
    """An attribute's value. A property of a class has none until there is an instance."""
    value = getattr(owner, name, None)
    return None if callable(value) or inspect.isdatadescriptor(value) else value


def declared_needs(owner: Any, place: str) -> frozenset[str]:
    given = declared(owner, "needs") or ()
    names = frozenset(
        map(str, given if isinstance(given, list | tuple | set | frozenset) else [given])
    )
    for name in sorted(names - CAPABILITIES.keys()):
        raise InputError(f"unknown need {name!r}", place, suggest(name, CAPABILITIES))
    return names


def declared_version(owner: Any) -> str | None:
    version = declared(owner, "version")
    return None if version is None else str(version)


def check_call(
    function: Any, arguments: tuple[str, ...], keywords: Mapping[str, Any], place: str
) -> None:
    """Refuses, once and as bad input, a signature on which every call would fail."""
    name = getattr(function, "__name__", type(function).__name__)
    call = f"{name}({', '.join([*arguments, *(f'{key}=...' for key in keywords)])})"
    if not callable(function):
        raise InputError(f"a {name} cannot be called", place, "name a function or a class")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        fix = "change its parameters" + " or the params in the config" * bool(keywords)
        raise InputError(f"cannot call {call}: {error}", place, fix) from None
