"""Review a run blind in the browser, tally the answers, or export the lists that were approved."""

import argparse
import logging
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from pathlib import Path

from recoeval.cli.arguments import Parser
from recoeval.cli.interrupts import interrupts
from recoeval.cli.output import chosen_format, print_page
from recoeval.core.errors import Exit, InputError, RecoevalError
from recoeval.core.progress import IDLE, stage
from recoeval.records.job_folder import read_job
from recoeval.records.results import Results
from recoeval.render.blocks import Block, Bullets, Heading, Table, counted, printable
from recoeval.review import rounds
from recoeval.review.contest import Contest, require_sound
from recoeval.review.evidence import writes_answers
from recoeval.review.export import export
from recoeval.review.page_actions import PageActions
from recoeval.review.places import as_typed, project_of, remember
from recoeval.review.records import USUAL_RATER
from recoeval.review.sampling import FEWEST, MOST, USUAL
from recoeval.review.server import server_for_round
from recoeval.review.status import status_of
from recoeval.review.store import reviews_of
from recoeval.review.unfinished import reminders
from recoeval.runner.publishing import rewrite_page
from recoeval.runner.run_folder import job_folders, latest_run

logger = logging.getLogger(__name__)

_FOR_A_ROUND = ("against", "alone", "rater", "queries", "questions", "port", "automated")
_JOBS_LOOKED_AT = 20
_REWRITING = threading.Lock()


def run(arguments: Sequence[str]) -> Exit:
    options = _parse(arguments)
    folder = _job_folder(options.run or latest_run("review"))
    # Absolute, because the page of the run is rewritten from the folder of its project.
    results = read_job(folder.resolve())
    require_sound(results.report, str(folder))
    if options.tally:
        _tally(results, options.format)
    if options.export:
        lists = export(reviews_of(results), options.export, options.query)
        logger.info("Wrote %s to %s", counted(len(lists), "approved list"), options.export)
    if not options.tally and not options.export:
        _serve(results, options)
    return Exit.DONE


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("review", __doc__)
    add = parser.add_argument
    add("run", nargs="?", type=Path, help="a run or job folder (default: the latest)")
    add(
        "--against",
        metavar="RIVAL",
        help="what to compare with: a reference system, or a run folder",
    )
    add("--alone", action="store_true", help="review this system by itself")
    add("--rater", metavar="NAME", help="the reviewer's name; each person has their own rounds")
    add(
        "--queries",
        type=int,
        choices=range(FEWEST, MOST + 1),
        help=f"how many queries to show (default: {USUAL})",
    )
    add("--questions", type=Path, metavar="FILE", help="your own questions, as YAML")
    add(
        "--port", type=int, help="the port on 127.0.0.1 (default: the last one used, or a free one)"
    )
    add("--automated", action="store_true", help="record that a program answers, and not a person")
    add("--tally", action="store_true", help="count the finished rounds and name the systems")
    add("--export", type=Path, metavar="FILE", help="write the approved lists as .csv or .m3u")
    add("--query", metavar="ID", help="with --export, write only this query's list")
    options = parser.parse_with_format(arguments)
    unused = [name for name in _FOR_A_ROUND if getattr(options, name)]
    if unused and (options.tally or options.export):
        parser.error(f"--tally and --export cover every review of the run: drop --{unused[0]}")
    if options.against and options.alone:
        parser.error("choose --against or --alone")
    if options.query is not None and not options.export:
        parser.error("--query goes with --export; --queries sets the size of the sample")
    return options


def _job_folder(folder: Path) -> Path:
    finished = [path for path in job_folders(folder).values() if path is not None]
    if len(finished) != 1:
        fix = "run it again"
        if finished:
            best = shlex.quote(str(max(finished[:_JOBS_LOOKED_AT], key=_worth_reviewing)))
            fix = f"name one job's folder, such as {best}"
        raise InputError(f"this sweep has {len(finished)} finished jobs", str(folder), fix)
    return finished[0]


