"""Makes a temporary copy of a revision's tracked files, and runs a system from it.

The run records which files it used. Nothing in the work tree or in git changes.
"""

import json
import os
import shutil
import site
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from recoeval.hosting import recording
from recoeval.hosting.launch import Launch
from recoeval.hosting.redirect import sitecustomize
from recoeval.io import git
from recoeval.io.files import temporary_folder
from recoeval.model.errors import InputError
from recoeval.model.hashing import split_part
from recoeval.model.job import OUTPUTS, Job, System
from recoeval.model.progress import stage
from recoeval.model.records.results import Results
from recoeval.model.settings import Settings
from recoeval.pipeline.workspace import NewSide

# The index is a temporary one, and none of git's extensions may write beside the real one.
_LEAVE_NO_TRACE = (
    *("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"),
    *("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"),
)
_SUBMODULE = b"160000"
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store")

Part = TypeVar("Part", bound=Settings)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LOG = "used.jsonl"


@dataclass(frozen=True)
class Checkout:
    """`tree` is the repository's root and `copy` that of the revision. `scratch` lies beside it.

    `shared` are the untracked files and folders, and `data` the case's files. The copy has links
    to both. All three of these are paths in the work tree.
    """

    tree: Path
    copy: Path
    scratch: Path
    shared: tuple[Path, ...]
    data: tuple[Path, ...]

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


@contextmanager
def checked_out(
    commit: str, data: Iterable[Path] = (), from_work_tree: Collection[Path] = ()
) -> Iterator[Checkout]:
    """`from_work_tree` are tracked files to take as they are now, or to leave out if deleted."""
    tree = git.repository_root()
    with temporary_folder() as scratch:
        copy = scratch / "copy" / tree.name
        untracked = _copy_tracked(tree, commit, copy, scratch)
        for path in from_work_tree:
            _replace(copy / path.relative_to(tree), path)
        own_data = tuple(_data_within(tree, data))
        for path in own_data:
            _remove(copy / path.relative_to(tree))
        linked = [
            link
            for path in (*own_data, *untracked)
            if not scratch.is_relative_to(path)
            for link in _linked(copy / path.relative_to(tree), path)
        ]
        shared = tuple(sorted(set(linked) - set(own_data)))
        checkout = Checkout(tree, copy, scratch, shared, own_data)
        checkout.current_folder.mkdir(parents=True, exist_ok=True)
        yield checkout


@stage("copying the old revision")
def _copy_tracked(tree: Path, commit: str, copy: Path, scratch: Path) -> list[Path]:
    """Returns the work tree's untracked paths. `git archive` would obey export-ignore."""
    copy.mkdir(parents=True, exist_ok=True)
    index = scratch / "index"
    variables = {"GIT_INDEX_FILE": str(index)}
    for step in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={copy}/")):
        done = git.run(*_LEAVE_NO_TRACE, *step, folder=tree, variables=variables)
        if done.returncode:
            cause = f"git cannot copy {commit[:12]}: {done.stderr.decode(errors='replace').strip()}"
            raise InputError(cause, str(tree), "fetch that revision, with its submodules")
    entries = git.output("ls-files", "--stage", "-z", folder=tree, variables=variables).split(b"\0")
    index.unlink(missing_ok=True)
    others = "--others", "--directory", "--no-empty-directory"
    untracked = [tree / n for n in git.names(git.output("ls-files", "-z", *others, folder=tree))]
    for entry in (entry for entry in entries if entry.startswith(_SUBMODULE)):
        name = os.fsdecode(entry.partition(b"\t")[2])
        if (tree / name / ".git").exists():
            untracked += _copy_tracked(tree / name, entry.split()[1].decode(), copy / name, scratch)
    return untracked


def _data_within(tree: Path, paths: Iterable[Path]) -> Iterator[Path]:
    """Of a folder that also holds code, each file but the code."""
    for given in paths:
        file = Path(os.path.abspath(split_part(given)[0]))  # noqa: PTH100
        if not file.is_relative_to(tree) or not file.exists() or Path.cwd().is_relative_to(file):
            continue
        if file.is_dir() and any(file.rglob("*.py")):
            yield from (own for own in file.rglob("*") if own.is_file() and own.suffix != ".py")
        else:
            yield file


def _linked(link: Path, path: Path) -> Iterator[Path]:
    """What the revision has stays, also where the work tree no longer tracks it."""
    if path.name in _CACHES:
        return
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
        yield path
    elif path.is_dir() and link.is_dir() and link.resolve() != path.resolve():
        for child in path.iterdir():
            yield from _linked(link / child.name, child)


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


