"""Review a run blind in the browser, tally the answers, or export the lists that were approved."""

import argparse
import logging
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.commands.interrupts import interrupts
from recoeval.commands.review.approved import export
from recoeval.commands.review.rounds import (
    FEWEST,
    MOST,
    USUAL,
    is_answered,
    open_round,
    review_for,
    unblind,
)
from recoeval.commands.review.server import PageActions, server_for_round
from recoeval.model.errors import Exit, InputError, RecoevalError
from recoeval.model.progress import IDLE, stage
from recoeval.model.records.results import Results
from recoeval.pipeline.publish import refresh_views
from recoeval.report.blocks import Block, Bullets, Heading, TableBlock, counted, printable
from recoeval.store.job_folder import read_job, report_file
from recoeval.store.reviews.pair import ReviewPair, require_sound, writes_answers
from recoeval.store.reviews.rounds import (
    USUAL_RATER,
    Review,
    ReviewSetup,
    Round,
    as_typed,
    questionnaire_for,
    remember,
    reviews_of,
)
from recoeval.store.reviews.status import status_of
from recoeval.store.run_folder import job_folders, latest_run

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
        written, rejected = export(results, options.export, options.query)
        left_out = f", and left out {counted(rejected, 'rejected list')}" * bool(rejected)
        logger.info("Wrote %s to %s%s", counted(written, "approved list"), options.export, left_out)
    if not options.tally and not options.export:
        _serve(results, options)
    return Exit.DONE


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("review", __doc__)
    add = parser.add_argument
    add("run", nargs="?", type=Path, help="a run or job folder (default: the latest)")
    add(
        "--against",
        metavar="SYSTEM",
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
    """Rank a job: first by whether it can be reviewed, then by whether it writes answers."""
    try:
        results = read_job(job)
        require_sound(results.report, str(job))
    except RecoevalError:
        return False, False
    return True, writes_answers(results.responses)


def _review_pair(results: Results, options: argparse.Namespace) -> ReviewPair:
    if options.alone:
        return ReviewPair.alone(results)
    if (name := options.against) is None:
        return ReviewPair.by_default(results)
    if name in results.report.references or not Path(name).is_dir():
        return ReviewPair.with_reference(results, name)
    return ReviewPair.with_run(results, read_job(_job_folder(Path(name))), str(Path(name)))


def _serve(results: Results, options: argparse.Namespace) -> None:
    pair = _review_pair(results, options)
    review = review_for(pair, options.queries or USUAL, options.questions)
    rater = printable(options.rater or "") or ("automation" if options.automated else USUAL_RATER)
    round_ = open_round(review, pair, rater, automated=options.automated)
    _remember_reviews(results)
    actions = PageActions(review, round_.number, results, lambda: _show_in_views(results))
    with server_for_round(actions, options.port) as server, suppress(KeyboardInterrupt):
        logger.info(
            "%s round %d for %s: %s, %s. Each answer is saved at once; Ctrl-C stops the server.",
            "Resuming" if any(round_.answers) else "Starting",
            round_.number,
            rater,
            counted(len(round_.tasks), "query", "queries"),
            f"against {pair.comparison_system.name}"
            if pair.comparison_system
            else "one system alone",
        )
        for warning in (*_caveats(pair), *_reminders(results, (review, round_.number))):
            logger.warning("%s", warning)
        if not sys.stdout.isatty():
            logger.info("Open %s", server.url)
        # Ctrl-C is this verb's ordinary end.
        interrupts.stop_watching()
        with stage(IDLE):
            print(server.url, flush=True)
            server.serve_forever()
    if any(review.round(round_.number).answers):
        _show_in_views(results)


def _caveats(pair: ReviewPair) -> Iterator[str]:
    if pair.hides_answers:
        yield (
            "The comparison system writes no answers, so only the two lists are shown. "
            "To judge this system's answers, use --alone."
        )
    if pair.comparison_system and len(pair.results.questions.ids) == 1:
        yield (
            "A run with one query prints its response, so this review is blind only for "
            "someone who has not read that."
        )


def _tally(results: Results, form: str | None) -> None:
    opened = [review for review in reviews_of(results) if unblind(review)]
    status = status_of(results)
    for reminder in _reminders(results):
        logger.warning("%s", reminder)
    if not opened or status is None or status.tally is None:
        known = f" ({status.state}: {status.description})" if status else ""
        cause = f"no round has been finished for these results{known}"
        raise InputError(cause, str(results.folder), "finish one with `recoeval review`")
    _show_in_views(results)
    blocks: list[Block] = [Heading(status.description, 1)]
    for table in (*status.tally["tables"], *status.tally["letters"]):
        drawn = TableBlock(table["header"], table["rows"], table["text_columns"])
        blocks += [Heading(table["title"], 3), drawn]
    print_page(
        [*blocks, Bullets(status.tally["notes"])],
        {"format": 1, **status._asdict()},
        chosen_format(form),
    )


def _remember_reviews(results: Results) -> None:
    assert results.folder is not None
    remember(results.folder, [review.folder.parent for review in reviews_of(results)])


def _show_in_views(results: Results) -> None:
    """Rewrite the summaries of the run, and of the runs that it was compared with."""
    assert results.folder is not None
    reviews = reviews_of(results)
    others = (Path(r.setup.rival.folder) for r in reviews if r.setup.rival and r.setup.rival.folder)
    for folder in dict.fromkeys([results.folder, *filter(report_file, others)]):
        remember(folder, [review.folder.parent for review in reviews])
        with _REWRITING:
            refresh_views(folder, "the review")


def _reminders(results: Results, current: tuple[Review, int] | None = None) -> Iterator[str]:
    """Describe each round that was begun and left, with the command that continues it."""
    for review in reviews_of(results):
        for round_ in review.rounds():
            if not round_.finished and any(round_.answers) and (review, round_.number) != current:
                setup = review.setup
                done = sum(is_answered(setup, round_, at) for at in range(len(round_.tasks)))
                yield (
                    f"A round by {round_.rater} is unfinished, with {done} of {len(round_.tasks)} "
                    f"queries answered. To continue it: {_command(results, setup, round_)}"
                )


def _command(results: Results, setup: ReviewSetup, round_: Round) -> str:
    assert results.folder is not None
    words = ["recoeval", "review", as_typed(results.folder.resolve())]
    if (other := setup.rival) is None:
        words.append("--alone")
    else:
        words += ["--against", as_typed(Path(other.folder)) if other.folder else other.name]
    if (size := len(setup.sample.queries)) != USUAL:
        words += ["--queries", str(size)] * (size >= FEWEST)
    if setup.questionnaire != questionnaire_for(results.report, None):
        path = setup.questions_file
        words += ["--questions", as_typed(Path(path)) if path else "FILE"]
    if round_.rater != USUAL_RATER:
        words += ["--rater", round_.rater]
    return shlex.join(words)
