"""The user's own code, named as `module:attribute`."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from recoeval.core.errors import InputError, suggest


def import_target(target: str, setting: str) -> Any:
    """The current folder is importable, also under the `recoeval` script."""
    module_name, _, attribute = target.partition(":") if ":" in target else target.rpartition(".")
    if not module_name or not attribute:
        raise InputError(f"{target!r} is not an import path", setting, "write my_module:my_name")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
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


def describe_exception(error: BaseException) -> str:
    """Its kind, message and innermost line, with the file's name and not its path."""
    import traceback

    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename
        and not Path(frame.filename).is_relative_to(Path(__file__).parents[1])
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
