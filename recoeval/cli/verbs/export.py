"""Write a finished run in another format.

csv, latex  the table of measures: a sweep's jobs, or a job and its references
trec        one job's ranked lists, as a TREC run file
jsonl       one job's queries.jsonl, which a folder written under output.compact has packed
mlflow      settings, measures and the page, to the store in MLFLOW_TRACKING_URI
labels      a random sample for people to label, without the judge's scores; or with --unjudged,
            the listed documents that have no judgment. Written as CSV, or as xlsx if FILE ends so
"""

import argparse
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.core.errors import Exit, InputError
from recoeval.core.own_files import (
    any_of,
    check_unread,
    ends_with,
    note_read,
    replace_own,
    starts_with,
)
from recoeval.core.progress import stage
from recoeval.records.job_folder import StoredJob, read_job
from recoeval.records.query_lines import write_lines
from recoeval.records.report import SYSTEM
from recoeval.records.run_files import (
    ARCHIVE,
    JOB_FILES,
    PACKED_QUERIES,
    PROVENANCE,
    QUERIES,
    SUMMARY_FILES,
    is_query_lines,
)
from recoeval.records.sweep import SweepJob
from recoeval.render.exports import Row, as_csv, as_latex, settings_of
from recoeval.render.trec import trec_run
from recoeval.runner.run_folder import job_folders, latest_run, read_sweep

_BY_SUFFIX = {".csv": "csv", ".tex": "latex", ".trec": "trec", ".run": "trec", ".jsonl": "jsonl"}
_is_table_or_run = any_of(
    starts_with(rb"name,([^\n]*,)?status,queries,([^\n]*,)?latency_p50_ms\b"),
    ends_with(rb"(?s)\A% Needs \\usepackage\{booktabs\}\.\n\\begin.* & p50 ms .*\\end\{tabular\}"),
    ends_with(rb"[ \t]Q0[ \t][^\n]*\d[ \t]recoeval"),
    is_query_lines,
)


@stage("exporting")
def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("export", __doc__)
    parser.add_argument(
        "run", nargs="?", type=Path, help="a run or job folder (default: the latest)"
    )
    parser.add_argument(
        "--format",
        choices=["csv", "latex", "trec", "jsonl", "mlflow", "labels"],
        help="default: taken from FILE's extension, or else csv",
    )
    parser.add_argument(
        "--to", type=Path, metavar="FILE", help="the file to write (default: standard output)"
    )
    parser.add_argument(
        "--unredacted",
        action="store_true",
        help="send real ids and text to MLflow, despite output.redact",
    )
    parser.add_argument(
        "--sample", type=int, metavar="N", help="how many rows to label (default: 100)"
    )
    parser.add_argument(
        "--seed", type=int, metavar="N", help="the random seed of the sample to label"
    )
    parser.add_argument(
        "--unjudged",
        action="store_true",
        help="list unjudged documents to label, most influential first",
    )
    options = parser.parse_args(arguments)
    _check_label_options(parser, options)
    folder = options.run or latest_run("export")
    form = options.format or _BY_SUFFIX.get(options.to.suffix.lower() if options.to else "", "csv")
    if form == "mlflow":
        from recoeval.runner.mlflow_export import export_to_mlflow

        if options.to is not None:
            parser.error("--format mlflow writes no file; MLFLOW_TRACKING_URI names its store")
        print(export_to_mlflow(folder, unredacted=options.unredacted))
        return Exit.DONE
    if options.to is not None:
        _check_target(options.to, folder, form)
    content: Iterable[bytes]
    if form == "labels":
        from recoeval.studies.label_sheets import label_sheet

        content = [label_sheet(folder, options.to, options.sample, options.seed, options.unjudged)]
    elif form == "jsonl":
        content = write_lines(read_job(_only_job(folder, form)))
    elif form == "trec":
        job = _only_job(folder, form)
        content = trec_run(read_job(job), job)
    else:
        content = [(as_csv if form == "csv" else as_latex)(_rows(folder)).encode()]
    if options.to is not None:
        replace_own(options.to, content, _is_export, "--to")
        return Exit.DONE
    with suppress(BrokenPipeError):
        # The stream writes its platform's own line ends.
        sys.stdout.writelines(part.decode().replace("\r\n", "\n") for part in content)
        sys.stdout.flush()
    return Exit.DONE


def _check_target(to: Path, folder: Path, form: str) -> None:
    for own in {folder, *filter(None, job_folders(folder).values())}:
        # A compact job's queries.jsonl is a copy that this command writes.
        is_copy = form == "jsonl" and ((own / PACKED_QUERIES).exists() or (own / ARCHIVE).exists())
        names = {*JOB_FILES, *SUMMARY_FILES} - ({QUERIES} if is_copy else set())
        note_read(*(own / name for name in names))
        if is_copy and to.resolve() == (own / QUERIES).resolve():
            return
    check_unread(to, "--to")
    if to.name == QUERIES and to.exists() and to.with_name(PROVENANCE).exists():
        raise InputError("this file belongs to another run", str(to), "choose another --to")


def _is_export(path: Path) -> bool:
    from recoeval.studies.label_sheets import is_blank_sheet

    return _is_table_or_run(path) or is_blank_sheet(path)


def _check_label_options(parser: Parser, options: argparse.Namespace) -> None:
    is_for_labels = options.unjudged or options.sample is not None or options.seed is not None
    if is_for_labels and options.format != "labels":
        parser.error("--sample, --seed and --unjudged go with --format labels")
    if options.to and options.to.suffix.lower() == ".xlsx" and options.format != "labels":
        parser.error("only --format labels writes xlsx")
    if (options.sample is not None and options.sample < 1) or (options.seed or 0) < 0:
        parser.error("--sample must be 1 or more, and --seed 0 or more")


def _only_job(folder: Path, form: str) -> Path:
    jobs = [job for job in job_folders(folder).values() if job is not None]
    if not jobs:
        raise InputError("no job of this sweep finished", str(folder), "run it again")
    if len(jobs) > 1:
        fix = f"name one, as in: recoeval export {shlex.quote(str(jobs[0]))} --format {form}"
        file = "a TREC run" if form == "trec" else "a file of queries"
        raise InputError(f"{file} holds one job, and this sweep has several", str(folder), fix)
    return jobs[0]


def _rows(folder: Path) -> list[Row]:
    if (sweep := read_sweep(folder)) is not None:
        return [_sweep_row(folder, job) for job in sweep.jobs]
    stored = StoredJob(folder)
    report, made, config = stored.report(), stored.provenance(), stored.config()
    return [
        Row(
            system.name if name == SYSTEM else f"{name} (reference)",
            *(report.status, {}, report, system.measures, made.latency_p50_ms.get(name)),
            *(made, settings_of(config, None if name == SYSTEM else system)),
        )
        for name, system in report.systems.items()
    ]


def _sweep_row(folder: Path, job: SweepJob) -> Row:
    if (report := job.report) is None or job.folder is None:
        return Row(job.name, job.outcome, job.varied, None, {})
    own = StoredJob(folder / Path(job.folder).name)
    made, settings = own.provenance(), settings_of(own.config())
    means, latency = report.system.measures, made.latency_p50_ms.get(SYSTEM)
    return Row(job.name, report.status, job.varied, report, means, latency, made, settings)
