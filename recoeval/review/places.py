"""Where the reviews of a run lie, whichever folder the command is given in."""

import os
from contextlib import suppress
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.core.files import write_atomic
from recoeval.core.job import OUTPUTS

REVIEWS = OUTPUTS / "reviews"
# In a job's folder: the folders that hold its reviews, one a line.
_POINTER = "review-folders.txt"


def _is_project(folder: Path) -> bool:
    return (folder / OUTPUTS / "latest").is_file() or (folder / REVIEWS).is_dir()


def _project_around(job: Path) -> Path | None:
    return next(filter(_is_project, job.resolve().parents), None)


def project_of(job: Path | None) -> Path:
    """The folder that the job was run from, as far as its place tells; else the current one."""
    here = Path.cwd().resolve()
    if job is None or (around := _project_around(job)) is None:
        return here
    is_its_output = job.resolve().is_relative_to(around / OUTPUTS)
    return around if is_its_output or not (here / OUTPUTS / "latest").is_file() else here


def review_folders(job: Path | None) -> list[Path]:
    """Absolute and distinct. A new review goes into the first."""
    folders = [project_of(job) / REVIEWS, REVIEWS]
    if job is not None:
        if around := _project_around(job):
            folders.append(around / REVIEWS)
        folders += _remembered(job)
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def _remembered(job: Path) -> list[Path]:
    try:
        lines = (job / _POINTER).read_bytes().splitlines()
    except OSError:
        return []
    return [(job / os.fsdecode(line)).resolve() for line in lines if line and b"\0" not in line]


def remember(job: Path, folders: list[Path]) -> None:
    """The paths are relative, so that a project can be moved. A read-only run does without."""
    known = _remembered(job)
    if not set(folders) <= set(known):
        with suppress(InputError, ValueError):
            paths = (os.path.relpath(f, job.resolve()) for f in dict.fromkeys(known + folders))
            write_atomic(job / _POINTER, b"".join(os.fsencode(path) + b"\n" for path in paths))


def as_typed(path: Path) -> str:
    """For a message: short where the path lies under the current folder."""
    here = Path.cwd().resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
