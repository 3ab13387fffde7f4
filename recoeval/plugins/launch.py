"""How users' code is started."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Launch:
    """The start of a child process. A command system takes its folder and environment.

    folder       Where it runs and is imported from. None is the current folder.
    interpreter  None is this one, with this `sys.path`. Another needs recoeval's dependencies.
    path         Entries to put first on `sys.path`, relative to `folder`.
    environment  Variables to add to those of this process.
    """

    folder: Path | None = None
    interpreter: Path | None = None
    path: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
