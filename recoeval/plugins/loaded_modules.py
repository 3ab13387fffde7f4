"""Whether the own modules that this process has loaded still match their files."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from recoeval.core.errors import InputError
from recoeval.plugins.recording import absolute, content_hash, is_own
from recoeval.plugins.source_log import short_path

# By file: the module's spec, which a reload replaces, and the file's hash when that was first seen.
_seen: dict[str, tuple[object, str]] = {}


def own_file(module: object) -> str | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return path if isinstance(file, str) and is_own(path := absolute(file)) else None


def check_loaded(root: ModuleType, place: str) -> dict[str, str]:
    """The hash of each own module that `root` uses. Raises where the loaded code is out of date."""
    hashes = {}
    for module in imported_by(root):
        if (file := own_file(module)) is None:
            continue
        now, spec = content_hash(file), vars(module).get("__spec__")
        if file not in _seen or _seen[file][0] is not spec:
            is_current = module.__name__ == "__main__" or _functions_match(module, file)
            _seen[file] = spec, now if is_current else "outdated"
        hashes[file] = _seen[file][1]
        # A script cannot load itself again, and is the very program that asks.
        if hashes[file] != now and module.__name__ != "__main__":
            raise InputError(
                f"{short_path(file)} has changed since this program imported it, "
                "so the old code would be measured",
                place,
                f"start Python again, or call importlib.reload on {module.__name__} and on the "
                "modules that use it, after deleting __pycache__",
            )
    return hashes


def may_exit(root: ModuleType) -> bool:
    """Whether `_exit` is named in the code of `root` or of an own module that it uses."""
    for module in imported_by(root):
        if (file := own_file(module)) is None:
            codes = [inner for code in _functions_of(module) for inner in _codes_in(code)]
            if any("_exit" in code.co_names for code in codes):
                return True
        elif file.endswith(".py"):
            with suppress(OSError):
                if re.search(rb"\b_exit\b", Path(file).read_bytes()):
                    return True
    return False


def imported_by(root: ModuleType, *, with_main: bool = False) -> list[ModuleType]:
    """`root`, and the loaded own modules that it refers to, directly or through one another."""
    found, waiting = {id(root): root}, [root]
    while waiting:
        for name in _names_in(waiting.pop()):
            module = sys.modules.get(name)
            is_wanted = own_file(module) is not None or (with_main and name == "__main__")
            if module is not None and is_wanted and id(module) not in found:
                found[id(module)] = module
                waiting.append(module)
    return list(found.values())


def _names_in(module: ModuleType) -> Iterator[str]:
    file = own_file(module)
    if file is None and "__file__" in vars(module):
        return
    yield module.__name__.rpartition(".")[0]
    for value in list(vars(module).values()):
        if type(value) is ModuleType:
            yield value.__name__
        elif type(value) is FunctionType or issubclass(type(value), type):
            yield str(value.__module__)
    if file is not None and file.endswith(".py"):
        with suppress(OSError, SyntaxError, ValueError, ImportError):
            yield from _imports_in(Path(file).read_bytes(), vars(module).get("__package__"))


@lru_cache(maxsize=4096)
def _imports_in(source: bytes, package: str | None) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _functions_match(module: ModuleType, file: str) -> bool:
    """Nobody saw the file when it was loaded, but its functions can be compiled again."""
    if type(vars(module).get("__loader__")) is not SourceFileLoader:
        return True
    try:
        compiled = list(
            _codes_in(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True))
        )
    except (OSError, SyntaxError, ValueError):
        return False
    names = {code.co_qualname for code in compiled}
    return all(
        code in compiled
        for code in _functions_of(module)
        if code.co_filename == module.__file__ and code.co_qualname in names
    )


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _functions_of(module: ModuleType) -> list[CodeType]:
    values: list[Any] = list(vars(module).values())
    classes = [value for value in values if issubclass(type(value), type)]
    values += [member for owner in classes for member in vars(owner).values()]
    return [value.__code__ for value in values if type(value) is FunctionType]
