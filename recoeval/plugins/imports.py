"""The user's own code, named as `module:attribute`. It is imported only where it is hosted."""

import importlib
import sys
from functools import reduce
from typing import Any

from recoeval.core.errors import InputError, suggest
from recoeval.plugins.messages import describe_exception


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
            f"cannot import {module_name}: {describe_exception(error)}",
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
