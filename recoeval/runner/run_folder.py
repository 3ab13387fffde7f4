"""An invocation's folder: making it, marking it as failed, and finding its jobs again."""

import logging
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recoeval.core.ending import if_abandoned
from recoeval.core.errors import InputError
from recoeval.core.files import cannot_write, locked, write_atomic
from recoeval.core.job import OUTPUTS
from recoeval.records.job_folder import (
    REPORT,
    VERDICT,
    check_replaceable,
    read_verdict,
    report_file,
)
from recoeval.records.sweep import COMPACT_SWEEP, SWEEP, SWEEP_FILE, Sweep, sweep_file
from recoeval.records.verdict import RUN_FAILED

logger = logging.getLogger(__name__)

MARKDOWN, JUNIT, PAGE = "summary.md", "junit.xml", "summary.html"
TUNING = "tuning.json"
SCRATCH = ".recoeval-work"
SUMMARY_FILES = (SWEEP, COMPACT_SWEEP, TUNING, VERDICT, MARKDOWN, PAGE, JUNIT)
_LATEST = OUTPUTS / "latest"
# It exists from a run's start to its end, and after one that failed. It names the run before.
_UNFINISHED = OUTPUTS / "latest-unfinished"


def make_run_folder(chosen: Path | None) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    folder = chosen or OUTPUTS / f"{stamp}-{os.urandom(3).hex()}"
    with suppress(OSError, InputError):
        OUTPUTS.mkdir()
        # Run folders hold users' data, which must not be committed by accident.
        write_atomic(OUTPUTS / ".gitignore", b"*\n")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    check_replaceable(folder)
    return folder


@contextmanager
def running_in(folder: Path) -> Iterator[Path]:
    """Gives the scratch folder. A second run into the folder waits, so their files never mix."""
    with locked(folder, lambda: logger.info("Waiting for another run that is using %s.", folder)):
        # An earlier run's summary must not pass for this one's, even if this one is killed.
        remove_summaries(folder)
        with suppress(InputError):
            write_atomic(_LATEST, os.fsencode(folder) + b"\n")
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        try:
            with if_abandoned(lambda: shutil.rmtree(folder / SCRATCH)):
                yield folder / SCRATCH
        finally:
            shutil.rmtree(folder / SCRATCH, ignore_errors=True)


def remove_summaries(folder: Path) -> None:
    for name in SUMMARY_FILES:
        with suppress(OSError):
            (folder / name).unlink()


def mark_unfinished() -> None:
    with suppress(OSError, InputError):
        write_atomic(_UNFINISHED, _LATEST.read_bytes(), replace=False)


def mark_finished() -> None:
    with suppress(OSError):
        _UNFINISHED.unlink()


def latest_run(verb: str) -> Path:
    """The folder of the last run. A hurried user must not get the one before it unawares."""
    if (earlier := _named_in(_UNFINISHED)) is not None:
        fix = "run it again"
        if not _failure_in(earlier) and (report_file(earlier) or sweep_file(earlier)):
            fix += f", or name the run before it: recoeval {verb} {shlex.quote(str(earlier))}"
        raise InputError("the last run failed or has not finished", f"after {earlier}", fix)
    if (latest := _named_in(_LATEST)) is None:
        raise InputError("nothing has been run here yet", str(OUTPUTS), "run a job first")
    return latest


def _named_in(pointer: Path) -> Path | None:
    try:
        return Path(os.fsdecode(pointer.read_bytes().rstrip(b"\n")))
    except OSError:
        return None


def _failure_in(folder: Path) -> list[str]:
    return read_verdict(folder).texts(RUN_FAILED) if (folder / VERDICT).exists() else []


def read_sweep(folder: Path) -> Sweep | None:
    """None where the folder is a single job's."""
    if _failure_in(folder):
        cause = "the last run into this folder failed, so any results in it are from an earlier run"
        raise InputError(cause, str(folder), f"run it again; {MARKDOWN} says why it failed")
    if report_file(folder):
        return None
    if (folder / TUNING).exists():
        fix = f"run the experiment that it wrote, or name {folder / 'best'}"
        raise InputError(
            "this run is a search by `recoeval tune`, and not a single job", str(folder), fix
        )
    if (path := sweep_file(folder)) is None:
        raise InputError(
            f"not a finished run: it has neither {REPORT} nor {SWEEP}",
            str(folder),
            "name a run folder, or finish an interrupted sweep with output.resume=true",
        )
    if path.name == SWEEP:
        return Sweep.from_json(SWEEP_FILE.read(path), SWEEP_FILE, str(path))
    from recoeval.records.archives import read_compressed

    stored = SWEEP_FILE.parse(read_compressed(path, SWEEP_FILE), str(path))
    return Sweep.from_json(stored, SWEEP_FILE, str(path))


def job_folders(folder: Path) -> dict[str, Path | None]:
    """By name, without skipped jobs; None for a job that did not finish."""
    sweep = read_sweep(folder)
    if sweep is None:
        return {"": folder}
    return {
        job.name: folder / Path(job.folder).name if job.folder else None
        for job in sweep.jobs
        if job.outcome != "skipped"
    }
