"""Atomic writes, folder locks, safe file names and temporary folders."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from recoeval.model.errors import InputError
from recoeval.model.interrupts import register_cleanup

_MAX_NAME_BYTES = 100

_PREFIX, _MARKER, _CONTENT = "recoeval-", ".recoeval-in-use", "files"


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(
        f"cannot write: {error.strerror or error}",
        str(path),
        "choose a writable place with free space (output.dir, output.file or drift.dir)",
    )


def write_atomic(
    path: Path, content: bytes | Iterable[bytes], *, replace: bool = True, durable: bool = False
) -> bool:
    """Write the whole file or none of it. Without `replace`, returns False if it is already there.

    `durable` also waits for the disk, for files that running a job again cannot bring back.
    """
    temporary = path.with_name(f".{path.name[:64]}.{os.urandom(6).hex()}.tmp")
    take_back = register_cleanup(temporary.unlink)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if replace:
            temporary.replace(path)
            return True
        return _publish_new(temporary, path)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
        take_back()


def remove_half_written(folder: Path, names: Iterable[str]) -> None:
    """Delete what `write_atomic` left of these files in a process that was killed."""
    for name in names:
        for path in folder.glob(f".{name}.{'[0-9a-f]' * 12}.tmp"):
            with suppress(OSError):
                path.unlink()


def _publish_new(temporary: Path, path: Path) -> bool:
    try:
        os.link(temporary, path)
    except FileExistsError:
        return False
    except OSError:
        # Some file systems have no hard links.
        with locked(path.parent):
            if os.path.lexists(path):
                return False
            temporary.replace(path)
    return True


@contextmanager
def locked(folder: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Lock a folder, waiting for other processes. Windows and some mounts have no such lock."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    with ExitStack() as unlock:
        unlock.callback(os.close, descriptor)
        with suppress(OSError):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # A forked copy of this process shares the lock, and must not keep it.
            unlock.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            unlock.callback(register_cleanup(lambda: fcntl.flock(descriptor, fcntl.LOCK_UN)))
        yield


def safe_name(name: str) -> str:
    """Turn any text into one path component. A changed name gets a hash, to stay distinct."""
    plain = re.sub(r"[^\w+=,@.-]+", "_", name).strip(".")
    plain = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    if plain and plain == name:
        return name
    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make an empty folder for the block, under `parent` or the system's temporary folder.

    If this run is killed, the next one removes it. The process keeps a marker file locked, and the
    system frees that lock however the process ends, so a marker that can be locked belongs to a
    folder that nobody uses.
    """
    remove_abandoned(parent)
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
        top = Path(stack.enter_context(made)).resolve()
        # The marker gets its name only once it is locked, and never where there are no locks.
        draft = top / (_MARKER if sys.platform == "win32" else "new")
        if _try_lock(stack.enter_context(draft.open("xb"))):
            draft.rename(top / _MARKER)
        (top / _CONTENT).mkdir()
        try:
            yield top / _CONTENT
        finally:
            shutil.rmtree(top / _CONTENT, ignore_errors=True)


def remove_abandoned(parent: Path | None = None) -> None:
    """Remove the folders that killed runs of this user left behind."""
    with suppress(OSError):
        for top in Path(parent or tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(top)


def _remove_if_abandoned(top: Path) -> None:
    if top.is_symlink():
        return
    if sys.platform == "win32":
        # Windows refuses to delete a file that a process has open.
        (top / _MARKER).unlink()
        shutil.rmtree(top)
    elif top.stat().st_uid == os.getuid():
        with (top / _MARKER).open("r+b") as marker:
            if _try_lock(marker):
                # The marker goes last, so that a removal that is cut short is taken up again.
                shutil.rmtree(top / _CONTENT, ignore_errors=True)
                shutil.rmtree(top)


def _try_lock(marker: BinaryIO) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
