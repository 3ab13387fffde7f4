"""The hosts under `recoeval.run` and `recoeval.testing`, where nothing has chosen one.

Code that the calling program has loaded runs in its process, since it may hold the program's
state. All other code runs in a child, which serves call after call until a file of it changes.
"""

import ast
import atexit
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from recoeval.hosting.child import ChildHost, Host
from recoeval.hosting.recording import (
    DEBUGGER_EVENTS,
    absolute,
    content_hash,
    is_own,
    stamping,
    watch,
)
from recoeval.hosting.sessions import Inbox, Session, Tasks
from recoeval.hosting.source_log import SourceLog, WatchedLog, short_path
from recoeval.hosting.user_code import import_target, split_target
from recoeval.model.errors import InputError

_lock = threading.RLock()

_running: ContextVar["_LocalSession | None"] = ContextVar("local_session", default=None)

# By file: the module's spec, which a reload replaces, and the file's hash when that was first seen.
_seen: dict[str, tuple[object, str]] = {}


class _Hosts:
    def __init__(self) -> None:
        self.surroundings = _surroundings()
        self.local = _LocalHost()
        self.renew_child()

    def renew_child(self) -> None:
        self.watched = WatchedLog()
        self.child = ChildHost(log=self.watched)


_hosts: _Hosts | None = None


def host_for(target: str, setting: str, timeout: float) -> Host:
    with _lock:
        hosts = _fresh_hosts()
        module = split_target(target, setting)[0]
        if module not in sys.modules and sys.platform != "win32":
            probe = partial(_own_modules_with, target, setting)
            needed, error = hosts.child.session().examine(probe, target, setting, timeout)
            if needed is not None and not _are_shared(needed):
                if error is not None:
                    raise error
                return hosts.child
        _load_here(hosts.local, target, setting, timeout)
        return hosts.local


def child_host() -> ChildHost:
    with _lock:
        return _fresh_hosts().child


def close_companions() -> None:
    if _hosts is not None:
        _hosts.child.close_companions()


def logs() -> list[SourceLog]:
    if _hosts is None or _hosts.surroundings != _surroundings():
        return []
    return [_hosts.child.log, _hosts.local.log]


def _surroundings() -> tuple[object, ...]:
    folder = str(Path.cwd())
    return os.getpid(), folder, [entry for entry in sys.path if entry != folder]


def _fresh_hosts() -> _Hosts:
    global _hosts
    if _hosts is None or _hosts.surroundings != _surroundings():
        _close()
        _hosts = _Hosts()
    if _hosts.watched.is_stale():
        _hosts.child.close()
        _hosts.renew_child()
    return _hosts


@atexit.register
def _close() -> None:
    if _hosts is not None:
        _hosts.child.close()


def _own_modules_with(target: str, setting: str) -> tuple[dict[str, str] | None, InputError | None]:
    """In the child: the own modules that the target uses, or None if it needs the caller."""
    name = split_target(target, setting)[0]
    importlib.invalidate_caches()
    package = name.partition(".")[0]
    if package and package not in sys.modules and importlib.util.find_spec(package) is None:
        return None, None
    try:
        import_target(target, setting)
    except InputError as error:
        # It may have failed for lack of something that the caller has set up.
        files = {name: _own_file(module) or "" for name, module in list(sys.modules.items())}
        del files["__main__"]
        return None if "'__main__'" in error.cause else files, error
    found = _imported_by(sys.modules[name], with_main=True)
    return {module.__name__: _own_file(module) or "" for module in found}, None


def _are_shared(modules: dict[str, str]) -> bool:
    """Whether this process has loaded one of these modules, whose state a child would not see."""
    return any(
        name == "__main__" or (file and _own_file(sys.modules.get(name)) == file)
        for name, file in modules.items()
    )


class _LocalHost:
    """A host in this process, for the objects of a program that calls recoeval.

    A call that hangs is left behind on its thread. Nothing here survives a crash in native code.
    """

    def __init__(self) -> None:
        self.log = SourceLog()
        self.listener = stamping(self.log.note)
        # Where the hosted code has gone with `os.chdir`. It is there only while it runs.
        self.folder: Path | None = None
        self.may_exit = False

    def session(self) -> Session:
        return _LocalSession(self, self.may_exit)

    def replay_on_restart(self, name: str, step: Callable[[Session], object]) -> None:
        """Do nothing, because modules keep their state in this process."""


