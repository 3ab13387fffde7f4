"""Find which change made a job worse, by running it again with changes undone.

Give it the same key=value arguments as the gate that failed. Against a stored baseline it tests
each changed setting. With drift.against=REV it also tests each changed file. It writes nothing.
"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from recoeval.cli.arguments import Parser
from recoeval.cli.output import chosen_format, print_page
from recoeval.core.errors import Exit
from recoeval.drift.redaction import without_data
from recoeval.render.blame import blame_blocks, blame_sentence
from recoeval.render.blocks import Block, Heading, Paragraph
from recoeval.studies.blame.command import blame_jobs
from recoeval.studies.blame.explaining import MAX_RUNS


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
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    if options.max_runs < 2:
        parser.error("--max-runs must be at least 2")
    form = chosen_format(options.format)
    with redirect_stdout(sys.stderr):
        found = blame_jobs(
            options.overrides,
            options.config_dir,
            options.max_runs,
            by_commit=options.commits,
            public=form == "markdown",
        )
    found.sort(key=lambda pair: pair[1].measure is None)
    blocks: list[Block] = []
    for job, blame in [pair for pair in found if pair[1].measure] or found[:1]:
        show = without_data() if job.redact and form == "markdown" else str
        blocks += [Heading(blame_sentence(blame), 1), Paragraph(job.label.name, "quiet")]
        blocks += blame_blocks(blame, show)
    each = [
        own.to_json() | {"job": job.label.name, "summary": blame_sentence(own)}
        for job, own in found
    ]
    print_page(blocks, each[0] | ({"jobs": each} if len(each) > 1 else {}), form)
    return Exit.DONE
