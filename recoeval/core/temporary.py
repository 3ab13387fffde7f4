"""Temporary folders that the next run removes if their own run was killed.

Each holds a marker file, which its process keeps locked. The system frees the lock when that
process ends in any way, so a marker that can be locked belongs to a folder that nobody uses.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX, _MARKER, _CONTENT = "recoeval-", ".recoeval-in-use", "files"


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder for the block, under `parent` or the system's temporary folder."""
    remove_abandoned(parent)
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
        top = Path(stack.enter_context(made)).resolve()
        # The marker gets its name only once it is locked, and never where there are no locks.
        draft = top / (_MARKER if sys.platform == "win32" else "new")
        if _lock(stack.enter_context(draft.open("xb"))):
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
            if _lock(marker):
                # The marker goes last, so that a removal that is cut short is taken up again.
                shutil.rmtree(top / _CONTENT, ignore_errors=True)
                shutil.rmtree(top)


def _lock(marker: BinaryIO) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
