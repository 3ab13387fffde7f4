"""Counts the unblinded rounds of a review. Held-out queries appear in totals alone."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from recoeval.model.errors import InputError
from recoeval.model.records.record import Json
from recoeval.store.reviews.rounds import Answers, Review, ReviewSetup, Round, Shown

_SIDES = ("system", "rival")


@dataclass(frozen=True)
class Ballot:
    """One rater's answers on one query, keyed by side and no longer by the label A or B."""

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
class OpenedRound:
    """A finished round read through its key, with a ballot for each query."""

    round: Round
    ballots: dict[str, Ballot]


def tally_of(review: Review) -> Json:
    """Count a review's unblinded rounds. `people` and `automation` each hold counts, or None."""
    setup = review.setup
    sample = setup.sample
    return {
        "system": setup.system,
        "rival": setup.rival and setup.rival.name,
        "results": setup.results,
        "sample": sample.model_dump(exclude={"queries", "held_out"})
        | {"queries": len(sample.queries), "held_out": len(sample.held_out)},
        "people": _counts(setup, opened_rounds(review, automated=False)),
        "automation": _counts(setup, opened_rounds(review, automated=True)),
    }


def opened_rounds(review: Review, *, automated: bool) -> list[OpenedRound]:
    """The unblinded rounds of people, or those of automation. The two are never pooled."""
    rounds = [review.round(number) for number in review.unblinded()]
    return [_opened(review, round_) for round_ in rounds if round_.automated == automated]


def latest(rounds: list[OpenedRound]) -> list[OpenedRound]:
    """Each rater's last round: a repeat replaces an opinion, and does not double it."""
    return list({opened.round.rater: opened for opened in rounds}.values())


def _opened(review: Review, round_: Round) -> OpenedRound:
    key = review.key(round_.number).system
    if {task.query for task in round_.tasks} != key.keys():
        fix = "restore it, or remove the folder to start again"
        raise InputError(f"the key of round {round_.number} does not fit", str(review.folder), fix)
    ballots = {}
    for task, given in zip(round_.tasks, round_.answers, strict=True):
        sides = {label: _SIDES[label != key[task.query]] for label in task.responses}
        preferred = {str(label): side for label, side in sides.items()} | {"tie": "tie"}
        ballots[task.query] = Ballot(
            task.query,
            preferred.get(str(given.get("preference"))),
            str(given["reason"]) if "reason" in given else None,
            {side: _about(label, given) for label, side in sides.items()},
            {side: task.responses[label] for label, side in sides.items()},
            {side: label for label, side in sides.items()},
        )
    return OpenedRound(round_, ballots)


def _about(label: str, given: Answers) -> Answers:
    prefix = f"{label}."
    return {f.removeprefix(prefix): value for f, value in given.items() if f.startswith(prefix)}


def _counts(setup: ReviewSetup, rounds: list[OpenedRound]) -> Json | None:
    if not rounds:
        return None
    counted, sample = latest(rounds), setup.sample
    ballots = [ballot for opened in counted for ballot in opened.ballots.values()]
    groups = {"all": list(sample.queries)}
    if sample.held_out:
        groups["open"] = [query for query in sample.queries if query not in sample.held_out]
        groups["held_out"] = list(sample.held_out)
    sides = _SIDES if setup.rival else _SIDES[:1]
    return {
        "raters": [opened.round.rater for opened in counted],
        "rounds": len(rounds),
        "rounds_after_unblinding": sum(opened.round.after_unblinding for opened in rounds),
        "preferences": setup.rival and {n: _preferences(ballots, qs) for n, qs in groups.items()},
        "decisions": {
            name: {side: _decisions(ballots, queries, side) for side in sides}
            for name, queries in groups.items()
        },
        "questions": [
            {"ask": question.ask, "low": question.low, "high": question.high}
            | {side: _mean(ballots, side, f"question.{index}") for side in sides}
            for index, question in enumerate(setup.questionnaire.questions)
        ],
        "marks": [
            {"label": mark.label} | {side: _marked(ballots, side, index) for side in sides}
            for index, mark in enumerate(setup.questionnaire.marks)
        ],
        "agreement": [_agreement(setup, *pair) for pair in combinations(rounds, 2)],
        "letters": [
            {
                "round": opened.round.number,
                "rater": opened.round.rater,
                "position": position,
                "query": None if query in sample.held_out else query,
                **ballot.labels,
            }
            for opened in (counted if setup.rival else ())
            for position, (query, ballot) in enumerate(opened.ballots.items(), 1)
        ],
        "reasons": [
            {"query": query, "rater": opened.round.rater, "choice": _choice(b), "reason": b.reason}
            for query in sorted(set(sample.queries) - set(sample.held_out))
            for opened in counted
            if (b := opened.ballots[query]).reason
        ],
    }


