"""Files that the old side and the new one share. A change that lives in them is not tested."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from recoeval.core.job import Job
from recoeval.plugins.redirect.sitecustomize import RAN, READ, READ_OUTSIDE, WROTE_OUTSIDE
from recoeval.records.verdict import AGAINST_REVISION, Finding, Note
from recoeval.render.blocks import listed
from recoeval.studies.against.checkout import Checkout
from recoeval.studies.against.running import Ran, system_files

_LISTED_FILES = 12
# Libraries keep their downloads and compiled code in these, whichever side asks first.
_LIBRARIES_CACHES = frozenset(
    {"huggingface", "torch", "nltk_data", "matplotlib", "data-gym-cache", "__pycache__"}
)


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
