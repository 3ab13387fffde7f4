"""Each baseline's versions in git, followed through renames, and then in the work tree."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.core.files import safe_name
from recoeval.core.job import DriftSettings
from recoeval.drift.store import LOCAL
from recoeval.records.baseline import BaselineHead
from recoeval.records.history import Origin
from recoeval.studies.history.git_log import Commit, Repository
from recoeval.studies.history.heads import (
    OPENING_BYTES,
    head_of,
    is_other_json,
    opens_like_a_baseline,
)
from recoeval.studies.history.series import Findings, Series, utc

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


def read_baselines(folder: Path | None) -> Findings:
    """Those in `folder`, or else wherever they lie below the current folder."""
    place = (folder or Path()).expanduser().resolve()
    repository = Repository.around(place)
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

    reader = _Reader(top, root)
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


class _Reader:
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
