"""Write a finished run in another format.

csv, latex  the table of measures: a sweep's jobs, or a job and its references
trec        one job's lists, which read back to the same values
"""

import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.core.errors import Exit, InputError
from recoeval.core.files import write_atomic
from recoeval.records.job_folder import read_job, read_provenance, read_report
from recoeval.records.report import SYSTEM
from recoeval.records.sweep import SweepJob
from recoeval.render.exports import Row, as_csv, as_latex
from recoeval.render.trec import trec_run
from recoeval.runner.run_folder import job_folders, latest_run, read_sweep

_BY_SUFFIX = {".csv": "csv", ".tex": "latex", ".trec": "trec", ".run": "trec"}


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("export", __doc__)
    parser.add_argument("run", nargs="?", type=Path, help="a run or job folder; default the latest")
    parser.add_argument(
        "--format", choices=["csv", "latex", "trec"], help="default: by FILE's ending, or else csv"
    )
    parser.add_argument("--to", type=Path, metavar="FILE", help="default: standard output")
    options = parser.parse_args(arguments)
    folder = options.run or latest_run("export")
    form = options.format or _BY_SUFFIX.get(options.to.suffix.lower() if options.to else "", "csv")
    content: Iterable[bytes]
    if form == "trec":
        job = _only_job(folder)
        content = trec_run(read_job(job), job)
    else:
        content = [(as_csv if form == "csv" else as_latex)(_rows(folder)).encode()]
    if options.to is not None:
        write_atomic(options.to, content)
        return Exit.DONE
    with suppress(BrokenPipeError):
        # The stream writes its platform's own line ends.
        sys.stdout.writelines(part.decode().replace("\r\n", "\n") for part in content)
        sys.stdout.flush()
    return Exit.DONE


def _only_job(folder: Path) -> Path:
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if not jobs:
        raise InputError("no job of this sweep finished", str(folder), "run it again")
    if len(jobs) > 1:
        fix = f"name one, as in: recoeval export {shlex.quote(str(jobs[0]))} --format trec"
        raise InputError("a TREC run holds one job, and this sweep has several", str(folder), fix)
    return jobs[0]


def _rows(folder: Path) -> list[Row]:
    if (sweep := read_sweep(folder)) is not None:
        return [_sweep_row(folder, job) for job in sweep.jobs]
    report, latencies = read_report(folder), read_provenance(folder).latency_p50_ms
    return [
        Row(
            system.name if name == SYSTEM else f"{name} (reference)",
            *(report.status, {}, report, system.measures, latencies.get(name)),
        )
        for name, system in report.systems.items()
    ]


def _sweep_row(folder: Path, job: SweepJob) -> Row:
    if (report := job.report) is None or job.folder is None:
        return Row(job.name, job.outcome, job.varied, None, {})
    latency = read_provenance(folder / Path(job.folder).name).latency_p50_ms.get(SYSTEM)
    return Row(job.name, report.status, job.varied, report, report.system.measures, latency)
