"""Makes a temporary copy of a revision's tracked files, with its LFS files and submodules.

Untracked files are linked into it, so both sides share them. Nothing in the work tree changes.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from recoeval.io import git
from recoeval.io.files import temporary_folder
from recoeval.io.folders import expanded, lies_in
from recoeval.model.errors import InputError
from recoeval.model.hashing import hash_path, split_part
from recoeval.model.job import OUTPUTS
from recoeval.model.places import split_glob
from recoeval.model.progress import stage
from recoeval.model.records.verdict import Check, Note

# The index is a temporary one, and none of git's extensions may write beside the real one. LFS
# would install hooks.
_LEAVE_NO_TRACE = tuple(
    word
    for setting in (
        *("core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=false"),
        f"core.hooksPath={os.devnull}",
        *("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false"),
    )
    for word in ("-c", setting)
)
_SUBMODULE, _LINK = b"160000", b"120000"
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store")
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size (\d+)")
_LARGEST_POINTER = 1024
_NAMES_IN_A_CALL = 200
_INIT_SUBMODULES = "git submodule update --init --recursive"
# Settings that git does not track, and that a command such as `dvc pull` needs.
_LOCAL_SETTINGS = re.compile(r"\.env.*|.*\.local")


class NoComparisonError(Exception):
    """The old side cannot stand as a baseline. `is_new` says that it does not exist."""

    def __init__(self, code: str, text: str, *, is_new: bool = False) -> None:
        super().__init__(text)
        self.note, self.is_new = Note(code, text), is_new

    @property
    def check(self) -> Check:
        return Check.not_made(*self.note, "no-baseline" if self.is_new else "incomparable")


@dataclass(frozen=True)
class Checkout:
    """`tree` is the repository's root and `copy` that of the revision. `scratch` lies beside it.

    `shared` are the untracked files and folders, and `data` the case's files. The copy has links
    to both. `lacking` has the files and submodules that this clone cannot supply, each with the
    command that fetches it. All of these are paths in the work tree.
    """

    tree: Path
    copy: Path
    scratch: Path
    commit: str
    shared: list[Path] = field(default_factory=list)
    data: list[Path] = field(default_factory=list)
    lacking: dict[Path, str] = field(default_factory=dict)

    @property
    def current_folder(self) -> Path:
        return self.in_copy(Path.cwd())

    def in_copy(self, path: Path) -> Path:
        """A path outside the repository stays. A tracked link is the revision's own link."""
        whole = Path(os.path.abspath(path))  # noqa: PTH100
        for spelling in (whole, whole.resolve()):
            if spelling.is_relative_to(self.tree):
                return self.copy / spelling.relative_to(self.tree)
        return whole

    def in_tree(self, path: Path) -> Path:
        return self.tree / path.relative_to(self.copy) if path.is_relative_to(self.copy) else path

    def is_shared(self, path: Path) -> bool:
        """Whether both sides get the very same file for this path, and it is not the case's."""
        file = split_part(self.in_copy(path))[0]
        is_data = any(self.in_tree(file).is_relative_to(own) for own in self.data)
        return file.exists() and not file.resolve().is_relative_to(self.copy) and not is_data

    def name(self, path: Path) -> str:
        """From the repository's root."""
        path = self.in_tree(path)
        return (path.relative_to(self.tree) if path.is_relative_to(self.tree) else path).as_posix()

    @property
    def notable_shared(self) -> list[Path]:
        """Without recoeval's own folders and Python's environments."""
        return [
            path
            for path in self.shared
            if path.name != OUTPUTS.name
            and path.suffix != ".egg-info"
            and not (path / "pyvenv.cfg").exists()
            and self.is_shared(path)
        ]

    def check_has(self, paths: Iterable[Path] | None, revision: str) -> None:
        """Refuse a copy that lacks one of these paths of the work tree. None stands for all."""
        wanted = None if paths is None else list(paths)
        for path, fetch in self.lacking.items():
            if wanted is None or any(_overlap(path, own) for own in wanted):
                text = f"This clone lacks {self.name(path)} as it was at {revision}. Run `{fetch}`."
                raise NoComparisonError("not-fetched", text)


def _overlap(one: Path, other: Path) -> bool:
    return lies_in(one, other) or other.is_relative_to(one)


@contextmanager
def _empty_copy(commit: str) -> Iterator[Checkout]:
    tree = git.repository_root()
    with temporary_folder() as scratch:
        yield Checkout(tree, scratch / "copy" / tree.name, scratch, commit)


@contextmanager
def copy_of(commit: str, paths: Collection[Path]) -> Iterator[Checkout]:
    """A copy of only these absolute paths and globs, with nothing shared."""
    wanted = set(paths)
    above = {own for path in wanted for own in path.parents}
    globs = [path for path in wanted if split_glob(path)[1]]

    def is_wanted(path: Path) -> bool:
        is_named = path in above or not wanted.isdisjoint([path, *path.parents])
        return is_named or any(lies_in(path, own) for own in globs)

    with _empty_copy(commit) as checkout:
        _copy_tracked(checkout, is_wanted)
        # A tracked link needs what it leads to.
        ends = {checkout.in_tree(checkout.in_copy(path).resolve()) for path in wanted} - wanted
        if ends:
            _copy_tracked(checkout, lambda own: any(_overlap(own, end) for end in ends))
        yield checkout


