"""Write a finished run in another format.

csv, latex  the table of measures: a sweep's jobs, or a job and its references
trec        one job's ranked lists, as a TREC run file
jsonl       one job's queries.jsonl, which a folder written under output.compact has packed
mlflow      settings, measures and the page, to the store in MLFLOW_TRACKING_URI
labels      a random sample for people to label, without the judge's scores; or with --unjudged,
            the listed documents that have no judgment. Written as CSV, or as xlsx if FILE ends so
"""

import argparse
import logging
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.commands.arguments import Parser
from recoeval.io.files import temporary_folder
from recoeval.io.own_files import (
    any_of,
    check_unread,
    ends_with,
    note_read,
    replace_own,
    starts_with,
)
from recoeval.model.errors import Exit, InputError
from recoeval.model.ids import Ids
from recoeval.model.progress import stage
from recoeval.model.records.outcome import SweepJob
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import IdRows, Results
from recoeval.report.blocks import counted, listed
from recoeval.report.exports import Row, as_csv, as_latex, settings_of
from recoeval.store.job_folder import (
    ARCHIVE,
    JOB_FILES,
    PACKED_QUERIES,
    PROVENANCE,
    QUERIES,
    SUMMARY_FILES,
    StoredJob,
    is_query_lines,
    read_job,
)
from recoeval.store.queries import write_lines
from recoeval.store.run_folder import job_folders, latest_run, read_sweep

_BY_SUFFIX = {".csv": "csv", ".tex": "latex", ".trec": "trec", ".run": "trec", ".jsonl": "jsonl"}
_is_table_or_run = any_of(
    starts_with(rb"name,([^\n]*,)?status,queries,([^\n]*,)?latency_p50_ms\b"),
    ends_with(rb"(?s)\A% Needs \\usepackage\{booktabs\}\.\n\\begin.* & p50 ms .*\\end\{tabular\}"),
    ends_with(rb"[ \t]Q0[ \t][^\n]*\d[ \t]recoeval"),
    is_query_lines,
)

logger = logging.getLogger(__name__)

_TAG = "recoeval"
_PLAIN = re.compile(r"\w[\w.:/@+=-]*")
_CUTOFF = re.compile(r"[^:]*@(\d+)")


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
        from recoeval.commands.mlflow_export import export_to_mlflow

        if options.to is not None:
            parser.error("--format mlflow writes no file; MLFLOW_TRACKING_URI names its store")
        print(export_to_mlflow(folder, unredacted=options.unredacted))
        return Exit.DONE
    if options.to is not None:
        _check_target(options.to, folder, form)
    content: Iterable[bytes]
    if form == "labels":
        from recoeval.commands.label_sheets import label_sheet

        content = [label_sheet(folder, options.to, options.sample, options.seed, options.unjudged)]
    elif form == "jsonl":
        content = write_lines(read_job(_only_job(folder, form)))
    elif form == "trec":
        job = _only_job(folder, form)
        content = _trec_run(read_job(job), job)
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
    """Refuse a `--to` that would overwrite a file of a run."""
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
    from recoeval.commands.label_sheets import is_blank_sheet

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


def _trec_run(results: Results, folder: Path) -> Iterator[bytes]:
    """Return a job's lists as a TREC run that reads back in the same order.

    All is checked before the first line. Scores count down, since real ones may tie or rise.
    """
    ids, items = results.questions.ids, results.responses.items
    if results.report.is_dry or not items.flat:
        raise InputError("this run has no lists to export", str(folder), "name one that has")
    _check_depth(results, folder)
    odd = [name for name in {*ids, *items.flat} if not _PLAIN.fullmatch(name)]
    separator = "\t" if any(" " in name for name in odd) else " "
    if odd:
        _check_ids(results, odd, separator, folder)
    if separator == "\t":
        logger.warning(
            "Some ids hold spaces, so tabs separate the columns. "
            "recoeval reads that back; trec_eval does not."
        )
    if empty := int((items.offsets[1:] == items.offsets[:-1]).sum()):
        logger.warning(
            "%s failed or got no item, and so have no line. trec_eval counts those only with -c.",
            counted(empty, "query", "queries"),
        )
    return _lines(ids, items, separator)


def _lines(ids: list[str], items: IdRows, separator: str) -> Iterator[bytes]:
    for row, query in enumerate(ids):
        own = items.row(row)
        yield "".join(
            separator.join([query, "Q0", item, str(rank), str(len(own) - rank + 1), _TAG]) + "\n"
            for rank, item in enumerate(own, 1)
        ).encode()


def _check_depth(results: Results, folder: Path) -> None:
    offsets = results.responses.items.offsets
    kept, longest = int((offsets[1:] - offsets[:-1]).max()), results.provenance.longest_list
    if longest <= kept:
        return
    cut = f"only the first {kept:,} of up to {longest:,} items of each list were stored"
    fix = f"run the job again with output.keep={longest}"
    cutoffs = {name: _CUTOFF.fullmatch(name) for name in results.report.definitions}
    if deeper := [name for name, found in cutoffs.items() if not found or int(found[1]) > kept]:
        raise InputError(
            f"{cut}, so {listed(deeper)} could read back differently", str(folder), fix
        )
    logger.warning("This job's measures look no deeper, but %s. For all, %s.", cut, fix)


def _check_ids(results: Results, odd: list[str], separator: str, folder: Path) -> None:
    """Refuse ids that do not survive being read back, as the format has no quoting."""
    unfit = [name for name in odd if not name.isprintable()]
    if unfit or not _reads_back(results.questions.ids, results.responses.items, separator):
        raise InputError(
            f"a TREC run cannot hold ids such as {min(unfit or odd)!r}",
            str(folder),
            f"use the run's {results.where_all_queries_are}, which retriever=file also reads",
        )


def _reads_back(ids: list[str], items: IdRows, separator: str) -> bool:
    from recoeval.io.runs.ranked import read_run

    with temporary_folder() as scratch:
        path = scratch / "run.trec"
        with path.open("wb") as stream:
            stream.writelines(_lines(ids, items, separator))
        try:
            run = read_run(path, Ids(ids), Ids(), "score", "retriever.order")
        except InputError:
            return False
        back = IdRows.decoded(run.lists, Ids(), run.extra_ids)
    return back.flat == items.flat and bool((back.offsets == items.offsets).all())
