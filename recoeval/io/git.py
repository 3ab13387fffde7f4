"""Every call to git. The folder decides which repository is read, and nothing in it changes."""

import os
import re
import shutil
import subprocess
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from recoeval.io.files import temporary_folder
from recoeval.model.errors import InputError

REGULAR_FILE = b"100"
# A partial clone would otherwise download what it lacks.
NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
# These name a repository or its parts, as in a hook, or change how paths are read. Variables that
# hold settings are kept, because they may be how the user trusts a repository.
_MISLEADING = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|(INDEX|GRAFT|SHALLOW)_FILE|OBJECT_DIRECTORY"
    r"|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|NAMESPACE|REPLACE_REF_BASE"
    r"|(INTERNAL_SUPER_)?PREFIX|\w+_PATHSPECS)"
)
_TRUST_COMMAND = re.compile(rb"git config --global --add safe\.directory .*")
_UNSHALLOW = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


class UntrustedRepositoryError(InputError):
    """Git refuses a repository that another user owns."""


def run(
    *arguments: str,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Runs git in `folder`, or the current one. The caller reads the exit code."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=_environment(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except OSError:
        raise InputError("git was not found", "PATH", "install git") from None
    if done.returncode and (command := _TRUST_COMMAND.search(done.stderr)):
        raise UntrustedRepositoryError(
            f"git refuses a repository that another user owns ({complaint(done)})",
            str(folder or Path.cwd()),
            f"if you trust it, run: {command[0].decode(errors='replace').strip()}",
        )
    return done


def output(
    *arguments: str, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> bytes:
    """What git prints. A failure is an error, so it cannot pass for an empty answer."""
    done = run(*arguments, folder=folder, variables=variables)
    if done.returncode:
        cause = f"git {arguments[0]} failed ({complaint(done)})"
        raise InputError(cause, str(folder or Path.cwd()), "check the repository with `git fsck`")
    return done.stdout


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")


def names(listing: bytes) -> list[str]:
    """The paths that a command printed under `-z`."""
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def repository_root() -> Path:
    return Path(os.fsdecode(output("rev-parse", "--show-toplevel").rstrip(b"\n"))).resolve()


def is_in_repository() -> bool:
    """Whether the current folder is in a work tree. This needs no git."""
    return any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents))


def _answer(*arguments: str) -> str | None:
    """What git prints for a question to which it may have no answer."""
    done = run(*arguments)
    return None if done.returncode else os.fsdecode(done.stdout).strip() or None


def resolved(revision: str) -> str | None:
    """Return the commit that a revision names, or None."""
    return _answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def has_commits() -> bool:
    return is_in_repository() and resolved("HEAD") is not None


def has_file(commit: str, path: Path) -> bool:
    return not run("cat-file", "-e", f"{commit}:./{os.path.relpath(path)}").returncode


def is_unchanged(path: Path, commit: str = "HEAD") -> bool:
    """Whether a commit has this file as it is now, apart from what git's filters do to it."""
    name = os.path.relpath(path)
    then = _answer("rev-parse", "--verify", "--quiet", f"{commit}:./{name}")
    return then is not None and then == _answer("hash-object", "--", name)


