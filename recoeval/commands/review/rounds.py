"""Samples the queries of a review, and starts, answers and finishes a rater's round."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recoeval.io.files import locked
from recoeval.model.case import stored_messages
from recoeval.model.errors import InputError
from recoeval.store.reviews.pair import ReviewPair
from recoeval.store.reviews.rounds import (
    SCALE,
    Answers,
    Key,
    Label,
    Review,
    ReviewSample,
    ReviewSetup,
    ReviewTask,
    Round,
    Value,
    open_review,
    questionnaire_for,
)

LONGEST_REASON = 2000
_LABELS: tuple[Label, ...] = ("A", "B")

FEWEST, USUAL, MOST = 5, 8, 10
_HELD_OUT_ONE_IN = 3


class ChangedElsewhereError(InputError):
    """Another tab has changed the stored answers since the sender showed them."""


def review_for(pair: ReviewPair, size: int, questions: Path | None = None) -> Review:
    """Open the review of this pair with a sample of `size` queries, or create it."""
    report = pair.results.report
    setup = ReviewSetup(
        case=report.case.name,
        system=report.system.name,
        results=report.fingerprints.results,
        inputs=report.fingerprints.inputs,
        rival=pair.comparison_system,
        questionnaire=questionnaire_for(report, questions),
        needs_decision=pair.comparison_system is None or report.is_protocol,
        sample=sample(pair, size),
        questions_file=str(questions.resolve()) if questions else None,
    )
    return open_review(pair.results, setup)


def open_round(review: Review, pair: ReviewPair, rater: str, *, automated: bool) -> Round:
    """The rater's unfinished round, or a new one with its own order and labels."""
    with locked(review.folder):
        for earlier in review.rounds():
            spoils_a_persons = automated and not earlier.automated
            if earlier.rater == rater and not earlier.finished and not spoils_a_persons:
                return earlier
        # The operating system's randomness: no key may follow from a run's published seed.
        random = secrets.SystemRandom()
        queries, sides = review.setup.sample.queries, len(pair.sides)
        labels = {query: random.sample(_LABELS[:sides], sides) for query in queries}
        order = random.sample(queries, len(queries))
        started = Round(
            number=max(review.numbers(), default=0) + 1,
            rater=rater,
            automated=automated,
            tasks=tuple(_task(pair, query, labels[query]) for query in order),
            answers=tuple({} for _ in order),
        )
        review.save_key(started.number, Key(system={q: drawn[0] for q, drawn in labels.items()}))
        review.save_round(started)
        return started


def _task(pair: ReviewPair, query: str, labels: list[Label]) -> ReviewTask:
    questions = pair.results.questions
    row = questions.ids.index(query)
    by_label = dict(zip(labels, pair.shown(row), strict=True))
    return ReviewTask(
        query=query,
        question=questions.texts[row] if questions.texts else None,
        seeds=tuple(map(pair.item, questions.seed_items.row(row) if questions.seed_items else ())),
        reference_answers=tuple(questions.answers[row] if questions.answers else ()),
        # In the labels' order: the order of the keys must not tell either.
        responses={label: by_label[label] for label in sorted(by_label)},
        candidates=pair.candidates(),
        unanswerable=questions.unanswerable is not None and bool(questions.unanswerable[row]),
        history=tuple(map(dict, stored_messages(questions.further, row))),
    )


def _choices(setup: ReviewSetup, task: ReviewTask) -> dict[str, tuple[Value, ...]]:
    """Every field of a task but the reason, with the values that it may take."""
    choices: dict[str, tuple[Value, ...]] = {}
    for label, shown in task.responses.items():
        for index, question in enumerate(setup.questionnaire.questions):
            choices[f"{label}.question.{index}"] = SCALE if question.low else ("yes", "no")
        for index, mark in enumerate(setup.questionnaire.marks):
            for position in range(mark.on == "step", len(shown.items)):
                choices[f"{label}.mark.{index}.{position}"] = (True,)
        choices[f"{label}.decision"] = ("accept", "reject")
    if setup.rival is not None:
        choices["preference"] = (*task.responses, "tie")
    return choices


def required(setup: ReviewSetup, task: ReviewTask) -> list[str]:
    optional = (".mark.",) if setup.needs_decision else (".mark.", ".decision")
    fields = [f for f in _choices(setup, task) if not any(kind in f for kind in optional)]
    return fields + ["reason"] * (setup.rival is not None)


def is_answered(setup: ReviewSetup, round_: Round, task: int) -> bool:
    return round_.answers[task].keys() >= set(required(setup, round_.tasks[task]))


def _is_valid(setup: ReviewSetup, task: ReviewTask, field: str, value: Any) -> bool:
    choices = _choices(setup, task)
    if field == "reason":
        return value is None or (isinstance(value, str) and len(value) <= LONGEST_REASON)
    # True equals 1 in Python, and is no rating.
    fits = (type(value) is type(choice) and value == choice for choice in choices.get(field, ()))
    return field in choices and (value is None or any(fits))


