"""Records the files and packages that a system used, so that its baseline can be traced to it.

Python code is watched as it runs. What native code opens cannot be seen, so a file also counts if
the system's settings or a string in its modules name it.
"""

import ast
import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from recoeval.hosting.hosts import current_launch, current_logs
from recoeval.hosting.recording import is_own
from recoeval.hosting.source_log import SourceLog
from recoeval.io import git
from recoeval.io.folders import expanded
from recoeval.model.hashing import Digest, split_part
from recoeval.model.job import OUTPUTS, Job
from recoeval.model.places import Place, split_glob
from recoeval.model.records.results import OUTSIDE, REWRITTEN, Footprint
from recoeval.model.settings import Settings

# The hash of a file that is not there.
ABSENT = "absent"
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")

# The keys of a case that name what a system reads, where its other files are the exam.
_DATA_KEYS = ("items", "users", "corpus")
_BETWEEN_NAMES = re.compile(r"""[\s=,\[\]'"]+""")
_SITE = re.compile(r"(.*?[\\/](?:site|dist)-packages)[\\/](.+)")
# Even the hash of such a file could confirm a guess of a password.
_SECRET = re.compile(r"\.env.*|.*\.(env|pem|key)|\.?(netrc|token|secrets?|credentials?)(\.\w+)?")
# Libraries keep their downloads and compiled code in these.
LIBRARIES_CACHES = re.compile(r"huggingface|torch|nltk_data|matplotlib|data-gym-cache|models--.*")
_NEVER_INSTALLED = frozenset({"build", "docs", "examples", "scripts", "test", "tests"})
_WEIGHTS = (".bin", ".faiss", ".gguf", ".onnx", ".safetensors")
_FILES_OF_A_FOLDER = 50
_LARGEST_TEXT = 1 << 20


def named_paths(part: Settings) -> Iterator[tuple[str, Path]]:
    return ((key, value) for key, value in part if isinstance(value, Path))


def case_files(job: Job) -> list[Path]:
    return [path for part in (job.case, job.judge) for _, path in named_paths(part)]


def system_data(job: Job) -> dict[str, Place]:
    """The case's tables that are given to the system, by key."""
    paths = dict(job.case)
    if job.case.type == "beir":
        return {"path": paths["path"] / "corpus.jsonl"}
    return {key: paths[key] for key in _DATA_KEYS if isinstance(paths.get(key), Place)}


def has_own_code(job: Job) -> bool:
    return any(part.type in ("python", "command") for part in job.system.parts.values())


def footprint_of(job: Job, programs: SourceLog) -> Footprint:
    """What the job's system has just used. `programs` is the log of its commands."""
    places, kinds = _Places(job), {part.type for part in job.system.parts.values()}
    logs = [programs, *(current_logs() if "python" in kinds else ())]
    modules = {Path(path) for log in logs for path in log.modules}
    written = {Path(path) for log in logs for path in log.written}
    read = {Path(path) for log in logs for path in log.files}
    installed = {path for log in logs for path in log.installed}
    named = set(places.named_by(job))
    for module in modules:
        words, imported = _strings_and_imports(module)
        named.update(places.files_named(words, module.parent, {path.parent for path in read}))
        specs = map(PathFinder.find_spec, imported)
        installed |= {spec.origin for spec in specs if spec and spec.origin}
    sources, packages = _installed(installed, places)
    used = {path: path for path in modules | read | (named - written)} | sources
    files = {
        name: REWRITTEN
        if path in written or _is_newer(path, programs.since_ns)
        else hash_of(used.get(path, path))
        for path, name in places.names(used, 1 if job.redact else _FILES_OF_A_FOLDER).items()
    }
    built = places.names(written - read, 1 if job.redact else _FILES_OF_A_FOLDER).values()
    data = [*system_data(job).values(), *filter(None, [getattr(job.provider, "cassette", None)])]
    local = (split_part(path)[0].absolute() for path in data if isinstance(path, Path))
    tables = {places.name(file): file for file in local}
    return Footprint(
        files=dict(sorted(files.items())),
        data={name: hash_of(file) for name, file in tables.items() if not name.startswith(OUTSIDE)},
        packages=dict(sorted(packages.items())),
        built=tuple(sorted(set(built))),
        is_whole="http" not in kinds and ("command" not in kinds or bool(programs.modules)),
    )


