"""Review a run blind in the browser, tally the answers, or export the lists that were approved."""

import argparse
import logging
import shlex
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recoeval.commands.console import Parser, chosen_format, interrupts, print_page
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
from recoeval.io.own_files import replace_own, starts_with
from recoeval.io.spreadsheets import csv_text
from recoeval.model.errors import Exit, InputError, RecoevalError, suggest
from recoeval.model.progress import IDLE, stage
from recoeval.model.records.results import Results
from recoeval.pipeline.publish import rewrite_page
from recoeval.report.blocks import Block, Bullets, Heading, TableBlock, counted, printable
from recoeval.store.job_folder import read_job
from recoeval.store.reviews.pair import ReviewPair, require_sound, writes_answers
from recoeval.store.reviews.rounds import (
    USUAL_RATER,
    Item,
    Review,
    ReviewSetup,
    Round,
    as_typed,
    project_of,
    questionnaire_for,
    remember,
    reviews_of,
)
from recoeval.store.reviews.status import status_of
from recoeval.store.reviews.tally import Ballot, latest, opened_rounds
from recoeval.store.run_folder import job_folders, latest_run

logger = logging.getLogger(__name__)

_FOR_A_ROUND = ("against", "alone", "rater", "queries", "questions", "port", "automated")
_JOBS_LOOKED_AT = 20
_REWRITING = threading.Lock()

_List = tuple[str, tuple[str, ...]]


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


def _contest(results: Results, options: argparse.Namespace) -> ReviewPair:
    if options.alone:
        return ReviewPair.alone(results)
    if (rival := options.against) is None:
        return ReviewPair.by_default(results)
    if rival in results.report.references or not Path(rival).is_dir():
        return ReviewPair.with_reference(results, rival)
    return ReviewPair.with_run(results, read_job(_job_folder(Path(rival))), str(Path(rival)))


def _serve(results: Results, options: argparse.Namespace) -> None:
    contest = _contest(results, options)
    review = review_for(contest, options.queries or USUAL, options.questions)
    rater = printable(options.rater or "") or ("automation" if options.automated else USUAL_RATER)
    round_ = open_round(review, contest, rater, automated=options.automated)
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


def _caveats(contest: ReviewPair) -> Iterator[str]:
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
    opened = [review for review in reviews_of(results) if unblind(review)]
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


def _show_on_page(results: Results) -> None:
    """The answers are safe by now, so a page that cannot be written is only worth a warning."""
    assert results.folder is not None
    try:
        # The page also shows the baseline, whose path starts at the project's folder.
        with _REWRITING, chdir(project_of(results.folder)):
            rewrite_page(Path(as_typed(results.folder)))
    except InputError as error:
        logger.warning("summary.html does not show the review: %s", error.cause)


# Rounds that were begun and left, each with the command that continues it.


def reminders(results: Results, current: tuple[Review, int] | None = None) -> Iterator[str]:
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
    if (rival := setup.rival) is None:
        words.append("--alone")
    else:
        words += ["--against", as_typed(Path(rival.folder)) if rival.folder else rival.name]
    if (size := len(setup.sample.queries)) != USUAL:
        words += ["--queries", str(size)] * (size >= FEWEST)
    if setup.questionnaire != questionnaire_for(results.report, None):
        path = setup.questions_file
        words += ["--questions", as_typed(Path(path)) if path else "FILE"]
    if round_.rater != USUAL_RATER:
        words += ["--rater", round_.rater]
    return shlex.join(words)


# Lists that a person approved, with exactly the ids that were shown.


@dataclass(frozen=True)
class Approved:
    query: str
    system: str
    items: tuple[Item, ...]


def approved_lists(reviews: Sequence[Review]) -> list[Approved]:
    """One for each query, that someone accepted and nobody rejected: the preferred one of two."""
    accepted: dict[_List, Approved] = {}
    rejected: set[_List] = set()
    preferred: Counter[_List] = Counter()
    for ballot, side, system in _exportable(reviews):
        items = ballot.shown[side].items
        shown = ballot.query, tuple(item.id for item in items)
        preferred[shown] += ballot.preference == side
        if ballot.decision(side) == "reject":
            rejected.add(shown)
        elif ballot.decision(side) == "accept" and items:
            accepted.setdefault(shown, Approved(ballot.query, system, items))
    best: dict[str, Approved] = {}
    for shown in sorted(accepted, key=lambda shown: (shown[0], -preferred[shown])):
        if shown not in rejected:
            best.setdefault(shown[0], accepted[shown])
    return list(best.values())


def _exportable(reviews: Sequence[Review]) -> Iterator[tuple[Ballot, str, str]]:
    for review in reviews:
        rival, names = review.setup.rival, {"system": review.setup.system}
        if rival is not None and rival.is_sound:
            names["rival"] = rival.name
        for side, system in names.items():
            for opened in latest(opened_rounds(review, automated=False)):
                yield from ((ballot, side, system) for ballot in opened.ballots.values())


def export(reviews: Sequence[Review], path: Path, query: str | None) -> list[Approved]:
    writers = {".csv": _csv, ".m3u": _m3u, ".m3u8": _m3u}
    if (writer := writers.get(path.suffix.lower())) is None:
        raise InputError("the format is not known", str(path), "end the name in .csv or .m3u")
    lists = approved_lists(reviews)
    if not lists:
        fix = "accept a list in `recoeval review`, finish the round, then add --tally once"
        raise InputError("no person has approved a list of these results", "--export", fix)
    known = [entry.query for entry in lists]
    if query is not None and query not in known:
        raise InputError(f"no list is approved for {query!r}", "--query", suggest(query, known))
    lists = [entry for entry in lists if query in (None, entry.query)]
    replace_own(path, writer(lists).encode(), partial(_is_export, reviews), "--export")
    return lists


def _is_export(reviews: Sequence[Review], path: Path) -> bool:
    """Any player writes M3U files, so one of ours must also hold an item that was reviewed."""
    if starts_with(rb"query,rank,id,title,system\n")(path):
        return True
    shown = {
        item.id for ballot, side, _ in _exportable(reviews) for item in ballot.shown[side].items
    }
    has_our_form = starts_with(rb"#EXTM3U\n#EXTINF:-1,")(path)
    return has_our_form and not shown.isdisjoint(path.read_text("utf-8", "replace").splitlines())


def _csv(lists: Sequence[Approved]) -> str:
    rows = [
        (entry.query, rank, item.id, item.title, entry.system)
        for entry in lists
        for rank, item in enumerate(entry.items, 1)
    ]
    return csv_text([("query", "rank", "id", "title", "system"), *rows])


def _m3u(lists: Sequence[Approved]) -> str:
    if len(lists) > 1:
        fix = f"add --query with one of: {', '.join(entry.query for entry in lists)}"
        raise InputError(f"an M3U file holds one list, and {len(lists)} are approved", "", fix)
    lines = ["#EXTM3U"]
    for item in lists[0].items:
        # A player would read such an id as a directive, or as two entries.
        if item.id.startswith("#") or item.id != item.id.strip() or _one_line(item.id) != item.id:
            raise InputError(f"M3U cannot hold the id {item.id!r} as it is", "", "export to .csv")
        lines += [f"#EXTINF:-1,{_one_line(item.title or item.id)}", item.id]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return "".join(" " if letter < " " else letter for letter in " ".join(text.splitlines()))
