"""Checks that the old side really was another system, since otherwise the gate could never fail.

It also finds the files that both sides share. A change that lives in those is not tested.
"""

import filecmp
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from recoeval.hosting.redirect.sitecustomize import (
    ESCAPED,
    INSTALLED,
    RAN,
    READ,
    READ_OUTSIDE,
    STARTED,
    TARGET,
    WROTE_OUTSIDE,
)
from recoeval.model.job import Job
from recoeval.model.records.verdict import AGAINST_REVISION, Finding, Note
from recoeval.pipeline.against.checkout import Checkout, Ran, named_paths, system_files
from recoeval.pipeline.against.old_config import NoComparisonError
from recoeval.report.blocks import listed

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_SAVED_OUTPUT = ("file", "vectors")

_LISTED_FILES = 12
# Libraries keep their downloads and compiled code in these, whichever side asks first.
_LIBRARIES_CACHES = frozenset(
    {"huggingface", "torch", "nltk_data", "matplotlib", "data-gym-cache", "__pycache__"}
)


def check_services(old: Job, new: Job) -> None:
    before, after = (
        {_address(url) for part in job.system.parts.values() if (url := getattr(part, "url", ""))}
        for job in (old, new)
    )
    if before & after:
        raise NoComparisonError(
            "same-service",
            "Both sides would ask the service at the same URL, so nothing would be compared. Start "
            "the old service too, and name it with drift.url=URL; or gate on a stored baseline.",
        )