@contextmanager
def checked_out(
    commit: str,
    data: Collection[Path] = (),
    from_work_tree: Collection[Path] = (),
    *,
    tables: Iterable[Path] = (),
    hidden: Collection[Path] = (),
    set_up: Callable[[Checkout], None] | None = None,
    suffixes: tuple[str, ...] | None = None,
) -> Iterator[Checkout]:
    """A copy in which a system can run.

    data            Today's files and folders, which replace the revision's.
    tables          The same, but where rows were edited or removed, the revision's stay.
    from_work_tree  Tracked files to take as they are now, or to leave out if deleted.
    hidden          Untracked files and folders that the copy does not get.
    set_up          Called before anything in the copy leads to the work tree.
    suffixes        Copy only the tracked files that end so.
    """
    with _empty_copy(commit) as checkout:
        tree = checkout.tree

        def copied(path: Path) -> Path:
            return checkout.copy / path.relative_to(tree)

        is_wanted = (lambda own: own.suffix in suffixes or own.is_dir()) if suffixes else None
        untracked = _copy_tracked(checkout, is_wanted)
        for path in from_work_tree:
            _replace(copied(path), path)
            checkout.lacking.pop(path, None)
        tables = list(_data_within(tree, tables))
        grown = (path for path in tables if _has_only_grown(copied(path), path))
        checkout.data.extend(dict.fromkeys([*_data_within(tree, data), *grown]))
        # A file that today's glob no longer finds is no part of the data.
        for path in (own for own in data if split_glob(own)[1]):
            for old in expanded(checkout.in_copy(path)):
                if old.is_relative_to(checkout.copy) and not checkout.in_tree(old).exists():
                    _remove(old)
        checkout.current_folder.mkdir(parents=True, exist_ok=True)
        if set_up is not None:
            settings = (path for path in untracked if _LOCAL_SETTINGS.fullmatch(path.name))
            for path in (*checkout.data, *filter(Path.is_file, settings)):
                _replace(copied(path), path.resolve())
            _make_repository(checkout)
            set_up(checkout)
        for path in checkout.data:
            _remove(copied(path))
            checkout.lacking.pop(path, None)
        linked = {
            link
            for path in (*checkout.data, *tables, *untracked)
            if not checkout.scratch.is_relative_to(path)
            for link in _linked(copied(path), path, hidden)
        }
        checkout.shared.extend(sorted(linked - set(checkout.data)))
        yield checkout


@stage("copying the old revision")
def _copy_tracked(checkout: Checkout, is_wanted: Callable[[Path], bool] | None) -> list[Path]:
    """Returns the work tree's untracked paths. `git archive` would obey export-ignore."""
    index = checkout.scratch / "index"
    variables = {"GIT_INDEX_FILE": str(index)}
    untracked: list[Path] = []
    repositories = [(checkout.tree, checkout.commit)]
    for tree, commit in repositories:
        copy = checkout.copy / tree.relative_to(checkout.tree)
        copy.mkdir(parents=True, exist_ok=True)
        step = partial(_git_step, tree, commit, variables)
        step("read-tree", commit)
        listing = git.output("ls-files", "--stage", "-z", folder=tree, variables=variables)
        entries = {
            os.fsdecode(name): details.split()
            for details, _, name in (line.partition(b"\t") for line in listing.split(b"\0") if line)
            if is_wanted is None or is_wanted(tree / os.fsdecode(name))
        }
        names, size = list(entries), _NAMES_IN_A_CALL
        some = (("--", *names[at : at + size]) for at in range(0, len(names), size))
        for chosen in some if is_wanted else [("--all",)]:
            step("checkout-index", "--force", f"--prefix={copy}/", *chosen)
        index.unlink(missing_ok=True)
        others = git.output(
            "ls-files", "-z", "--others", "--directory", "--no-empty-directory", folder=tree
        )
        untracked += [tree / name for name in git.names(others)]
        for name, (mode, content, _) in entries.items():
            if mode == _LINK:
                _keep_within(checkout, copy / name)
            elif mode != _SUBMODULE:
                _fill_from_lfs(checkout, tree, commit, name)
            elif (tree / name / ".git").exists() and _has_commit(tree / name, content.decode()):
                repositories.append((tree / name, content.decode()))
            else:
                place = os.path.relpath(tree / name)
                fetch = f"git -C {place} fetch origin {content.decode()}"
                is_there = (tree / name / ".git").exists()
                checkout.lacking[tree / name] = fetch if is_there else _INIT_SUBMODULES
    return untracked


