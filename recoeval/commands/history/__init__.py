"""Show how the measures moved over the baselines committed to git, or over run folders.

recoeval history [NAME] [drift.dir=DIR]          the baselines below this folder
recoeval history [NAME] --runs [output.dir=DIR]  the runs in outputs/

NAME is a baseline's name, one part of it such as the case, or a pattern with *.
"""

import logging
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from recoeval.commands.arguments import Parser
from recoeval.commands.history.series import Findings, Series
from recoeval.io.own_files import any_of, json_with, replace_own, starts_with
from recoeval.model.errors import Exit, InputError, suggest
from recoeval.model.hashing import pretty_json
from recoeval.model.job import OUTPUTS
from recoeval.model.progress import stage
from recoeval.model.records.outcome import COMPACT_SWEEP, SWEEP
from recoeval.model.records.results import BaselineHead
from recoeval.model.records.studies import DAY_KEYS, History, Origin
from recoeval.model.records.verdict import Note
from recoeval.report.history import history_csv, history_page
from recoeval.store.baselines import baseline_of, mean_intervals, redacted_head
from recoeval.store.job_folder import CONFIG, JOB_FILES, TITLES, StoredJob, report_file
from recoeval.store.redaction import hidden_config, key_to_store, without_data
from recoeval.store.run_folder import SCRATCH, read_sweep

logger = logging.getLogger(__name__)

