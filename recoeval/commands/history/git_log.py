"""Reads the past of a repository's JSON files, with a fixed number of git processes."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from recoeval.io import git
from recoeval.model.errors import InputError

_COMMIT_MARK = b"\x01"
# Each of these overrules a setting that would change what `git log` prints.
_LOG = (
    *("log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-relative", "--no-follow"),
    *("--root", "-c", "--full-history", "--date-order", "--no-color", "--no-notes"),
    *("--no-show-signature", "--encoding=UTF-8", "--format=%x01%H %ct %s"),
)


class FileChange(NamedTuple):
    """A file's blob before and after a commit, None where absent. The path starts at the top."""

    path: str
    before: str | None
    after: str | None

    @property
    def written(self) -> str | None:
        """The new blob. It is None for a deletion, and for a change of the mode alone."""
        return None if self.after == self.before else self.after


class Commit(NamedTuple):
    id: str
    seconds: int
    subject: str
    changes: list[FileChange]


@dataclass(frozen=True)
class GitHistory:
    """A repository and its current commit. `head` is None before the first commit."""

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
        """Return the commits, newest first, whose changes lead to the `files` at HEAD.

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
        """Yield each blob's content in order, or None where this clone lacks it."""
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
    """Parse a raw diff line: the modes of the parents and the result, their blobs, a status."""
    fields = line.lstrip(b":").split()
    count = len(fields) // 2
    *parents, after = (
        blob.decode() if mode.startswith(git.REGULAR_FILE) else None
        for mode, blob in zip(fields[:count], fields[count:-1], strict=True)
    )
    return FileChange(path, next(filter(None, parents), None), after)