def _git_step(tree: Path, commit: str, variables: dict[str, str], *arguments: str) -> None:
    done = git.run(*_LEAVE_NO_TRACE, *arguments, folder=tree, variables=variables)
    if done.returncode:
        cause = f"git cannot copy {commit[:12]}: {done.stderr.decode(errors='replace').strip()}"
        raise InputError(cause, str(tree), "fetch that revision")


def _has_commit(repository: Path, commit: str) -> bool:
    return not git.run("cat-file", "-e", f"{commit}^{{tree}}", folder=repository).returncode


def _keep_within(checkout: Checkout, link: Path) -> None:
    """A tracked link with the work tree's full path would lead the old side to today's files."""
    if link.is_symlink() and (end := link.readlink()).is_absolute():
        link.unlink()
        link.symlink_to(checkout.in_copy(end))


def _fill_from_lfs(checkout: Checkout, tree: Path, commit: str, name: str) -> None:
    """Replace a pointer by its file, from this clone's LFS store, the work tree or the origin."""
    file = checkout.copy / (tree / name).relative_to(checkout.tree)
    pointer = file.stat().st_size <= _LARGEST_POINTER and _LFS_POINTER.match(file.read_bytes())
    if not pointer:
        return
    oid, size = pointer[1].decode(), int(pointer[2])
    stored = _lfs_store(tree) / oid[:2] / oid[2:4] / oid
    for source in (stored, tree / name):
        with suppress(OSError):
            if source.stat().st_size == size and (source is stored or hash_path(source) == oid):
                shutil.copyfile(source, file)
                return
    # A fresh clone has only today's files. One that the user left as a pointer stays so.
    if not ((tree / name).is_file() and filecmp.cmp(tree / name, file, shallow=False)):
        fetch = "lfs", "fetch", f"--include={name}", "origin", commit
        git.run(*fetch, folder=tree, variables={"GIT_TERMINAL_PROMPT": "0"})
        if stored.is_file():
            shutil.copyfile(stored, file)
            return
    checkout.lacking[tree / name] = f"git lfs fetch origin {commit}"


@cache
def _lfs_store(tree: Path) -> Path:
    chosen = os.fsdecode(git.run("config", "lfs.storage", folder=tree).stdout.strip())
    return _git_folder(tree) / (chosen or "lfs") / "objects"


def _git_folder(tree: Path) -> Path:
    return tree / os.fsdecode(git.output("rev-parse", "--git-common-dir", folder=tree).strip())


def _make_repository(checkout: Checkout) -> None:
    """Make the copy a repository at its commit, as `dvc pull` needs. It borrows the objects."""
    step = partial(_git_step, checkout.copy, checkout.commit, {})
    step("init", "--quiet", "--template=")
    borrowed = checkout.copy / ".git/objects/info/alternates"
    borrowed.parent.mkdir(parents=True, exist_ok=True)
    borrowed.write_bytes(os.fsencode(_git_folder(checkout.tree) / "objects") + b"\n")
    step("update-ref", "--no-deref", "HEAD", checkout.commit)
    step("read-tree", "HEAD")


def _data_within(tree: Path, paths: Iterable[Path]) -> Iterator[Path]:
    """Of a folder that also holds code, each file but the code."""
    for given in (own for path in paths for own in expanded(path)):
        file = Path(os.path.abspath(given))  # noqa: PTH100
        if not file.is_relative_to(tree) or not file.exists() or Path.cwd().is_relative_to(file):
            continue
        if file.is_dir() and any(file.rglob("*.py")):
            yield from (own for own in file.rglob("*") if own.is_file() and own.suffix != ".py")
        else:
            yield file


def _has_only_grown(old: Path, new: Path) -> bool:
    if old.is_dir():
        return all(_has_only_grown(own, new / own.name) for own in old.iterdir())
    if not old.exists() or not new.is_file():
        return not old.exists()
    before, after = old.read_bytes(), new.read_bytes()
    return before == after or set(before.splitlines()) <= set(after.splitlines())


def _linked(link: Path, path: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """What the revision has stays, also where the work tree no longer tracks it."""
    if path.name in _CACHES or path in hidden:
        return
    if not os.path.lexists(link) and path.is_dir() and any(path in own.parents for own in hidden):
        link.mkdir(parents=True)
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
        yield path
    elif path.is_dir() and link.is_dir() and link.resolve() != path.resolve():
        for child in path.iterdir():
            yield from _linked(link / child.name, child, hidden)


def _replace(copied: Path, path: Path) -> None:
    _remove(copied)
    if os.path.lexists(path):
        copied.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, copied, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        else:
            shutil.copy2(path, copied, follow_symlinks=False)


def _remove(copied: Path) -> None:
    """Never through a link, which could lead back into the work tree."""
    if copied.parent.resolve() != copied.parent:
        return
    if copied.is_dir() and not copied.is_symlink():
        shutil.rmtree(copied)
    elif os.path.lexists(copied):
        copied.unlink()
