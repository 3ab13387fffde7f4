"""Imports and inspects the user's code, and describes its failures.

The code is named as `module:attribute`, and is imported and inspected only where it is hosted.
"""

import importlib
import inspect
import sys
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from recoeval.model.components import CAPABILITIES
from recoeval.model.errors import InputError, RecoevalError, suggest
from recoeval.model.secrets import hide

_LONGEST_MESSAGE = 500


def split_target(target: str, setting: str) -> tuple[str, str]:
    module_name, _, attribute = target.partition(":") if ":" in target else target.rpartition(".")
    if not module_name or not attribute:
        raise InputError(f"{target!r} is not an import path", setting, "write my_module:my_name")
    return module_name.removesuffix(".py").removeprefix("./").replace("/", "."), attribute


def import_target(target: str, setting: str) -> Any:
    module_name, attribute = split_target(target, setting)
    if module_name not in sys.modules:
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except BaseException as error:
        absent = isinstance(error, ModuleNotFoundError) and module_name.startswith(error.name or "")
        raise InputError(
            f"cannot import {module_name}: {_describe_exception(error)}",
            f"{setting}={target}",
            "run from the folder that holds it, or install it"
            if absent
            else f"make `python -c 'import {module_name}'` work",
        ) from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise InputError(
            f"{module_name} has no {attribute!r}", f"{setting}={target}", suggest(attribute, public)
        ) from None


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


def _describe_exception(error: BaseException) -> str:
    """Describe an exception by its kind, message and innermost line, naming no folder."""
    import traceback

    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename
        and not Path(frame.filename).is_relative_to(Path(__file__).parents[1])
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    try:
        return f"{type(error).__name__}: {error}{place}"
    except Exception:
        return f"{type(error).__name__}{place}"


def crash_text(error: BaseException) -> str:
    """Describe a failure of the user's code in one line for the report."""
    if isinstance(error, RecoevalError):
        return one_short_line(error.one_line())
    return one_short_line(_describe_exception(error))


def one_short_line(text: str) -> str:
    """Shorten text to one line. Secrets are hidden first, as half of one would not be found."""
    line = " ".join(hide(text).split()).encode(errors="replace").decode()
    if len(line) <= _LONGEST_MESSAGE:
        return line
    return f"{line[: _LONGEST_MESSAGE - 100]} ... {line[-95:]}"
