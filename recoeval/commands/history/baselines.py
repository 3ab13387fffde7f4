"""Each baseline's versions in git, followed through renames, and then in the work tree."""

import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson

from recoeval.commands.history.series import Findings, Series, utc
from recoeval.io import git
from recoeval.io.files import safe_name
from recoeval.model.errors import InputError
from recoeval.model.job import DriftSettings
from recoeval.model.records.results import Baseline, BaselineHead
from recoeval.model.records.studies import Origin
from recoeval.stats.differences import Paired
from recoeval.store.baseline_file import BASELINE_FILE, baseline_from, head_from
from recoeval.store.baselines import LOCAL

_USUAL_FILE = re.compile(r"(^|/)seed--?\d+\.json$")
_SHALLOW = (
    "This clone is shallow, so its history starts late. `git fetch --unshallow` gets the rest."
)
_UNCOMMITTED = Origin(
    source="uncommitted",
    path="",
    commit=None,
    dirty=True,
    time="",
    subject=None,
    status=None,
    verdict=None,
)

OPENING_BYTES = 4096
_OPENING = re.compile(rb'"format":\s*\d+,\s*(<<<<<<< .*\s*)?"name":.*\s*"experiment":')
_END_OF_HEAD = re.compile(rb',\r?\n  "columns":')
_LFS_POINTER = b"version https://git-lfs"