def _address(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    host = _LOOPBACK[0] if parts.hostname in _LOOPBACK else parts.hostname
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    return host, port, parts.path.rstrip("/"), parts.query


def check_code(checkout: Checkout, ran: Ran, changed: Collection[Path], revision: str) -> None:
    """`changed` are the tracked files whose copy differs from the work tree's."""
    stale = (Path(path) for path in ran.used[READ] if Path(path) in changed)
    escaped = [*map(Path, ran.used[ESCAPED]), *(p for p in stale if p not in checkout.data)]
    if escaped:
        raise NoComparisonError(
            "work-tree-code",
            f"The system of {revision} used {checkout.name(escaped[0])} from the work tree, so it "
            "was not the old system. Have your code find it by import or by a relative path.",
        )
    for line in ran.used[INSTALLED]:
        installed, _, own = line.partition(os.pathsep)
        if differing := next(_out_of_date(Path(installed), checkout.in_tree(Path(own))), None):
            raise NoComparisonError(
                "installed-code",
                f"The installed copy of {checkout.name(differing)} is not the work tree's, so the "
                "new side would not run your change. Install it again, or with `pip install -e`.",
            )


def _out_of_date(installed: Path, source: Path) -> Iterator[Path]:
    pairs = [(installed, source)]
    if source.name == "__init__.py":
        folder = installed.parent
        pairs = [(own, source.parent / own.relative_to(folder)) for own in folder.rglob("*.py")]
    for copy, own in pairs:
        if own.is_file() and not filecmp.cmp(copy, own, shallow=False):
            yield own


def check_differs(checkout: Checkout, old: Job, new: Job, ran: Ran, revision: str) -> None:
    """A part whose whole content is outside git, under the same settings, is the same part."""
    if any(old.config[group] != new.config[group] for group in ("retriever", "strategy")):
        return
    tracked_code = [path for path in ran.used[RAN] if not checkout.is_shared(Path(path))]
    for part in old.system.parts.values():
        outside: list[Path] = []
        if part.type in _SAVED_OUTPUT:
            paths = [path for _, path in named_paths(part)]
            outside = paths if all(map(checkout.is_shared, paths)) else []
        elif part.type == "python":
            if not ran.used[STARTED]:
                text = f"The Python of {revision}'s system cannot show which code it ran."
                raise NoComparisonError("unproven-code", text)
            outside = [Path(p) for p in ran.used[TARGET] if checkout.is_shared(Path(p))]
            outside *= new.drift.python is None
        elif part.type == "command" and not tracked_code:
            outside = _untracked_program(checkout, getattr(part, "argv", ()))
        if outside and not (part.type == "python" and tracked_code):
            raise NoComparisonError(
                "untracked-system",
                f"{checkout.name(outside[0])} is not tracked at {revision}, so both sides would "
                "use the same file and nothing would be compared. Commit it, or gate on a stored "
                "baseline.",
            )


def _untracked_program(checkout: Checkout, argv: Collection[str]) -> list[Path]:
    words = (Path(word) for own in argv for word in own.split() if len(word) < 255)
    files = [path for path in words if checkout.in_copy(path).is_file()]
    inside = [path for path in files if checkout.in_copy(path).is_relative_to(checkout.copy)]
    return inside if all(map(checkout.is_shared, inside)) else []


@dataclass(frozen=True)
class Sharing:
    """`used` are the untracked files that the old side is known to have used, `possible` all that
    it could have, and `outside` those that it read outside the repository. `left_behind` has the
    time at which it wrote each file outside its copy.
    """

    used: list[str]
    possible: list[str]
    outside: list[str]
    left_behind: dict[Path, int]

    @classmethod
    def of(cls, checkout: Checkout, old: Job, ran: Ran) -> Self:
        """To be called before the new side runs."""
        used = [*system_files(old), *map(Path, ran.used[RAN] + ran.used[READ])]
        inside = (checkout.in_copy(path) for path in used)
        known = (p for p in inside if p.is_relative_to(checkout.copy) and checkout.is_shared(p))
        has_own_code = any(p.type in ("python", "command") for p in old.system.parts.values())
        return cls(
            sorted(set(map(checkout.name, known))),
            list(map(checkout.name, checkout.notable_shared if has_own_code else [])),
            sorted(map(str, _users_files(checkout, ran.used[READ_OUTSIDE]))),
            {p: p.stat().st_mtime_ns for p in _users_files(checkout, ran.used[WROTE_OUTSIDE])},
        )

    @property
    def untracked(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.used, *self.possible]))

    def refusal(self, finding: Finding) -> Note | None:
        """Where the new side seems to have answered from what the old one fitted."""
        if not (_had_no_effect(finding) and (handed_on := self._not_written_again())):
            return None
        return Note(
            "shared-cache",
            f"The old system wrote {listed(handed_on)}, and the changed one gave the same results "
            "without writing there, so it may have loaded the old one's work. Delete that, and "
            "keep such a cache at a relative path, where each side has its own.",
        )

    def notes(self, finding: Finding) -> Iterator[Note]:
        files = list(dict.fromkeys([*self.used, *self.outside, *self._not_written_again()]))
        if files:
            text = f"Both sides used these untracked files: {listed(files, _LISTED_FILES)}."
            text += " A change in them is not tested."
            if _had_no_effect(finding):
                text += " If one is a cached model, delete it: your change never reached it."
            yield Note(AGAINST_REVISION, text)
        if others := [name for name in self.possible if name not in self.used]:
            text = f"Untracked, and so the same on both sides: {listed(others, _LISTED_FILES)}."
            yield Note("untracked-files", text)

    def _not_written_again(self) -> list[str]:
        files = self.left_behind.items()
        return sorted(str(p) for p, time in files if p.is_file() and p.stat().st_mtime_ns == time)


def _had_no_effect(finding: Finding) -> bool:
    return finding.status == "unchanged" and bool(finding.changed_files or finding.config_diff)


def _users_files(checkout: Checkout, logged: Iterable[str]) -> set[Path]:
    return {
        path
        for path in map(Path, logged)
        if path.is_file()
        and not path.is_relative_to(checkout.scratch)
        and _LIBRARIES_CACHES.isdisjoint(path.parts)
        and not any(part.startswith("models--") for part in path.parts)
    }
