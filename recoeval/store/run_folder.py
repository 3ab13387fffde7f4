"""An invocation's folder: checks and makes it, marks it as unfinished, and reads it back."""

import logging
import os
import shlex
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from recoeval.io.files import cannot_write, locked, remove_half_written, write_atomic
from recoeval.io.own_files import (
    check_none_read_under,
    check_replaceable,
    is_own_file,
    note_named,
    note_read,
    replace_own,
    restored_if_read,
    starts_with,
)
from recoeval.model.errors import Exit, InputError
from recoeval.model.hashing import pretty_json
from recoeval.model.interrupts import if_abandoned
from recoeval.model.job import OUTPUTS, Job, Label
from recoeval.model.records.outcome import (
    ITEMS_IN_MEMORY,
    SWEEP,
    SWEEP_FILE,
    TUNING,
    Failure,
    Outcome,
    Summary,
    Sweep,
    SweepJob,
    sweep_file,
)
from recoeval.model.records.record import Json
from recoeval.model.records.results import Provenance
from recoeval.model.records.verdict import RUN_FAILED
from recoeval.store.job_folder import (
    JOB_FILES,
    JOB_RESULT,
    MARKDOWN,
    REPORT,
    SUMMARY_FILES,
    VERDICT,
    check_files,
    is_printed_result,
    read_compressed,
    read_job,
    read_verdict,
    remove_files,
    report_file,
)
from recoeval.store.migrations import ANY_SWEEP

logger = logging.getLogger(__name__)

SCRATCH = ".recoeval-work"
KEPT_SHARDS = ".recoeval-shards"
_PRINTED = {REPORT, SWEEP, TUNING}
_LATEST = OUTPUTS / "latest"
# It exists from a run's start to its end, and after one that failed. It names the run before.
_UNFINISHED = OUTPUTS / "latest-unfinished"


def check_outputs(jobs: Sequence[Job]) -> None:
    """Note the jobs' inputs, and refuse `output.dir` and `output.file` where a file would be lost.

    It comes before any case is loaded, since loading one may write a split.
    """
    from recoeval.store.baselines import baseline_path

    for job in jobs:
        systems = job.system, *job.references.values()
        parts = job.case, job.provider, job.judge, *(p for s in systems for p in s.parts.values())
        note_named([value for part in parts for key, value in part if key != "write_split"])
        if job.label.baseline:
            note_read(baseline_path(job.drift.dir, job.label.baseline))
    folder = jobs[0].output.dir
    check_places(folder, jobs[0].output.file)
    for job in jobs:
        if folder is not None and job.label.folder:
            check_files(folder / job.label.folder, JOB_FILES)


def check_places(folder: Path | None, file: Path | None) -> None:
    """Refuse `output.dir` and `output.file`, by the inputs that are known so far."""
    if folder is not None:
        check_files(folder)
        for own in (SCRATCH, KEPT_SHARDS):
            check_none_read_under(folder / own, "output.dir")
    if file is not None:
        check_replaceable(file, is_printed_result, "output.file")
        if _is_in(folder, file, {*JOB_FILES, *SUMMARY_FILES} - _PRINTED):
            cause = "the run folder has a file of its own under this name"
            raise InputError(cause, str(file), "choose another output.file")


def _is_in(folder: Path | None, file: Path, names: Collection[str]) -> bool:
    return folder is not None and file.name in names and file.parent.resolve() == folder.resolve()


def write_printed_copy(file: Path | None, printed: Json) -> None:
    if file is not None:
        replace_own(file, pretty_json(printed), is_printed_result, "output.file")


def void_printed_copy(file: Path, failure: Failure) -> None:
    """Mark `output.file` as failed, where it holds an earlier run's report, sweep or search."""
    if is_own_file(file, is_printed_result):
        voided = {"status": "failed", "exit_code": int(failure.exit_code), "error": failure.text}
        with suppress(InputError):
            write_printed_copy(file, voided)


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
    return folder


@contextmanager
def running_in(folder: Path, printed_copy: Path | None) -> Iterator[Path]:
    """Lock the folder, void its earlier results, and yield a scratch folder.

    A second run into the same folder waits, so that their files never mix.
    """
    voided = {folder / name: "output.dir" for name in (*SUMMARY_FILES, *JOB_RESULT)}
    voided |= {printed_copy: "output.file"} if printed_copy else {}
    with (
        locked(folder, lambda: logger.info("Waiting for another run that is using %s.", folder)),
        restored_if_read(voided),
    ):
        # An earlier run's summary must not pass for this one's, even if this one is killed.
        remove_files(folder, SUMMARY_FILES)
        if printed_copy is not None and not _is_in(folder, printed_copy, _PRINTED):
            void_printed_copy(printed_copy, Failure("The run has not finished.", Exit.INCOMPLETE))
        _point_to(folder)
        remove_half_written(folder, {*JOB_FILES, *SUMMARY_FILES})
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        try:
            with if_abandoned(lambda: shutil.rmtree(folder / SCRATCH)):
                yield folder / SCRATCH
        finally:
            shutil.rmtree(folder / SCRATCH, ignore_errors=True)


