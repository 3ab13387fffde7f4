"""Find which change made a job worse, by running it again with changes undone.

Give it the key=value arguments of the gate that failed; drift=gate may be left out. It tests each
changed setting and each changed tracked file, and adds the cause to the failed run's summaries.
"""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.config.jobs import jobs_of
from recoeval.config.library import Library
from recoeval.config.sweeps import expand
from recoeval.io.own_files import check_replaceable, replace_own, starts_with
from recoeval.model.errors import Exit, IncompleteError, InputError
from recoeval.model.job import Job
from recoeval.model.records.report import Definition
from recoeval.model.records.verdict import Blame
from recoeval.pipeline.blame.explaining import MAX_RUNS, blame
from recoeval.pipeline.blame.telling import tell_failed_runs
from recoeval.pipeline.blame.trials import with_spare_cassette
from recoeval.pipeline.main import measure_and_compare
from recoeval.pipeline.plan import plan
from recoeval.pipeline.workspace import Compared, NewSide, temporary_workspace
from recoeval.report.blame import blame_blocks, blame_page, blame_sentence
from recoeval.report.blocks import Block, Heading, Paragraph
from recoeval.report.page import caveat_adder, with_caveats
from recoeval.report.views import html
from recoeval.store.baselines import find_baseline
from recoeval.store.redaction import own_redactor, slice_hider, without_data

logger = logging.getLogger(__name__)

_is_blame_page = starts_with(
    rb"(?s)<!doctype html>.{,1000}style-src .sha256-.{,1000}<title>[^<]*Blame of"
)


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("blame", __doc__)
    add = parser.add_argument
    add("overrides", nargs="*", help="the key=value arguments of the gate that failed")
    add("--commits", action="store_true", help="find the first bad commit instead")
    add(
        "--max-runs",
        type=int,
        default=MAX_RUNS,
        metavar="N",
        help="stop after N runs (default: %(default)s)",
    )
    add("--multirun", "-m", action="store_true", help="explain each job of a sweep")
    add("--to", type=Path, metavar="FILE", help="also write a page, to a file that ends in .html")
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    if options.max_runs < 2:
        parser.error("--max-runs must be at least 2")
    if options.to is not None:
        if options.to.suffix.lower() not in (".html", ".htm"):
            parser.error("end the name of the file after --to in .html")
        check_replaceable(options.to, _is_blame_page, "--to")
    form = chosen_format(options.format)
    with redirect_stdout(sys.stderr):
        found, definitions = _blame_jobs(
            options.overrides,
            options.config_dir,
            options.max_runs,
            by_commit=options.commits,
            public=form == "markdown",
        )
    found.sort(key=lambda pair: pair[1].measure is None)
    shown = [pair for pair in found if pair[1].measure] or found[:1]
    if options.to is not None:
        page = blame_page({job.label.name: causes for job, causes in shown})
        replace_own(
            options.to, html(replace(page, definitions=definitions)), _is_blame_page, "--to"
        )
        logger.info("Wrote %s.", options.to)
    blocks: list[Block] = []
    for job, causes in shown:
        show = without_data() if job.redact and form == "markdown" else str
        blocks += [Heading(blame_sentence(causes), 1), Paragraph(job.label.name, "quiet")]
        blocks += blame_blocks(causes, show)
    each = [
        own.to_json() | {"job": job.label.name, "summary": blame_sentence(own)}
        for job, own in found
    ]
    print_page(
        with_caveats(blocks, caveat_adder(definitions)),
        each[0] | ({"jobs": each} if len(each) > 1 else {}),
        form,
    )
    return Exit.DONE


def _blame_jobs(
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    max_runs: int,
    *,
    by_commit: bool,
    public: bool,
) -> tuple[list[tuple[Job, Blame]], list[dict[str, Definition]]]:
    """Compare each job as the gate does, and search for the causes of its loss.

    `max_runs` holds for each job. A `public` result has no slice value that redaction hides.
    """
    invocation = expand(overrides, Library(Path.cwd(), config_dirs), multirun=True)
    found, definitions = [], []
    with temporary_workspace() as workspace:
        jobs = [_writing_nothing(job, workspace.scratch) for job in jobs_of(invocation)]
        for job in plan(jobs, workspace.cases, is_sweep=len(jobs) > 1).to_run:
            side = NewSide(job, invocation.job_configs[job.label.source], workspace, config_dirs)
            causes, own = _blamed(side, max_runs, by_commit, public)
            found.append((job, causes))
            definitions.append(own)
    if not found:
        raise InputError("no job fits its case", "the command line", "run the gate to see why")
    return found, definitions


def _writing_nothing(job: Job, scratch: Path) -> Job:
    if getattr(job.case, "write_split", None) is not None:
        job = replace(job, case=job.case.model_copy(update={"write_split": None}))
    mode = "local" if job.drift.type == "none" else job.drift.type
    drift = job.drift.model_copy(update={"type": mode, "latency": None})
    return with_spare_cassette(replace(job, drift=drift), scratch)


def _blamed(
    side: NewSide, max_runs: int, by_commit: bool, public: bool
) -> tuple[Blame, dict[str, Definition]]:
    label = side.job.label
    stored, source = find_baseline(side.job.drift, label.baseline)
    if source == "accepted" and "drift" not in side.job.chosen and not side.job.drift.against:
        drift = side.job.drift.model_copy(update={"type": "gate"})
        side = replace(side, job=replace(side.job, drift=drift))
    if stored is None and side.job.drift.against is None and side.job.drift.type != "gate":
        cause = f"there is no baseline named {label.baseline}, so there is no loss to explain"
        raise InputError(cause, label.name, "accept a good run first, or set drift.against=REV")
    results, finding, baseline = measure_and_compare(side, None, stored)
    if finding.comparison is None:
        kind = IncompleteError if results.report.status == "incomplete" else InputError
        cause = " ".join(note.text for note in finding.reasons)
        raise kind(
            f"there is no comparison to explain. {cause}", label.name, "run the gate to see more"
        )
    if finding.losses and all(check.comparison == "exam" for check in finding.losses):
        cause = f"the loss shows only under the base's exam. {finding.losses[0].text}"
        fix = "undo this change's edits to the limits, measures and questions, and run blame again"
        raise InputError(cause, label.name, fix)
    found = blame(side, baseline, results, finding, max_runs=max_runs, by_commit=by_commit)
    if found.causes:
        for folder in tell_failed_runs(side.job, Compared(results, finding, baseline), found):
            logger.info("The summary in %s now shows the cause.", folder)
    if public and results.redact:
        found = slice_hider(results, own_redactor(results))(found)
    return found, results.report.definitions
