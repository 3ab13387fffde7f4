"""The script that recoeval starts. It forks the worker, and outlives it to end all it started.

None of the user's code runs in the watchdog, so it still acts when the worker is stuck or when
recoeval has been killed. It writes the worker's process id, a dot for each question whether all is
well, and at last the worker's exit code, or `signal` if it was itself sent one.
"""

import ctypes
import importlib.util
import json
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_POLL_SECONDS = 0.5


def main() -> None:
    control, channel, recoeval_process = map(int, sys.argv[1:4])
    _prctl(_SET_CHILD_SUBREAPER, 1)
    if worker := os.fork():
        os.close(channel)
        with suppress(ConnectionError):
            _watch(worker, control, recoeval_process)
        os._exit(0)
    os.close(control)
    os.setpgid(0, 0)
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    start = json.loads(sys.argv[4])
    sys.path[:] = start["path"] or sys.path
    _import_this_recoeval()
    from recoeval.hosting.worker import serve

    sys.path[:0] = start["first"]
    sys.argv[:] = start["argv"]
    serve(channel, start["log_level"])


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _import_this_recoeval() -> None:
    """Import recoeval by its location, since `sys.path` may lead to another version first."""
    spec = importlib.util.spec_from_file_location(
        "recoeval", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules["recoeval"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _watch(worker: int, control: int, recoeval_process: int) -> None:
    code, ending = None, b""
    try:
        signals, wake_up = os.pipe()
        os.set_blocking(signals, False)
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up)
        for name in ("CHLD", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "ABRT", "PIPE"):
            signal.signal(getattr(signal, f"SIG{name}"), lambda *_: None)
        os.write(control, b"%d\n" % worker)
        while (code := _reap(worker)) is None and os.getppid() == recoeval_process:
            is_asked = control in select.select([control, signals], [], [], _POLL_SECONDS)[0]
            with suppress(BlockingIOError):
                if set(os.read(signals, 512)) != {signal.SIGCHLD}:
                    ending = b"signal"
                    break
            if is_asked:
                if not os.read(control, 1):
                    break
                os.write(control, b".")
    finally:
        _end_descendants(worker, is_reaped=code is not None)
        with suppress(OSError):
            os.write(control, (ending if code is None else b"%d" % code) + b"\n")


def _reap(worker: int) -> int | None:
    """The worker's exit code, if it has ended. Adopted orphans are collected on the way."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == worker:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _end_descendants(worker: int, *, is_reaped: bool) -> None:
    """Kill the worker and all that it started.

    On Linux each orphan becomes a child of this process, whichever session it has joined.
    """
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    if not is_reaped:
        with suppress(OSError):
            os.kill(worker, signal.SIGKILL)
            os.waitpid(worker, 0)
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            if not [child for child in _children() if _kill(child)]:
                return
            os.waitpid(-1, 0)


def _kill(process: int) -> bool:
    try:
        os.kill(process, signal.SIGKILL)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(folder.name))
    return found


if __name__ == "__main__":
    main()