def _point_to(folder: Path) -> None:
    try:
        check_replaceable(_LATEST, _is_pointer, "folder to work in")
    except InputError:
        logger.warning("%s is not recoeval's, so other commands need this run's folder.", _LATEST)
        return
    with suppress(InputError):
        write_atomic(_LATEST, os.fsencode(folder) + b"\n")


def _is_pointer(path: Path) -> bool:
    """Whether `outputs/latest` is recoeval's, as other tools keep one too.

    The folder that it names may have been deleted since.
    """
    line, end, rest = os.fsdecode(path.read_bytes()).partition("\n")
    is_in_our_folder = is_own_file(OUTPUTS / ".gitignore", starts_with(rb"\*\n\Z"))
    names_a_folder = os.sep in line or os.path.isdir(line) or (is_in_our_folder and " " not in line)  # noqa: PTH112
    return bool(end) and not rest and names_a_folder


def mark_unfinished() -> None:
    if is_own_file(_LATEST, _is_pointer):
        with suppress(OSError, InputError):
            write_atomic(_UNFINISHED, _LATEST.read_bytes(), replace=False)


def mark_finished() -> None:
    with suppress(OSError):
        _UNFINISHED.unlink()


def latest_run(verb: str) -> Path:
    """Return the last run's folder. If that run failed, raise rather than give the one before."""
    if (earlier := _named_in(_UNFINISHED)) is not None:
        fix = "run it again"
        if not _failure_in(earlier) and (report_file(earlier) or sweep_file(earlier)):
            fix += f", or name the run before it: recoeval {verb} {shlex.quote(str(earlier))}"
        raise InputError("the last run failed or has not finished", f"after {earlier}", fix)
    if os.path.lexists(_LATEST) and not is_own_file(_LATEST, _is_pointer):
        fix = f"name the run: recoeval {verb} RUN"
        raise InputError("this is not recoeval's note of the last run", str(_LATEST), fix)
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
    """Read a finished run's sweep. Return None if the folder is a single job's."""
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
        return Sweep.from_json(ANY_SWEEP.read(path), SWEEP_FILE, str(path))
    stored = ANY_SWEEP.parse(read_compressed(path, SWEEP_FILE), str(path))
    return Sweep.from_json(stored, SWEEP_FILE, str(path))


def job_folders(folder: Path) -> dict[str, Path | None]:
    """Return each job's folder by name, or None if it did not finish. Skipped jobs are left out."""
    sweep = read_sweep(folder)
    if sweep is None:
        return {"": folder}
    return {
        job.name: folder / Path(job.folder).name if job.folder else None
        for job in sweep.jobs
        if job.outcome != "skipped"
    }


def read_summary(folder: Path) -> Summary:
    """Read a finished run's summary. For a job of a sweep, that is the sweep's summary."""
    if (sweep := read_sweep(folder)) is not None:
        return _sweep_summary(folder, sweep)
    around = read_sweep(folder.parent) if sweep_file(folder.parent) else None
    if around is not None and any(job.folder == folder.name for job in around.jobs):
        return _sweep_summary(folder.parent, around)
    results = read_job(folder)
    report, verdict = results.report, read_verdict(folder, results.report)
    parts = [results.experiment, report.case.name, report.system.name, f"seed-{report.case.seed}"]
    is_pinned = results.config["drift"]["name"]
    name = "/".join(filter(None, parts)) if is_pinned else verdict.baseline.name
    job = Outcome(Label(name=name, redact=results.redact), folder, results, verdict)
    return Summary(folder, [job], provenance=results.provenance)


def _sweep_summary(folder: Path, sweep: Sweep) -> Summary:
    """Read a sweep's jobs. The last one gives the provenance, since a sweep stores none."""
    jobs, room = [], ITEMS_IN_MEMORY
    for entry in sweep.jobs:
        job = _read_outcome(folder, entry)
        room -= job.stored_items
        jobs.append(job if room >= 0 else job.without_lists())
    made = [job.results.provenance for job in jobs if job.results is not None]
    if not made:
        raise InputError("no job of this sweep finished", str(folder), "run it again")
    return Summary(
        folder,
        jobs,
        sweep.reasons,
        Exit.FAILED if sweep.reasons else Exit.DONE,
        sweep.leaderboards,
        sweep.over_seeds,
        sweep.duplicates,
        Provenance(**{field.name: getattr(made[-1], field.name) for field in fields(Provenance)}),
    )


def _read_outcome(folder: Path, entry: SweepJob) -> Outcome:
    if entry.folder is None:
        failure = Failure(entry.reason or "", entry.exit_code, entry.outcome == "skipped")
        return Outcome(Label(name=entry.name, folder=entry.name), folder, failure=failure)
    own = folder / Path(entry.folder).name
    results = read_job(own)
    label = Label(
        name=entry.name,
        folder=own.name,
        overrides=entry.overrides,
        varied=entry.varied,
        redact=results.redact,
    )
    return Outcome(label, own, results, read_verdict(own, results.report))