def _load_here(host: _LocalHost, target: str, setting: str, timeout: float) -> None:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    module = split_target(target, setting)[0]
    try:
        # Nothing is known yet of a module that has still to be imported.
        _LocalSession(host, may_exit=module not in sys.modules).load(target, setting, timeout)
    except InputError as error:
        # A module that installs a signal handler can be imported on the main thread alone.
        if "main thread" not in error.cause:
            raise
    with host.session().running():
        found = import_target(target, setting)
    roots = [module, getattr(found, "__module__", None)]
    for name in dict.fromkeys(roots):
        if isinstance(name, str) and name in sys.modules:
            host.log.modules |= _check_loaded(sys.modules[name], f"{setting}={target}")
            host.may_exit |= _names_exit(sys.modules[name])


class _LocalSession(Session):
    def __init__(self, host: _LocalHost, may_exit: bool) -> None:
        self.host, self._home, self._may_exit = host, Path.cwd(), may_exit
        _listen()

    def start(self, tasks: Tasks, inbox: Inbox) -> None:
        if self._may_exit:
            tasks = replace(tasks, work=partial(_without_exit, tasks.work))
        token = _running.set(self)
        try:
            tasks.start(lambda index, result: inbox.put((index, result)), lambda: self.is_alive)
        finally:
            _running.reset(token)

    def end(self, grace: float = 0) -> None:
        self.is_alive = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self._enter_folder()
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            self._leave_folder()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._leave_folder()
        try:
            yield
        finally:
            self._enter_folder()

    def _enter_folder(self) -> None:
        with suppress(OSError):
            os.chdir(self.host.folder or self._home)

    def _leave_folder(self) -> None:
        with suppress(OSError):
            self.host.folder = Path.cwd()
        os.chdir(self._home)


def _without_exit(work: Callable[[Any], Any], given: Any) -> Any:
    """Call `work`, and turn `os._exit` into an error, as it would end a test run as a success.

    Watching for it slows each call down.
    """
    process, before = os.getpid(), sys.getprofile()

    def watch(frame: object, event: str, function: object) -> None:
        if function is os._exit and event == "c_call" and os.getpid() == process:
            raise SystemExit("it called os._exit")

    sys.setprofile(watch)
    try:
        return work(given)
    finally:
        sys.setprofile(before)


@cache
def _listen() -> None:
    def listener() -> Callable[[str, str], None] | None:
        return None if (session := _running.get()) is None else session.host.listener

    def debugging(*_: object) -> None:
        if (session := _running.get()) is not None:
            session.debugger_entered()

    watch(listener, dict.fromkeys(DEBUGGER_EVENTS, debugging))


def _own_file(module: object) -> str | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return path if isinstance(file, str) and is_own(path := absolute(file)) else None


def _check_loaded(root: ModuleType, place: str) -> dict[str, str]:
    """The hash of each own module that `root` uses. Raises where the loaded code is out of date."""
    hashes = {}
    for module in _imported_by(root):
        if (file := _own_file(module)) is None:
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


def _names_exit(root: ModuleType) -> bool:
    """Whether `_exit` is named in the code of `root` or of an own module that it uses."""
    for module in _imported_by(root):
        if (file := _own_file(module)) is None:
            codes = [inner for code in _functions_of(module) for inner in _codes_in(code)]
            if any("_exit" in code.co_names for code in codes):
                return True
        elif file.endswith(".py"):
            with suppress(OSError):
                if re.search(rb"\b_exit\b", Path(file).read_bytes()):
                    return True
    return False


def _imported_by(root: ModuleType, *, with_main: bool = False) -> list[ModuleType]:
    """`root`, and the loaded own modules that it refers to, directly or through one another."""
    found, waiting = {id(root): root}, [root]
    while waiting:
        for name in _names_in(waiting.pop()):
            module = sys.modules.get(name)
            is_wanted = _own_file(module) is not None or (with_main and name == "__main__")
            if module is not None and is_wanted and id(module) not in found:
                found[id(module)] = module
                waiting.append(module)
    return list(found.values())


def _names_in(module: ModuleType) -> Iterator[str]:
    file = _own_file(module)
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
    """Whether a module's loaded functions equal those that its file compiles to now."""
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