def _preferences(ballots: Sequence[Ballot], queries: Collection[str]) -> Json:
    """Count wins, losses and ties by query. Its raters are not independent, so they vote."""
    lead: Counter[str] = Counter()
    for ballot in ballots:
        lead[ballot.query] += (ballot.preference == "system") - (ballot.preference == "rival")
    wins, losses = sum(lead[q] > 0 for q in queries), sum(lead[q] < 0 for q in queries)
    ties = len(queries) - wins - losses
    return {"system": wins, "rival": losses, "ties": ties, "p": sign_test(wins, losses)}


def _decisions(ballots: Sequence[Ballot], queries: Collection[str], side: str) -> Json:
    """Count accepted and rejected queries. A rejection outweighs another rater's acceptance."""
    decided = {(ballot.query, ballot.decision(side)) for ballot in ballots}
    rejected = {query for query in queries if (query, "reject") in decided}
    accepted = {query for query in queries if (query, "accept") in decided} - rejected
    return {"accepted": len(accepted), "rejected": len(rejected), "queries": len(queries)}


def _mean(ballots: Sequence[Ballot], side: str, field: str) -> float | None:
    """Return the mean rating on a scale, or the share of yes for a yes-or-no question."""
    given = [ballot.answers[side][field] for ballot in ballots if field in ballot.answers[side]]
    numbers = [value == "yes" if isinstance(value, str) else value for value in given]
    return fmean(numbers) if numbers else None


def _marked(ballots: Sequence[Ballot], side: str, index: int) -> int:
    return sum(f.startswith(f"mark.{index}.") for ballot in ballots for f in ballot.answers[side])


def _choice(ballot: Ballot) -> str | None:
    return ballot.preference or ballot.decision("system")


def _agreement(setup: ReviewSetup, first: OpenedRound, second: OpenedRound) -> Json:
    choices = [
        [_choice(r.ballots[query]) for query in setup.sample.queries] for r in (first, second)
    ]
    return {
        "rounds": [
            {"number": r.round.number, "rater": r.round.rater, "date": r.round.finished}
            for r in (first, second)
        ],
        "same": sum(one == other for one, other in zip(*choices, strict=True)),
        "queries": len(setup.sample.queries),
        "kappa": kappa(*choices),
    }


def sign_test(wins: int, losses: int) -> float | None:
    """Return the exact two-sided sign test's p-value, without ties. None if there are only ties."""
    trials = wins + losses
    if not trials:
        return None
    tail = sum(math.comb(trials, count) for count in range(min(wins, losses) + 1))
    return min(1.0, math.ldexp(tail, 1 - trials))


def kappa(first: Sequence[str | None], second: Sequence[str | None]) -> float | None:
    """Cohen's (1960) agreement beyond chance. None where chance alone gives full agreement."""
    size, others = len(first), Counter(second)
    same = sum(one == other for one, other in zip(first, second, strict=True))
    by_chance = sum(count * others[choice] for choice, count in Counter(first).items())
    return None if by_chance == size**2 else (same * size - by_chance) / (size**2 - by_chance)
