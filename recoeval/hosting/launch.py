"""How users' code is started."""

import os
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
    stand_ins    Secrets that it must not get, each with the text that takes its place.
    """

    folder: Path | None = None
    interpreter: Path | None = None
    path: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    stand_ins: Mapping[str, str] = field(default_factory=dict, repr=False)

    def variables(self) -> dict[str, str]:
        """The whole environment of the process."""
        variables = {**os.environ, **self.environment}
        for secret, stand_in in self.stand_ins.items():
            variables = {name: text.replace(secret, stand_in) for name, text in variables.items()}
        return variables
