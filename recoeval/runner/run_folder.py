"""An invocation's folder: making it, its summary files, and finding its jobs again."""

import os
import time
from contextlib import suppress
from pathlib import Path

from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError
from recoeval.core.files import cannot_write, write_atomic
from recoeval.core.job import OUTPUTS
from recoeval.core.stored import read_stored
from recoeval.evaluation.folder import REPORT, check_replaceable, clear_job
from recoeval.evaluation.results import FORMAT, Json
from recoeval.render.document import document
from recoeval.render.junit import junit
from recoeval.render.markdown import markdown
from recoeval.render.page import footer, page
from recoeval.render.summary import Summary

SWEEP = "sweep.json"
LATEST = OUTPUTS / "latest"
_SUMMARY_FILES = (SWEEP, "summary.md", "summary.html", "junit.xml")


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


def begin(folder: Path, *, is_sweep: bool) -> None:
    """An earlier run's summary must not pass for this one's, even if this one is killed."""
    for name in _SUMMARY_FILES:
        with suppress(OSError):
            (folder / name).unlink()
    if is_sweep:
        clear_job(folder)
    with suppress(InputError):
        write_atomic(LATEST, os.fsencode(folder) + b"\n")


def write_summary(summary: Summary) -> None:
    text = markdown(page(summary, public=True), footer(summary))
    write_atomic(summary.folder / "summary.md", text.encode())
    write_atomic(summary.folder / "junit.xml", junit(summary))
    if summary.is_sweep:
        write_atomic(summary.folder / SWEEP, pretty_json(document(summary)))


def latest_run() -> Path:
    try:
        return Path(os.fsdecode(LATEST.read_bytes().rstrip(b"\n")))
    except OSError:
        raise InputError("nothing has been run here yet", str(OUTPUTS), "run a job first") from None


def read_sweep(folder: Path) -> Json | None:
    """None where the folder is a single job's."""
    if (folder / REPORT).exists():
        return None
    if not (folder / SWEEP).exists():
        raise InputError(
            f"not a finished run: it has neither {REPORT} nor {SWEEP}",
            str(folder),
            "name a run folder, or finish an interrupted sweep with output.resume=true",
        )
    return read_stored(folder / SWEEP, "sweep's summary", FORMAT, "run the sweep again")


def job_folders(folder: Path) -> dict[str, Path | None]:
    """By name, without skipped jobs; None for a job that did not finish."""
    sweep = read_sweep(folder)
    if sweep is None:
        return {"": folder}
    return {
        job["name"]: job["folder"] and folder / Path(job["folder"]).name
        for job in sweep["jobs"]
        if job["outcome"] != "skipped"
    }
