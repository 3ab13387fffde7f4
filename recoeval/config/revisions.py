"""A git revision's config files, copied out so that they can be composed like the work tree's."""

import os
import subprocess
from pathlib import Path

from recoeval.core.errors import InputError

_FOLDERS = ("conf", "experiments")
_REGULAR_FILE = b"100"


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        raise InputError("git was not found", "PATH", "install git to compare revisions") from None


def commit_of(revision: str) -> str:
    if _git("rev-parse", "--git-dir").returncode:
        raise InputError(
            f"{revision!r} is no run folder, and the current folder is in no git repository",
            "recoeval diff",
            "name two run folders, or run this in a repository",
        )
    found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode:
        raise InputError(
            f"{revision!r} is neither a git revision nor one of two run folders",
            "recoeval diff",
            "check the name; in a shallow clone, fetch that revision first",
        )
    return found.stdout.decode().strip()


def copy_configs(commit: str, destination: Path) -> None:
    """Those below the current folder. Links are left out."""
    listing = _git("ls-tree", "-r", "-z", commit, "--", *_FOLDERS).stdout
    for entry in filter(None, listing.split(b"\0")):
        details, _, name = entry.partition(b"\t")
        path = Path(os.fsdecode(name))
        is_config = path.suffix.lower() in (".yaml", ".yml") and ".." not in path.parts
        if is_config and details.startswith(_REGULAR_FILE):
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            blob = _git("cat-file", "blob", details.split()[2].decode())
            (destination / path).write_bytes(blob.stdout)


def content_at(commit: str | None, path: Path) -> bytes | None:
    """A file at a commit, or with None in the work tree; None where it is absent."""
    if commit is None:
        return path.read_bytes() if path.is_file() else None
    shown = _git("cat-file", "blob", f"{commit}:./{os.path.relpath(path)}")
    return None if shown.returncode else shown.stdout


def changed_files(commits: list[str]) -> set[Path]:
    """Between two commits, or one and the work tree, as absolute paths."""
    root = Path(os.fsdecode(_git("rev-parse", "--show-toplevel").stdout.rstrip(b"\n")))
    options = ["--no-ext-diff", "--no-renames", "--no-relative", "--name-only", "-z"]
    names = _git("diff", *options, *commits, "--").stdout
    return {root / os.fsdecode(name) for name in names.split(b"\0") if name}