_BY_SUFFIX = {".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}
_is_history = any_of(
    starts_with(rb"(?s)<!doctype html>.{,1000}style-src .sha256-.{,1000}<title>[^<]*History of"),
    starts_with(rb"name,commit,time,source,path,subject,status,verdict,"),
    json_with("format", "note_codes", "rows"),
)

_DAY = re.compile(
    r"(?i)20\d\d[-_.]?w?\d\d([-_.]?\d\d)?|(day|week)[-_]?\d+|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
_SIGNS_OF_A_RUN = {*JOB_FILES, SWEEP, COMPACT_SWEEP} - {CONFIG, TITLES}


class _Job(NamedTuple):
    name: str
    line: str
    head: BaselineHead
    origin: Origin
    written: int


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("history", __doc__)
    parser.add_argument(
        "words", nargs="*", metavar="NAME", help="the baselines to show (default: all)"
    )
    parser.add_argument("--runs", action="store_true", help="read run folders in place of git")
    parser.add_argument("--format", choices=["table", "json", "csv", "html"])
    parser.add_argument(
        "--to", type=Path, metavar="FILE", help=f"write a file that ends in {', '.join(_BY_SUFFIX)}"
    )
    options = parser.parse_intermixed_args(
        [word.replace("output.format=", "--format=", 1) for word in arguments]
    )
    key, other = ("output.dir=", "drift.dir=") if options.runs else ("drift.dir=", "output.dir=")
    folders = [Path(word.removeprefix(key)) for word in options.words if word.startswith(key)]
    names = [word for word in options.words if not word.startswith(key)]
    if any(word.startswith(other) for word in names):
        parser.error(
            "use drift.dir=DIR for a folder of baselines, or --runs output.dir=DIR for runs"
        )
    if len(names) > 1 or len(folders) > 1:
        parser.error("give at most one name and one folder")
    written = options.to and _BY_SUFFIX.get(options.to.suffix.lower(), options.format)
    if options.to is not None and written in (None, "table"):
        parser.error(f"end the file's name in one of {', '.join(_BY_SUFFIX)}")
    history = read_history(
        names[0] if names else None, runs=options.runs, folder=folders[0] if folders else None
    )
    form = options.format or ("table" if sys.stdout.isatty() else "json")
    if options.to is not None:
        replace_own(options.to, _content(history, written), _is_history, "--to")
        logger.info("Wrote %s.", options.to)
        # A format other than the file's goes to standard output.
        form = options.format if options.format != written else None
    for note in history.notes if form != "table" else ():
        logger.warning("%s", note.text)
    if form == "table":
        # It imports a job's whole page, which takes longer than reading most histories.
        from recoeval.commands.console import print_page

        page = history_page(history)
        print_page([*page.opening, *page.blocks], {}, form)
    elif form is not None:
        with suppress(BrokenPipeError):
            sys.stdout.write(_content(history, form).decode().replace("\r\n", "\n"))
            sys.stdout.flush()
    return Exit.DONE


def _content(history: History, form: str) -> bytes:
    if form == "html":
        from recoeval.report.views import html

        return html(history_page(history), "trend.css")
    if form == "json":
        return pretty_json(history.to_json())
    return history_csv(history).encode()


@stage("reading the history")
def read_history(name: str | None, *, runs: bool, folder: Path | None) -> History:
    """Read the measures over time from the baselines in `folder`, or with `runs` from its runs."""
    if runs:
        found = _read_runs(folder)
    else:
        from recoeval.commands.history.baselines import read_baselines

        found = read_baselines(folder)
    if not found.series:
        hint = (
            "No finished run was found."
            if runs
            else "No baseline was found. `recoeval accept` makes one, and --runs reads run folders."
        )
        found.note("empty", hint)
    return found.history(_chosen(found, name) if name else found.series)


def _chosen(found: Findings, name: str) -> list[Series]:
    """Select series by name. A whole name wins over a former one, and that over a pattern."""
    part = f"/{name.strip('/')}/"
    chosen = (
        [own for own in found.series if own.name == name]
        or [own for own in found.series if name in own.aliases]
        or [
            own
            for own in found.series
            if any(part in f"/{known}/" or fnmatchcase(known, name) for known in own.names)
        ]
    )
    if chosen:
        return chosen
    notes: list[Note] = [note for _, note in found.notes]
    fix = suggest(name, (shlex.quote(own.name) for own in found.series))
    raise InputError(
        f"nothing in the history is called {name!r}",
        "recoeval history",
        fix if found.series else " ".join(note.text for note in notes),
    )


def _read_runs(folder: Path | None) -> Findings:
    """Read the jobs of the run folders, by the date of their data and then as they finished."""
    top, found, jobs = (folder or OUTPUTS).expanduser(), Findings(), []
    hide = without_data()
    if folder is not None and not top.is_dir():
        raise InputError("no such folder", str(top), "name the folder that holds the runs")
    for place, name in _job_folders(top, found):
        try:
            jobs.append(_read_job(place, name, hide))
        except InputError as error:
            found.note("unreadable", f"Left out {place}: {error.cause}.")
    series: dict[str, Series] = {}
    # The provenance has whole seconds, in which several jobs may finish.
    for job in sorted(jobs, key=lambda j: (j.head.data_date or "", j.origin.time, j.written)):
        own = series.setdefault(job.line, Series(job.name))
        own.name = job.name if own.name == job.name else job.line
        own.aliases |= {job.head.name, job.origin.path}
        found.add(own, job.head, job.origin)
    found.series = list(series.values())
    return found


def _job_folders(top: Path, found: Findings) -> Iterator[tuple[Path, str | None]]:
    """Yield each job's folder, with the job's name in its sweep if it is part of one."""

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


def _read_job(folder: Path, name: str | None, hide: Callable[[str], str]) -> _Job:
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
        reason=None,
        losses=(),
    )
    own_name = name if name and verdict.baseline.shared else head.name
    if head.data_date:
        # A sweep over days is one line.
        own_name = re.sub(rf" ({'|'.join(DAY_KEYS)})=.*?(?= [\w.]+=|$)", "", own_name)
    # A case is named after its file, and the files of all days are one line too.
    line = own_name.replace(f"{report.case.name}/", f"{_DAY.sub('*', report.case.name)}/")
    return _Job(own_name, line, head, origin, (report_file(folder) or folder).stat().st_mtime_ns)
