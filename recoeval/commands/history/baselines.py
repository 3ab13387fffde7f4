"""Each baseline's versions in git, followed through renames, and then in the work tree."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson

from recoeval.commands.history.git_log import Commit, GitHistory
from recoeval.commands.history.series import Findings, Series, utc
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
    reason=None,
    losses=(),
)

_OPENING_BYTES = 4096
_OPENING = re.compile(rb'"format":\s*\d+,\s*(<<<<<<< .*\s*)?"name":.*\s*"experiment":')
_END_OF_HEAD = re.compile(rb',\r?\n  "columns":')
_LFS_POINTER = b"version https://git-lfs"


def read_baselines(folder: Path | None) -> Findings:
    """Read the baselines in `folder`, or else wherever they lie below the current folder."""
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
                return _opens_like_a_baseline(stream.read(_OPENING_BYTES))
    return False


def _touching(commits: list[Commit], is_wanted: Callable[[str], bool]) -> list[Commit]:
    """Keep the commits that touch a wanted file, newest first.

    A file that was deleted when a wanted one was added may be its former place, so it counts too.
    """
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
    """Builds each baseline's series from commits, oldest first. Paths start at the repository."""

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
                return _head_of(content, path)
            except InputError as error:
                cause = error.cause
        content = content or b""
        is_expected = path.startswith(self._root) or _USUAL_FILE.search(path) is not None
        if (
            path in self._at
            or _opens_like_a_baseline(content)
            or (is_expected and not _is_other_json(content))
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
                own = replace(origin(path), path=self._shown(path))
                self.found.add(series, head, _with_acceptance(own, series.last, head))

    def _follow_renames(self, heads: Mapping[str, BaselineHead], left: dict[str, Series]) -> None:
        """Match added files to deleted ones that alone share their name or their results."""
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
        """Name a series by its path, as the gate does. A moved file still holds its old name."""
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


def _with_acceptance(origin: Origin, old: BaselineHead | None, new: BaselineHead) -> Origin:
    """Add what this version accepted. It may still carry an earlier one's loss, for reviewers."""
    given, before = new.acceptance, old and old.acceptance
    if given is None:
        return origin
    reason, losses = given.reason, given.losses
    if old and before and before.replaced == given.replaced != old.fingerprints.results:
        losses = tuple(loss for loss in losses if loss not in before.losses)
        reason = (reason or "").removeprefix(before.reason or "").removeprefix("; ") or None
        if not losses:
            is_same = old.fingerprints.results == new.fingerprints.results
            return replace(origin, verdict="unchanged" if is_same else None, reason=reason)
        reason = reason or before.reason
    return replace(origin, verdict=given.status, reason=reason, losses=losses)


def _text(path: str) -> str:
    """Make a path printable, since a file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def _opens_like_a_baseline(content: bytes) -> bool:
    return _OPENING.search(content, 0, _OPENING_BYTES) is not None


def _is_other_json(content: bytes) -> bool:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError:
        return False
    return not (isinstance(document, dict) and "experiment" in document and "format" in document)


def _head_of(content: bytes, place: str) -> BaselineHead:
    """Parse a baseline's head, and read its queries only if the head lacks something."""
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
    """Compute the intervals that format 1 lacks. A ratio of sums gets none, for lack of weights."""
    intervals = {}
    for name, values in baseline.values.items():
        measured = values[~np.isnan(values)]
        if name not in baseline.head.weighted and (bounds := Paired.of(measured).interval(0.05)):
            intervals[name] = round(bounds[0], 6), round(bounds[1], 6)
    return intervals