def _worth_reviewing(job: Path) -> tuple[bool, bool]:
    """A job that can be reviewed, and among those one that writes answers."""
    try:
        results = read_job(job)
        require_sound(results.report, str(job))
    except RecoevalError:
        return False, False
    return True, writes_answers(results.responses)


def _contest(results: Results, options: argparse.Namespace) -> Contest:
    if options.alone:
        return Contest.alone(results)
    if (rival := options.against) is None:
        return Contest.by_default(results)
    if rival in results.report.references or not Path(rival).is_dir():
        return Contest.with_reference(results, rival)
    return Contest.with_run(results, read_job(_job_folder(Path(rival))), str(Path(rival)))


def _serve(results: Results, options: argparse.Namespace) -> None:
    contest = _contest(results, options)
    review = rounds.review_for(contest, options.queries or USUAL, options.questions)
    rater = printable(options.rater or "") or ("automation" if options.automated else USUAL_RATER)
    round_ = rounds.open_round(review, contest, rater, automated=options.automated)
    _remember_reviews(results)
    actions = PageActions(review, round_.number, results, lambda: _show_on_page(results))
    with server_for_round(actions, options.port) as server, suppress(KeyboardInterrupt):
        logger.info(
            "%s round %d for %s: %s, %s. Each answer is saved at once; Ctrl-C stops the server.",
            "Resuming" if any(round_.answers) else "Starting",
            round_.number,
            rater,
            counted(len(round_.tasks), "query", "queries"),
            f"against {contest.rival.name}" if contest.rival else "one system alone",
        )
        for warning in (*_caveats(contest), *reminders(results, (review, round_.number))):
            logger.warning("%s", warning)
        if not sys.stdout.isatty():
            logger.info("Open %s", server.url)
        # Ctrl-C is this verb's ordinary end.
        interrupts.stop_watching()
        with stage(IDLE):
            print(server.url, flush=True)
            server.serve_forever()
    if any(review.round(round_.number).answers):
        _show_on_page(results)


def _caveats(contest: Contest) -> Iterator[str]:
    if contest.hides_answers:
        yield (
            "The rival writes no answers, so only the two lists are shown. "
            "To judge this system's answers, use --alone."
        )
    if contest.rival and len(contest.results.questions.ids) == 1:
        yield (
            "A run with one query prints its response, so this review is blind only for "
            "someone who has not read that."
        )


def _tally(results: Results, form: str | None) -> None:
    opened = [review for review in reviews_of(results) if rounds.unblind(review)]
    status = status_of(results)
    for reminder in reminders(results):
        logger.warning("%s", reminder)
    if not opened or status is None or status.tally is None:
        known = f" ({status.state}: {status.description})" if status else ""
        cause = f"no round has been finished for these results{known}"
        raise InputError(cause, str(results.folder), "finish one with `recoeval review`")
    _remember_reviews(results)
    _show_on_page(results)
    blocks: list[Block] = [Heading(status.description, 1)]
    for table in (*status.tally["tables"], *status.tally["letters"]):
        drawn = Table(table["header"], table["rows"], table["text_columns"])
        blocks += [Heading(table["title"], 3), drawn]
    print_page(
        [*blocks, Bullets(status.tally["notes"])],
        {"format": 1, **status._asdict()},
        chosen_format(form),
    )


def _remember_reviews(results: Results) -> None:
    assert results.folder is not None
    remember(results.folder, [review.folder.parent for review in reviews_of(results)])


def _show_on_page(results: Results) -> None:
    """The answers are safe by now, so a page that cannot be written is only worth a warning."""
    assert results.folder is not None
    try:
        # The page also shows the baseline, whose path starts at the project's folder.
        with _REWRITING, chdir(project_of(results.folder)):
            rewrite_page(Path(as_typed(results.folder)))
    except InputError as error:
        logger.warning("summary.html does not show the review: %s", error.cause)