def answer(
    review: Review,
    number: int,
    task: int,
    field: str,
    value: Any,
    *,
    automated: bool,
    seen: Sequence[Any] | None = None,
) -> None:
    """Save one answer; None takes it back. One automated answer marks the whole round.

    `seen` has the values that the sender means to replace. Any other stored value stays.
    """
    with locked(review.folder):
        round_ = _unfinished(review, number)
        if not 0 <= task < len(round_.tasks) or not _is_valid(
            review.setup, round_.tasks[task], field, value
        ):
            raise InputError("that is not an answer to a question of this review")
        if seen is not None and round_.answers[task].get(field) not in (*seen, value):
            raise ChangedElsewhereError("another tab has changed this answer")
        given: Answers = {name: old for name, old in round_.answers[task].items() if name != field}
        if value is not None and str(value).strip():
            given[field] = value
        answers = (*round_.answers[:task], given, *round_.answers[task + 1 :])
        changes = {"answers": answers, "automated": round_.automated or automated}
        review.save_round(round_.model_copy(update=changes))


def finish(
    review: Review, number: int, *, automated: bool, seen: Sequence[Any] | None = None
) -> None:
    """Close a fully answered round.

    Finishing twice changes nothing. `seen` has all the answers, as the sender shows them.
    """
    with locked(review.folder):
        round_ = review.round(number)
        if seen is not None and tuple(seen) != round_.answers:
            raise ChangedElsewhereError("another tab has changed the answers")
        if round_.finished:
            return
        for position in range(len(round_.tasks)):
            if not is_answered(review.setup, round_, position):
                raise InputError(f"query {position + 1} is not fully answered")
        changes = {
            "finished": time.strftime("%Y-%m-%d"),
            "finished_at": time.time(),
            "automated": round_.automated or automated,
            "after_unblinding": bool(review.unblinded())
            or any(map(_shows_a_rejection, review.rounds())),
        }
        review.save_round(round_.model_copy(update=changes))


def _shows_a_rejection(round_: Round) -> bool:
    decisions = (given.get(f"{label}.decision") for given in round_.answers for label in _LABELS)
    return bool(round_.finished) and not round_.automated and "reject" in decisions


def _unfinished(review: Review, number: int) -> Round:
    round_ = review.round(number)
    if round_.finished:
        raise InputError("this round is finished, so its answers can no longer change")
    return round_


def unblind(review: Review) -> bool:
    """Opens the keys of the finished rounds, and of no others. False if there are none."""
    with locked(review.folder):
        finished = [round_.number for round_ in review.rounds() if round_.finished]
        if finished:
            review.save_unblinded(finished)
        return bool(finished)


def sample(pair: ReviewPair, size: int) -> ReviewSample:
    """Choose the queries to review, by a hash of their ids, so every run gets the same.

    Queries on which two systems agree tell nothing, and only fill a sample that is short.
    """
    questions = pair.results.questions
    differing: list[str] = []
    identical: list[str] = []
    same_words: set[str] = set()
    for row, query in enumerate(questions.ids):
        if responses := pair.plain(row):
            is_same = len(responses) == 2 and responses[0] == responses[1]
            (identical if is_same else differing).append(query)
            if (
                pair.comparison_system
                and responses[0].text is not None
                and responses[0].text == responses[1].text
            ):
                same_words.add(query)
    if not differing and not identical:
        cause = "no query has a response to show" + " from both systems" * bool(
            pair.comparison_system
        )
        raise InputError(cause, "the run", "review a run whose lists are not empty")
    slices = {
        name: {questions.ids[row] for row in rows.tolist()}
        for name, rows in questions.slices.items()
    }
    # Where systems write answers, a difference in the documents alone is of less interest.
    pool = [query for query in differing if query not in same_words]
    pool += sorted(same_words.intersection(differing), key=_draw)[: max(0, size - len(pool))]
    pool += sorted(identical, key=_draw)[: max(0, FEWEST - len(differing))]
    chosen = _choose(sorted(pool, key=_draw), slices, size)
    held_out = [query for query in chosen if is_held_out(query)]
    if len(chosen) < FEWEST or len(held_out) == len(chosen):
        held_out = []
    return ReviewSample(
        queries=tuple(chosen),
        held_out=tuple(held_out),
        total=len(questions.ids),
        unanswered=len(questions.ids) - len(differing) - len(identical),
        identical=len(identical),
    )


def _choose(pool: Sequence[str], slices: Mapping[str, set[str]], size: int) -> list[str]:
    """Pick queries one by one, each from the slice that the sample covers least so far."""
    size = min(size, len(pool))
    place = {query: position for position, query in enumerate(pool)}
    kinds = {True: set(filter(is_held_out, pool))}
    kinds[False] = set(pool) - kinds[True]
    names = sorted(slices, key=_draw)
    covered: Counter[str] = Counter()
    chosen: list[str] = []
    for turn in range(size):
        wants_held_out = turn < round(size / _HELD_OUT_ONE_IN)
        free = kinds[wants_held_out] or kinds[not wants_held_out]
        in_slices = (slices[name] & free for name in sorted(names, key=covered.__getitem__))
        query = min(next(filter(None, in_slices), free), key=place.__getitem__)
        free.remove(query)
        covered.update(name for name in names if query in slices[name])
        chosen.append(query)
    return chosen


def is_held_out(query: str) -> bool:
    return _draw(query) % _HELD_OUT_ONE_IN == 0


def _draw(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"review/{name}".encode()).digest()[:8])
