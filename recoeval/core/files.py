"""Atomic writes, folder locks and safe names."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recoeval.core import ending
from recoeval.core.errors import InputError

_MAX_NAME_BYTES = 100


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
    take_back = ending.register(temporary.unlink)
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
    """Wait for other processes that hold this folder. Windows and some mounts have no such lock."""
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
            unlock.callback(ending.register(lambda: fcntl.flock(descriptor, fcntl.LOCK_UN)))
        yield


def safe_name(name: str) -> str:
    """One path component for any text. A name that had to change gets a hash, to stay distinct."""
    plain = re.sub(r"[^\w+=,@.-]+", "_", name).strip(".")
    plain = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    if plain and plain == name:
        return name
    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")