def branches() -> dict[str, tuple[bool, str]]:
    """For each branch's full name: whether it is a remote's, and its name there."""
    listing = os.fsdecode(
        output("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
    )
    found = (re.fullmatch(r"refs/(?:heads|(remotes)/[^/]+)/(.+)", ref) for ref in listing.split())
    return {ref[0]: (bool(ref[1]), ref[2]) for ref in found if ref and ref[2] != "HEAD"}


def current_branch() -> str | None:
    ref = _answer("symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")


def default_of_origin() -> str | None:
    ref = _answer("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    return ref and ref.removeprefix("refs/remotes/origin/")


def common_ancestor(revisions: Sequence[str]) -> str | None:
    """The latest commit of any of these that the work tree builds on, also during a merge."""
    heads = "HEAD", *(_answer("rev-parse", "--verify", "--quiet", "MERGE_HEAD") or "").split()
    found = {own for revision in revisions if (own := _answer("merge-base", revision, *heads))}
    if len(found) > 1:
        return output("merge-base", "--independent", *sorted(found)).decode().split()[0]
    return next(iter(found), None)


def commit_of(revision: str, key: str | None = None) -> str:
    """Return the commit that a revision names.

    `key` is the setting that gave it, or None for an argument of `recoeval diff`.
    """
    if commit := resolved(revision):
        return commit
    place = key or "recoeval diff"
    if (outside := run("rev-parse", "--git-dir", variables={"LC_ALL": "C"})).returncode:
        if b"not a git repository (or any" not in outside.stderr:
            cause = f"git cannot read this repository ({complaint(outside)})"
            raise InputError(cause, place, "correct that, until `git status` works here")
        raise InputError(
            f"{revision!r} is not a {'revision' if key else 'run folder'}, and the current "
            "folder is not in a git repository",
            place,
            "run this in a repository"
            if key
            else "name two run folders, or run it in a repository",
        )
    what = "no git revision" if key else "neither a git revision nor one of two run folders"
    if is_shallow():
        raise InputError(f"{revision!r} is {what} in this shallow clone", place, _UNSHALLOW)
    raise InputError(
        f"{revision!r} is {what}", place, "check the name, or fetch that revision first"
    )


def merge_base(revision: str, key: str | None = None) -> str:
    """Return the common ancestor of a revision and the work tree, also during a merge."""
    if found := common_ancestor([commit_of(revision, key)]):
        return found
    cause, place = f"{revision!r} and HEAD have no commit in common", key or "recoeval diff"
    if is_shallow():
        raise InputError(f"{cause} in this shallow clone", place, _UNSHALLOW)
    both = f", or name both sides: recoeval diff {revision} HEAD"
    raise InputError(cause, place, "name the branch that this one began on" + ("" if key else both))


def files_at(
    commit: str, *paths: str, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The blob of each file below the folder, by its path from there. Links are left out."""
    listing = output(
        "ls-tree", "-r", "-z", commit, "--", *paths, folder=folder, variables=variables
    )
    entries = (entry.partition(b"\t") for entry in listing.split(b"\0"))
    return {
        os.fsdecode(path): details.split()[2].decode()
        for details, _, path in entries
        if details.startswith(REGULAR_FILE)
    }


def content_at(commit: str | None, path: Path) -> bytes | None:
    """Return a file's content at a commit, or None if it is absent. No commit is the work tree."""
    if commit is None:
        return path.read_bytes() if path.is_file() else None
    shown = run("cat-file", "blob", f"{commit}:./{os.path.relpath(path)}")
    return None if shown.returncode else shown.stdout


def local_blobs(folder: Path, blobs: Sequence[str]) -> Generator[bytes | None, None, None]:
    """The content of each blob from one process, and None for one that the clone lacks."""
    # The names come from a file, so git reads ahead while its answers are parsed.
    with TemporaryFile() as asked:
        asked.write("".join(f"{blob}\n" for blob in blobs).encode())
        asked.seek(0)
        with subprocess.Popen(
            ["git", "cat-file", "--batch"],
            cwd=folder,
            env=_environment(NO_FETCH),
            stdin=asked,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as git:
            assert git.stdout is not None
            while header := git.stdout.readline().split():
                if header[1] != b"blob":
                    yield None
                    continue
                content = git.stdout.read(int(header[2]))
                if not git.stdout.read(1):
                    return
                yield content


def changed_files(commits: Sequence[str]) -> set[Path]:
    """The absolute paths that differ between two commits, or between one and the work tree."""
    options = ["-z", "--no-ext-diff", "--no-renames", "--no-relative", "--name-only", *commits]
    index = Path(os.fsdecode(output("rev-parse", "--git-path", "index").rstrip(b"\n")))
    root = repository_root()
    with temporary_folder() as scratch:
        # `git diff` rewrites the index when a file has only been touched, so it gets a copy.
        spare = scratch / "index"
        if index.exists():
            shutil.copy2(index, spare)
        variables = {"GIT_INDEX_FILE": str(spare)}
        listing = output("diff", *options, "--", folder=root, variables=variables)
    return {root / name for name in names(listing)}


def commits_since(commit: str) -> list[tuple[str, str]]:
    """The commits along the first parents to HEAD, oldest first, each with its subject."""
    options = ["--first-parent", "--reverse", "--no-show-signature", "--format=%H %s"]
    lines = output("log", *options, f"{commit}..HEAD", "--").decode(errors="replace")
    return [line.partition(" ")[::2] for line in lines.split("\n") if line]


def last_commit_of(path: Path, start: str = "HEAD") -> str | None:
    """The commit that gave a file the content that it has at `start`, also on a merged branch."""
    return _answer("rev-list", "--max-count=1", start, "--", f":(literal){path}")


def is_shallow() -> bool:
    return output("rev-parse", "--is-shallow-repository").strip() == b"true"


def _environment(variables: Mapping[str, str] | None) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not _MISLEADING.fullmatch(name)}
    return {**kept, "GIT_OPTIONAL_LOCKS": "0", **(variables or {})}
