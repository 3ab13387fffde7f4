"""What git knows of a repository's revisions. Nothing here changes its state."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recoeval.core.errors import InputError

_FOLDERS = ("conf", "experiments")
_REGULAR_FILE = b"100"


def git(*arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            **options,
        )
    except OSError:
        raise InputError("git was not found", "PATH", "install git to compare revisions") from None


def commit_of(revision: str, key: str | None = None) -> str:
    """`key` is the setting that names it. Without one it is a word of `diff`."""
    place = key or "recoeval diff"
    if git("rev-parse", "--git-dir").returncode:
        raise InputError(
            f"{revision!r} is not a {'revision' if key else 'run folder'}, and the current "
            "folder is not in a git repository",
            place,
            "run this in a repository"
            if key
            else "name two run folders, or run it in a repository",
        )
    found = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not found.returncode:
        return found.stdout.decode().strip()
    what = "no git revision" if key else "neither a git revision nor one of two run folders"
    fix = "check the name, or fetch that revision first"
    if git("rev-parse", "--is-shallow-repository").stdout.strip() == b"true":
        what += " in this shallow clone"
        fix = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
    raise InputError(f"{revision!r} is {what}", place, fix)


def copy_configs(commit: str, destination: Path) -> None:
    """Those below the current folder. Links are left out."""
    listing = git("ls-tree", "-r", "-z", commit, "--", *_FOLDERS).stdout
    for entry in filter(None, listing.split(b"\0")):
        details, _, name = entry.partition(b"\t")
        path = Path(os.fsdecode(name))
        is_config = path.suffix.lower() in (".yaml", ".yml") and ".." not in path.parts
        if is_config and details.startswith(_REGULAR_FILE):
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            blob = git("cat-file", "blob", details.split()[2].decode())
            (destination / path).write_bytes(blob.stdout)


def content_at(commit: str | None, path: Path) -> bytes | None:
    """A file at a commit, or with None in the work tree; None where it is absent."""
    if commit is None:
        return path.read_bytes() if path.is_file() else None
    shown = git("cat-file", "blob", f"{commit}:./{os.path.relpath(path)}")
    return None if shown.returncode else shown.stdout


def repository_root() -> Path:
    return Path(os.fsdecode(git("rev-parse", "--show-toplevel").stdout.rstrip(b"\n"))).resolve()


def git_paths(root: Path, command: str, *arguments: str, **options: Any) -> list[Path]:
    names = git(command, "-z", *arguments, cwd=root, **options).stdout
    return [root / os.fsdecode(name) for name in names.split(b"\0") if name]


def changed_files(commits: list[str]) -> set[Path]:
    """Between two commits, or one and the work tree, as absolute paths."""
    options = ["--no-ext-diff", "--no-renames", "--no-relative", "--name-only", *commits, "--"]
    index = Path(os.fsdecode(git("rev-parse", "--git-path", "index").stdout.rstrip(b"\n")))
    with TemporaryDirectory() as scratch:
        # `git diff` rewrites the index when a file has only been touched, so it gets a copy.
        spare = Path(scratch) / "index"
        if index.exists():
            shutil.copy2(index, spare)
        environment = os.environ | {"GIT_INDEX_FILE": str(spare)}
        return set(git_paths(repository_root(), "diff", *options, env=environment))


def commits_since(commit: str) -> list[tuple[str, str]]:
    """Along the first parents to HEAD, oldest first, each with its subject."""
    options = ["--first-parent", "--reverse", "--no-show-signature", "--format=%H %s"]
    lines = git("log", *options, f"{commit}..HEAD", "--").stdout.decode(errors="replace")
    return [line.partition(" ")[::2] for line in lines.split("\n") if line]


def last_commit_of(path: Path) -> str | None:
    found = git("rev-list", "--first-parent", "--max-count=1", "HEAD", "--", f":(literal){path}")
    return found.stdout.decode().strip() or None