_COMMIT_MARK = b"\x01"
# Each of these overrules a setting that would change what `git log` prints.
_LOG = (
    *("log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "--no-follow"),
    *("--root", "-c", "--full-history", "--date-order", "--no-color", "--no-notes"),
    *("--no-show-signature", "--encoding=UTF-8", "--format=%x01%H %ct %s"),
)


def read_baselines(folder: Path | None) -> Findings:
    """Those in `folder`, or else wherever they lie below the current folder."""
    place = (folder or Path()).expanduser().resolve()
    repository = GitHistory.around(place)
    top, committed = repository.top, repository.files()
    below = "".join(f"{part}/" for part in place.relative_to(top).parts)
    on_disk = sorted({*repository.work_tree_files(), *committed})
    own = {path for path in on_disk if path.startswith(below) and _is_baseline(top / path)}
    root = below if folder else f"{below}{DriftSettings.model_fields['dir'].default.as_posix()}/"

    def is_wanted(path: str) -> bool:
        if path.startswith(root):
            return True
        is_usual = path in own or (path.startswith(below) and _USUAL_FILE.search(path) is not None)
        return is_usual and f"/{LOCAL.as_posix()}/" not in f"/{path}"

    reader = _VersionReader(top, root)
    if repository.is_shallow:
        reader.found.note("shallow", _SHALLOW)
    commits = _touching(repository.commits(committed), is_wanted)[::-1]
    blobs = [change.written for commit in commits for change in commit.changes if change.written]
    with closing(repository.contents(blobs)) as contents:
        for commit in commits:
            reader.take_commit(commit, contents)
    reader.take_work_tree(filter(is_wanted, on_disk))
    return reader.finish(is_wanted)


def _is_baseline(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return opens_like_a_baseline(stream.read(OPENING_BYTES))
    return False


# The past of a repository's JSON files, read with a fixed number of git processes.


class FileChange(NamedTuple):
    """The path is from the repository's top. A blob is None where the file is absent."""

    path: str
    before: str | None
    after: str | None

    @property
    def written(self) -> str | None:
        """None for a deletion, and for a change of the file's mode alone."""
        return None if self.after == self.before else self.after


class Commit(NamedTuple):
    id: str
    seconds: int
    subject: str
    changes: list[FileChange]


def _touching(commits: list[Commit], is_wanted: Callable[[str], bool]) -> list[Commit]:
    """Newest first. A file that went when a wanted one came may be its former place."""
    former: set[str] = set()
    touching = []
    for commit in commits:
        own = [
            change for change in commit.changes if change.path in former or is_wanted(change.path)
        ]
        if any(change.before is None for change in own):
            former.update(change.path for change in commit.changes if change.after is None)
            own = [c for c in commit.changes if c.path in former or is_wanted(c.path)]
        if own:
            touching.append(commit._replace(changes=own))
    return touching


class _VersionReader:
    """Takes the steps of a history oldest first. Paths are from the repository's top."""

    def __init__(self, top: Path, root: str) -> None:
        self.found = Findings()
        self._top, self._root = top, root
        # A deleted baseline keeps its entry, and so goes on where it is accepted again.
        self._at: dict[str, Series] = {}
        self._deleted: dict[Series, str] = {}
        self._places: dict[Series, list[str]] = {}

    def take_commit(self, commit: Commit, contents: Iterator[bytes | None]) -> None:
        origin = replace(
            _UNCOMMITTED,
            source="commit",
            commit=commit.id,
            dirty=False,
            time=utc(commit.seconds),
            subject=commit.subject,
        )
        where = f"in commit {commit.id[:10]}"
        heads = {
            change.path: head
            for change in commit.changes
            if change.written and (head := self._head(change.path, next(contents), where))
        }
        gone = [change.path for change in commit.changes if change.after is None]
        self._take(heads, gone, lambda _: origin, where)

    def take_work_tree(self, paths: Iterable[str]) -> None:
        where, heads = "in the work tree", {}
        for path in paths:
            with suppress(OSError):
                if head := self._head(path, (self._top / path).read_bytes(), where):
                    heads[path] = head
        gone = [path for path in self._at if not (self._top / path).exists()]

        def origin(path: str) -> Origin:
            return replace(_UNCOMMITTED, time=utc((self._top / path).stat().st_mtime))

        self._take(heads, gone, origin, where)

    def _head(self, path: str, content: bytes | None, where: str) -> BaselineHead | None:
        cause = "this clone does not have its content"
        if content is not None:
            try:
                return head_of(content, path)
            except InputError as error:
                cause = error.cause
        content = content or b""
        is_expected = path.startswith(self._root) or _USUAL_FILE.search(path) is not None
        if (
            path in self._at
            or opens_like_a_baseline(content)
            or (is_expected and not is_other_json(content))
        ):
            text = f"Left out {self._shown(path)} {where}: {cause}."
            self.found.note("unreadable", text, self._at.get(path))
        return None

    def _take(
        self,
        heads: Mapping[str, BaselineHead],
        gone: Iterable[str],
        origin: Callable[[str], Origin],
        where: str,
    ) -> None:
        left = {p: self._at[p] for p in gone if p in self._at and self._at[p] not in self._deleted}
        self._follow_renames(heads, left)
        self._deleted |= dict.fromkeys(left.values(), where)
        for path, head in heads.items():
            series = self._at.setdefault(path, Series(head.name))
            places = self._places.setdefault(series, [])
            places += [path] * (places[-1:] != [path])
            series.aliases |= {head.name, self._shown(path)}
            was_deleted = self._deleted.pop(series, None)
            # A move, or other line ends, is no new version.
            if head != series.last or was_deleted:
                verdict = head.acceptance.status if head.acceptance else None
                own = replace(origin(path), path=self._shown(path), verdict=verdict)
                self.found.add(series, head, own)

    def _follow_renames(self, heads: Mapping[str, BaselineHead], left: dict[str, Series]) -> None:
        """A file that came continues one that went, if only they share a name, or else results."""
        keys: tuple[Callable[[BaselineHead], object], ...] = (
            lambda head: (head.name, head.fingerprints),
            lambda head: head.name,
            lambda head: head.fingerprints,
        )
        for key in keys if left else ():
            came = [(key(head), path) for path, head in heads.items() if self._is_free(path)]
            went = [(key(own.last), path) for path, own in left.items() if own.last]
            counts, sources = Counter(shared for shared, _ in (*came, *went)), dict(went)
            for shared, path in came:
                if counts[shared] == 2 and shared in sources:
                    self._at[path] = left.pop(sources[shared])
                    del self._at[sources[shared]]

    def _is_free(self, path: str) -> bool:
        return path not in self._at or self._at[path] in self._deleted

    def finish(self, is_wanted: Callable[[str], bool]) -> Findings:
        found = self.found
        found.series = [own for own, paths in self._places.items() if any(map(is_wanted, paths))]
        for series in found.series:
            series.name = self._name(series)
        uses = Counter(series.name for series in found.series)
        for series in found.series:
            series.aliases.add(series.name)
            if uses[series.name] > 1:
                series.name += f" ({self._shown(self._places[series][-1])})"
        uses = Counter()
        for series in found.series:
            uses[series.name] += 1
            series.name += f" ({uses[series.name]})" * (uses[series.name] > 1)
            if series in self._deleted:
                found.note("deleted", f"{series.name} was deleted {self._deleted[series]}.", series)
        return found

    def _name(self, series: Series) -> str:
        """The gate finds a baseline by its path, and a moved file still holds its former name."""
        assert series.last is not None
        stated, paths = series.last.name, self._places[series]
        ending = "/".join(map(safe_name, stated.split("/"))) + ".json"
        homes = [path.removesuffix(ending) for path in paths if f"/{path}".endswith(f"/{ending}")]
        if paths[-1] in (home + ending for home in homes):
            return stated
        home = next((own for own in (*homes, self._root) if paths[-1].startswith(own)), None)
        if home is None:
            return stated
        return _text(paths[-1].removeprefix(home).removesuffix(".json"))

    def _shown(self, path: str) -> str:
        return _text(os.path.relpath(self._top / path))


def _text(path: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")


# A baseline's head from its file's content, without reading the queries where it has all.


def opens_like_a_baseline(content: bytes) -> bool:
    return _OPENING.search(content, 0, OPENING_BYTES) is not None


def is_other_json(content: bytes) -> bool:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError:
        return False
    return not (isinstance(document, dict) and "experiment" in document and "format" in document)


def head_of(content: bytes, place: str) -> BaselineHead:
    if content.startswith(_LFS_POINTER):
        raise InputError("git holds only a Git LFS pointer", place)
    end = _END_OF_HEAD.search(content)
    is_whole = content[-16:].rstrip().endswith(b"}") and b"\n<<<<<<< " not in content
    if end and is_whole:
        with suppress(InputError):
            head = head_from(BASELINE_FILE.parse(content[: end.start()] + b"}", place), place)
            if head.query_count is not None and head.measures.keys() == head.definitions.keys():
                return head
    baseline = baseline_from(BASELINE_FILE.parse(content, place), place)
    if baseline.head.query_count is not None:
        return baseline.head
    return replace(
        baseline.head, query_count=len(baseline.query_ids), intervals=_intervals(baseline)
    )


def _intervals(baseline: Baseline) -> dict[str, tuple[float, float]]:
    """For format 1. It lacks the weights of a ratio of sums, which therefore gets none."""
    intervals = {}
    for name, values in baseline.values.items():
        measured = values[~np.isnan(values)]
        if name not in baseline.head.weighted and (bounds := Paired.of(measured).interval(0.05)):
            intervals[name] = round(bounds[0], 6), round(bounds[1], 6)
    return intervals


@dataclass(frozen=True)
class GitHistory:
    """`head` is None before the first commit."""

    top: Path
    is_shallow: bool
    head: str | None

    @classmethod
    def around(cls, folder: Path) -> Self:
        present = next(place for place in (folder, *folder.parents) if place.is_dir())
        asked = ["--is-shallow-repository", "--show-toplevel", "--verify", "--quiet", "HEAD"]
        done = git.run("rev-parse", *asked, folder=present, variables=git.NO_FETCH)
        # It exits 1 where only HEAD is missing.
        if done.returncode not in (0, 1):
            raise InputError(
                f"git cannot read a history here ({git.complaint(done)})",
                str(folder),
                "run this in the repository that holds the baselines, or add --runs to read run "
                "folders",
            )
        shallow, _, rest = os.fsdecode(done.stdout).removesuffix("\n").partition("\n")
        top, _, head = (rest, "", "") if done.returncode else rest.rpartition("\n")
        return cls(Path(top).resolve(), shallow == "true", head or None)

    def files(self) -> dict[str, str]:
        """The blob of each JSON file at HEAD."""
        if self.head is None:
            return {}
        every = git.files_at(self.head, folder=self.top, variables=git.NO_FETCH)
        return {path: blob for path, blob in every.items() if path.endswith(".json")}

    def work_tree_files(self) -> list[str]:
        """The JSON files that git tracks or would add."""
        kinds = ("--cached", "--others", "--exclude-standard")
        return git.names(self._output("ls-files", "-z", *kinds, "--", "*.json"))

    def commits(self, files: dict[str, str]) -> list[Commit]:
        """Newest first, with the changes that lead to `files`, which are those at HEAD.

        Through a merge a file follows the parent whose version was kept. So each file has one line
        of descent, and what a merge discarded is not on it.
        """
        wanted: dict[str, str | None] = dict(files)
        commits = []
        for commit in self._log():
            kept = [change for change in commit.changes if wanted.get(change.path) == change.after]
            wanted.update((change.path, change.before) for change in kept)
            if kept:
                commits.append(commit._replace(changes=kept))
        return commits

    def _log(self) -> list[Commit]:
        printed = self._output(*_LOG, self.head, "--", "*.json") if self.head else b""
        commits: list[Commit] = []
        words = iter(printed.split(b"\0"))
        for word in (word.lstrip(b"\n") for word in words):
            if word.startswith(_COMMIT_MARK):
                name, seconds, subject = word[1:].decode(errors="replace").split(" ", 2)
                commits.append(Commit(name, int(seconds or 0), subject, []))
            elif word.startswith(b":"):
                commits[-1].changes.append(_change(word, os.fsdecode(next(words))))
        return commits

    def contents(self, blobs: Sequence[str]) -> Generator[bytes | None, None, None]:
        """One for each blob, in order; None where this clone lacks it."""
        done = 0
        for content in git.local_blobs(self.top, blobs):
            done += 1
            yield content
        if rest := blobs[done:]:
            # In a partial clone, git ends at the first blob that it may not fetch.
            listing = "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"
            present = set(self._output("cat-file", *listing).decode().split())
            with closing(git.local_blobs(self.top, [b for b in rest if b in present])) as found:
                yield from (next(found, None) if blob in present else None for blob in rest)

    def _output(self, *arguments: str) -> bytes:
        return git.output(*arguments, folder=self.top, variables=git.NO_FETCH)


def _change(line: bytes, path: str) -> FileChange:
    """A line has the modes of the parents and the result, then their blobs, then a status."""
    fields = line.lstrip(b":").split()
    count = len(fields) // 2
    *parents, after = (
        blob.decode() if mode.startswith(git.REGULAR_FILE) else None
        for mode, blob in zip(fields[:count], fields[count:-1], strict=True)
    )
    return FileChange(path, next(filter(None, parents), None), after)