class Ran(NamedTuple):
    """`used` has the paths that its Python processes logged, by the kind of line."""

    results: Results
    used: dict[str, list[str]]


def named_paths(part: Settings) -> Iterator[tuple[str, Path]]:
    return ((key, value) for key, value in part if isinstance(value, Path))


def case_files(job: Job) -> list[Path]:
    return [path for part in (job.case, job.judge) for _, path in named_paths(part)]


def system_files(job: Job) -> list[Path]:
    parts = *job.system.parts.values(), job.provider
    return [path for part in parts for _, path in named_paths(part)]


def run_from(checkout: Checkout, job: Job, side: NewSide, python: Path | None) -> Ran:
    """`job` has the system to run. It is measured and judged as the new side is."""
    launch = launch_for(checkout, job, python, checkout.scratch / _LOG)
    results = side.workspace.measure_instead(side.job, in_copy(checkout, job), launch)
    used = defaultdict(list)
    if (checkout.scratch / _LOG).exists():
        for kind, path in map(json.loads, (checkout.scratch / _LOG).read_bytes().splitlines()):
            used[kind].append(path)
    return Ran(results, used)


def in_copy(checkout: Checkout, job: Job) -> Job:
    """With each file that its system names taken from the copy."""

    def moved(system: System) -> System:
        retriever, strategy = _moved(checkout, system.retriever), _moved(checkout, system.strategy)
        return replace(system, retriever=retriever, strategy=strategy)

    return replace(
        job,
        system=moved(job.system),
        reseeded={seed: moved(system) for seed, system in job.reseeded.items()},
        provider=_moved(checkout, job.provider),
    )


def _moved(checkout: Checkout, part: Part) -> Part:
    changes: dict[str, object] = {key: checkout.in_copy(path) for key, path in named_paths(part)}
    for key, value in part:
        # A local model is a folder, or else a name on the hub.
        if (
            key.endswith("model")
            and isinstance(value, str)
            and getattr(part, "type", "") == "local"
        ):
            if (folder := checkout.in_copy(Path(value))).exists() or Path(value).exists():
                changes[key] = str(folder)
        elif key == "argv":
            tree, copy = f"{checkout.tree}{os.sep}", f"{checkout.copy}{os.sep}"
            changes[key] = tuple(word.replace(tree, copy) for word in value)
    return part.model_copy(update=changes)


def launch_for(checkout: Checkout, job: Job, python: Path | None, log: Path | None) -> Launch:
    """Without a `log`, nothing watches the code, and so nothing slows it down."""
    interpreter = python and _interpreter(python)
    targets = [getattr(part, "target", "") for part in job.system.parts.values()]
    settings = {
        "tree": str(checkout.tree),
        "copy": str(checkout.copy),
        "log": str(log or os.devnull),
        "projects": list(map(str, _projects(checkout.copy))),
        "targets": [_module_of(target) for target in targets if target],
        "recording": recording.__file__,
        "python": list(sys.version_info[:2]),
        "fallback": site.getsitepackages() if interpreter else [],
    }
    search = {
        name: [str(checkout.in_copy(Path(entry))) for entry in entries if entry]
        for name in ("PATH", "PYTHONPATH")
        for entries in [os.environ.get(name, "").split(os.pathsep)]
    }
    search["PYTHONPATH"].insert(0, str(Path(sitecustomize.__file__).parent))
    search["PATH"][:0] = [str(interpreter.parent)] if interpreter else []
    environment = {name: os.pathsep.join(entries) for name, entries in search.items()} | {
        sitecustomize.VARIABLE: json.dumps(settings),
        "PWD": str(checkout.current_folder),
        # Shared modules lie in the work tree.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return Launch(checkout.current_folder, interpreter, environment=environment)


def _module_of(target: str) -> str:
    module = target.partition(":")[0] if ":" in target else target.rpartition(".")[0]
    return module.removesuffix(".py").removeprefix("./").replace("/", ".")


def _interpreter(given: Path) -> Path:
    path = given / "bin" / "python" if given.is_dir() else given
    if not os.access(path, os.X_OK):
        fix = "name a Python program, or the folder of a virtual environment"
        raise InputError(f"{path} is no program", "drift.python", fix)
    return path.absolute()


def _projects(copy: Path) -> Iterator[Path]:
    """The folders from which a package of the repository could have been installed."""
    for folder, children, files in os.walk(copy):
        children.sort()
        if any(name in files for name in _PROJECT_FILES):
            yield from (Path(folder) / "src", Path(folder))
