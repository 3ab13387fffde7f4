"""A finished round read through its key: answers about systems, no longer about labels."""

from dataclasses import dataclass

from recoeval.core.errors import InputError
from recoeval.review.records import Answers, Round, Shown
from recoeval.review.store import Review

SIDES = ("system", "rival")


@dataclass(frozen=True)
class Ballot:
    """One rater on one query. `answers` and `shown` are by side, without the label in a field."""

    query: str
    preference: str | None
    reason: str | None
    answers: dict[str, Answers]
    shown: dict[str, Shown]
    labels: dict[str, str]

    def decision(self, side: str) -> str | None:
        decision = self.answers[side].get("decision")
        return None if decision is None else str(decision)


@dataclass(frozen=True)
class Opened:
    round: Round
    ballots: dict[str, Ballot]


def opened_rounds(review: Review, *, automated: bool) -> list[Opened]:
    """The unblinded rounds of people, or those of automation. The two are never pooled."""
    rounds = [review.round(number) for number in review.unblinded()]
    return [_opened(review, round_) for round_ in rounds if round_.automated == automated]


def latest(rounds: list[Opened]) -> list[Opened]:
    """Each rater's last round: a repeat replaces an opinion, and does not double it."""
    return list({opened.round.rater: opened for opened in rounds}.values())


def _opened(review: Review, round_: Round) -> Opened:
    key = review.key(round_.number).system
    if {task.query for task in round_.tasks} != key.keys():
        fix = "restore it, or remove the folder to start again"
        raise InputError(f"the key of round {round_.number} does not fit", str(review.folder), fix)
    ballots = {}
    for task, given in zip(round_.tasks, round_.answers, strict=True):
        sides = {label: SIDES[label != key[task.query]] for label in task.responses}
        preferred = {str(label): side for label, side in sides.items()} | {"tie": "tie"}
        ballots[task.query] = Ballot(
            task.query,
            preferred.get(str(given.get("preference"))),
            str(given["reason"]) if "reason" in given else None,
            {side: _about(label, given) for label, side in sides.items()},
            {side: task.responses[label] for label, side in sides.items()},
            {side: label for label, side in sides.items()},
        )
    return Opened(round_, ballots)


def _about(label: str, given: Answers) -> Answers:
    prefix = f"{label}."
    return {f.removeprefix(prefix): value for f, value in given.items() if f.startswith(prefix)}
