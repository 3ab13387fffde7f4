"""The jobs of the run folders, in the order in which they finished."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recoeval.core.errors import InputError
from recoeval.core.job import OUTPUTS
from recoeval.drift.baseline import baseline_of, mean_intervals, redacted_head
from recoeval.drift.redaction import hidden_config, key_to_store, without_data
from recoeval.records.baseline import BaselineHead
from recoeval.records.history import Origin
from recoeval.records.job_folder import StoredJob, report_file
from recoeval.records.run_files import COMPACT_SWEEP, CONFIG, JOB_FILES, SWEEP, TITLES
from recoeval.runner.run_folder import SCRATCH, read_sweep
from recoeval.studies.history.series import Findings, Series

_SIGNS_OF_A_RUN = {*JOB_FILES, SWEEP, COMPACT_SWEEP} - {CONFIG, TITLES}


class _Job(NamedTuple):
    name: str
    head: BaselineHead
    origin: Origin
    written: int


def read_runs(folder: Path | None) -> Findings:
    top, found, jobs = (folder or OUTPUTS).expanduser(), Findings(), []
    hide = without_data()
    if folder is not None and not top.is_dir():
        raise InputError("no such folder", str(top), "name the folder that holds the runs")
    for place, name in _job_folders(top, found):
        try:
            jobs.append(_read(place, name, hide))
        except InputError as error:
            found.note("unreadable", f"Left out {place}: {error.cause}.")
    series: dict[str, Series] = {}
    # The provenance has whole seconds, in which several jobs may finish.
    for job in sorted(jobs, key=lambda job: (job.origin.time, job.written)):
        own = series.setdefault(job.name, Series(job.name))
        own.aliases |= {job.head.name, job.origin.path}
        found.add(own, job.head, job.origin)
    found.series = list(series.values())
    return found


def _job_folders(top: Path, found: Findings) -> Iterator[tuple[Path, str | None]]:
    """Each with its name in its sweep, if it has one."""

    def refused(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            found.note("unreadable", f"Left out {error.filename}: {error.strerror}.")

    for place, folders, files in os.walk(top, onerror=refused):
        folder, done = Path(place), {SCRATCH}
        try:
            if _SIGNS_OF_A_RUN.isdisjoint(files):
                pass
            elif (sweep := read_sweep(folder)) is None:
                yield folder, None
            else:
                for job in sweep.jobs:
                    if job.folder is not None:
                        done.add(Path(job.folder).name)
                        yield folder / Path(job.folder).name, job.name
                    elif job.outcome != "skipped":
                        text = f"Left out {job.name} in {folder}: it did not finish."
                        found.note("unreadable", text)
        except InputError as error:
            found.note("unreadable", f"Left out {folder}: {error.cause}.")
        folders[:] = sorted(set(folders) - done)


def _read(folder: Path, name: str | None, hide: Callable[[str], str]) -> _Job:
    stored = StoredJob(folder)
    results, verdict = stored.results(), stored.verdict()
    report, made = results.report, results.provenance
    if not report.is_measured:
        raise InputError(f"its status is {report.status}, so its measures are incomplete")
    head = replace(
        baseline_of(results, verdict.baseline.name).head, intervals=mean_intervals(results)
    )
    if results.redact:
        head = redacted_head(head, results, *key_to_store(results, None))
        # Each run has a key of its own, so their settings are hidden in one way to be compared.
        head = replace(head, config=hidden_config(results.config, hide), redaction="history")
    origin = Origin(
        source="run",
        path=os.fsencode(folder).decode(errors="replace"),
        commit=made.git_commit,
        dirty=made.git_dirty,
        time=made.generated_at,
        subject=None,
        status=report.status,
        verdict=verdict.status,
    )
    own_name = name if name and verdict.baseline.shared else head.name
    return _Job(own_name, head, origin, (report_file(folder) or folder).stat().st_mtime_ns)
