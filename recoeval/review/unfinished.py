"""Rounds that were begun and left, each with the command that continues it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from recoeval.records.results import Results
from recoeval.review.places import as_typed
from recoeval.review.questionnaire import questionnaire_for
from recoeval.review.records import USUAL_RATER, Round, Setup
from recoeval.review.rounds import is_answered
from recoeval.review.sampling import FEWEST, USUAL
from recoeval.review.store import Review, reviews_of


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


def _command(results: Results, setup: Setup, round_: Round) -> str:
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