def _is_newer(path: Path, since_ns: int) -> bool:
    """Whether a data file was written during the run, as native code may do unseen."""
    return path.suffix != ".py" and since_ns < path.stat().st_mtime_ns <= time.time_ns()


def hash_of(path: Path) -> str:
    """A short hash of a file, a folder or a glob, whichever line endings git gave it."""
    try:
        if split_glob(path)[1]:
            return Digest("glob").texts(list(map(hash_of, expanded(path)))).hex()[:16]
        if path.is_dir():
            listing = [[own.relative_to(path).as_posix(), hash_of(own)] for own in _below(path)]
            return Digest("folder").texts(listing).hex()[:16]
        found = path.stat()
        if found.st_size <= _LARGEST_TEXT:
            return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
        return _large_hash(path.resolve(), found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    except OSError:
        return ABSENT


@lru_cache(maxsize=256)
def _large_hash(path: Path, *stamp: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _below(folder: Path) -> list[Path]:
    found = []
    for parent, children, files in os.walk(folder):
        children[:] = [name for name in children if name[0] != "." and name != "__pycache__"]
        found += [Path(parent, name) for name in files if name[0] != "."]
    return sorted(found, key=Path.as_posix)


class _Places:
    """Names files by their path from the folder in which the system ran, which may be a copy."""

    def __init__(self, job: Job) -> None:
        here = Path.cwd()
        self.folder = current_launch().folder or here
        self.tree = next((own for own in (here, *here.parents) if (own / ".git").exists()), here)
        self.root = Path(os.path.normpath(self.folder / os.path.relpath(self.tree, here)))
        others = *case_files(job), OUTPUTS, job.drift.dir, *filter(None, [job.output.dir])
        self._others = {self.name(own.absolute()) for path in others for own in expanded(path)}

    def name(self, path: Path) -> str:
        path = Path(os.path.normpath(path))
        for root, start in ((self.root, self.folder), (self.tree, Path.cwd())):
            if path.is_relative_to(root):
                return Path(os.path.relpath(path, start)).as_posix()
        return f"{OUTSIDE}{path.name}"

    def names(self, paths: Iterable[Path], most: int) -> dict[Path, str]:
        """The names of the system's own files. A folder stands for more than `most` data files."""
        kept = {path: name for path in paths if self._is_systems(path, name := self.name(path))}
        counts = Counter(path.parent for path in kept if path.suffix != ".py")
        for folder in (folder for folder, count in counts.items() if count > most):
            name = self.name(folder)
            holds_others = any(Path(own).is_relative_to(name) for own in self._others)
            if not (holds_others or self.folder.is_relative_to(folder) or OUTSIDE in name):
                kept = {p: n for p, n in kept.items() if p.parent != folder or p.suffix == ".py"}
                kept[folder] = name
        return kept

    def _is_systems(self, path: Path, name: str) -> bool:
        is_secret = path.suffix != ".py" and _SECRET.fullmatch(path.name.lower())
        if is_secret or not os.path.isfile(path):  # noqa: PTH113
            return False
        if path.parent.name in ("bin", "Scripts") and (path.parents[1] / "pyvenv.cfg").exists():
            return False
        real = path.resolve()
        if not real.suffix[1:].isalpha() and os.access(real, os.X_OK):
            # An interpreter differs between machines. A program of the repository counts.
            return real.is_relative_to(self.root) or real.is_relative_to(self.tree)
        if name.startswith(OUTSIDE):
            is_library = any(map(LIBRARIES_CACHES.fullmatch, path.parts))
            return is_own(str(path)) and not is_library and ".config" not in path.parts
        within = name, *(own.as_posix() for own in Path(name).parents[:-1])
        return path.suffix == ".py" or self._others.isdisjoint(within)

    def named_by(self, job: Job) -> Iterator[Path]:
        for part in job.system.parts.values():
            given = [value for key, value in part if key in ("params", "argv")]
            words = [own for text in _texts(given) for own in {text, *_BETWEEN_NAMES.split(text)}]
            paths = [split_part(path)[0].absolute() for _, path in named_paths(part)]
            for path in (*paths, *(self.folder / os.path.expanduser(own) for own in words)):  # noqa: PTH111
                is_within = not self.name(path).startswith(OUTSIDE) and self.name(path).strip("./")
                yield from _below(path) if is_within and os.path.isdir(path) else [path]  # noqa: PTH112

    def files_named(self, words: set[str], beside: Path, read_from: set[Path]) -> Iterator[Path]:
        """The files that strings name, also in parts as in `Path("models") / "weights.onnx"`.

        If Python read from a folder that is named, as from a model's, the weights there count.
        """
        folders, files = {self.folder, beside}, {word for word in words if "." in word}
        for depth in range(3):
            paths = {os.path.normpath(own / word) for own in folders for word in files}
            yield from map(Path, filter(os.path.isfile, paths))
            below = {os.path.normpath(own / word) for own in folders for word in words if depth < 2}
            folders = {Path(own) for own in below if os.path.isdir(own)}  # noqa: PTH112
            folders = {own for own in folders if own.is_relative_to(self.root)}
            for folder in (folders & read_from) - {self.folder, *self.folder.parents}:
                yield from (own for own in folder.iterdir() if own.suffix in _WEIGHTS)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(entry)


def _strings_and_imports(module: Path) -> tuple[set[str], set[str]]:
    """The imports matter where a package was loaded before the module, and so went unseen."""
    strings, imports = set(), set()
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.add(node.value)
            elif isinstance(node, ast.Import):
                imports |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imports.add(node.module.partition(".")[0])
    return {own for own in strings if own.strip("./") and len(own) < 255}, imports - {"recoeval"}


def _installed(paths: Iterable[str], places: _Places) -> tuple[dict[Path, Path], dict[str, str]]:
    """The installed copy of each file of the repository, and the versions of all other packages."""
    found = [(Path(own[1]), Path(own[2])) for own in map(_SITE.match, paths) if own]
    roots = source_roots(places.root, _project_files(places.tree)) if found else []
    sources, others = {}, dict[Path, set[str]]()
    for site, file in found:
        if source := next((root / file for root in roots if (root / file).is_file()), None):
            sources[source] = site / file
        elif not file.parts[0].endswith("-info"):
            others.setdefault(site, set()).add(file.parts[0])
    return sources, {n: v for site, tops in others.items() for n, v in _versions(site, tops)}


def _project_files(tree: Path) -> list[str]:
    if not git.is_in_repository():
        return []
    patterns = (f":(glob)**/{name}" for name in PROJECT_FILES)
    return git.names(git.run("ls-files", "-z", "--", *patterns, folder=tree).stdout)


def source_roots(root: Path, project_files: Iterable[str]) -> list[Path]:
    """The folders from which a package of the repository could have been installed."""
    found: list[Path] = []
    for file in (root / name for name in project_files if (root / name).is_file()):
        words = {"src", *re.findall(r"\w[\w/-]*", file.read_text(errors="replace"))}
        named = {own for word in words for own in (Path(word), Path(word).parent)}
        for own in sorted(named, reverse=True):
            is_root = not os.path.exists(file.parent / own / "__init__.py")  # noqa: PTH110
            if is_root and _NEVER_INSTALLED.isdisjoint(own.parts):
                found += filter(os.path.isdir, [file.parent / own])
    return found


def _versions(site: Path, tops: set[str]) -> Iterator[tuple[str, str]]:
    """`importlib.metadata` would parse the list of every installed file, which takes a second."""
    infos = {
        own.name.partition("-")[0].removesuffix(".dist").lower(): own for own in site.glob("*-info")
    }
    names = {top.removesuffix(".py").lower(): top for top in tops}
    owners = infos.keys() & names.keys()
    if starts := [f"\n{top}".encode() for name, top in names.items() if name not in owners]:
        for name, info in infos.items():
            with suppress(OSError):
                listed = b"\n" + (info / "RECORD").read_bytes()
                if any(start + end in listed for start in starts for end in (b"/", b",")):
                    owners.add(name)
    for name in owners - {"recoeval"}:
        for file in (infos[name] / "METADATA", infos[name] / "PKG-INFO"):
            with suppress(OSError):
                if version := re.search(rb"^Version: *(\S+)", file.read_bytes(), re.MULTILINE):
                    yield name, version[1].decode(errors="replace")
