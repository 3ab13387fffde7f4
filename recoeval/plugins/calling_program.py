"""The hosts under `recoeval.run` and `recoeval.testing`, where nothing has chosen one.

Code that the calling program has loaded runs in its process, since it may hold the program's
state. All other code runs in a child, which serves call after call until a file of it changes.
"""

import atexit
import importlib.util
import os
import sys
import threading
from functools import partial
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.plugins.child_host import ChildHost, Host
from recoeval.plugins.imports import import_target, split_target
from recoeval.plugins.loaded_modules import check_loaded, imported_by, may_exit, own_file
from recoeval.plugins.local_session import LocalHost, LocalSession
from recoeval.plugins.source_log import SourceLog, WatchedLog


class _Hosts:
    def __init__(self) -> None:
        self.surroundings = _surroundings()
        self.local = LocalHost()
        self.renew_child()

    def renew_child(self) -> None:
        self.watched = WatchedLog()
        self.child = ChildHost(log=self.watched)


_hosts: _Hosts | None = None
_lock = threading.RLock()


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
        files = {name: own_file(module) or "" for name, module in list(sys.modules.items())}
        del files["__main__"]
        return None if "'__main__'" in error.cause else files, error
    found = imported_by(sys.modules[name], with_main=True)
    return {module.__name__: own_file(module) or "" for module in found}, None


def _are_shared(modules: dict[str, str]) -> bool:
    """The caller may have set up a module that the plugin uses, and a child would not see that."""
    return any(
        name == "__main__" or (file and own_file(sys.modules.get(name)) == file)
        for name, file in modules.items()
    )


def _load_here(host: LocalHost, target: str, setting: str, timeout: float) -> None:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    module = split_target(target, setting)[0]
    try:
        # Nothing is known yet of a module that has still to be imported.
        LocalSession(host, may_exit=module not in sys.modules).load(target, setting, timeout)
    except InputError as error:
        # A module that installs a signal handler can be imported on the main thread alone.
        if "main thread" not in error.cause:
            raise
    with host.session().running():
        found = import_target(target, setting)
    roots = [module, getattr(found, "__module__", None)]
    for name in dict.fromkeys(roots):
        if isinstance(name, str) and name in sys.modules:
            host.log.modules |= check_loaded(sys.modules[name], f"{setting}={target}")
            host.may_exit |= may_exit(sys.modules[name])
