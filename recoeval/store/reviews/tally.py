"""Counts the unblinded rounds of a review. Held-out queries appear in totals alone."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from recoeval.model.errors import InputError
from recoeval.model.records.record import Json
from recoeval.model.records.results import Results
from recoeval.store.reviews.rounds import (
    Answers,
    Review,
    ReviewSetup,
    Round,
    Shown,
    reviews_against,
    reviews_of,
)

_SIDES = ("system", "rival")

_FORMATTING = re.compile(r"(?m)^\s*(?:[-*•#>|]|\d+[.)]\s)|\*\*|`|\S\s*\n\s*\S")
_CITATION_MARK = re.compile(r"\[[^\]\n]+\]")
# A trait tells the systems apart if it marks one on this many queries, and the other on a sixth.
_FEWEST_TELLING, _ONE_SIDED = 3, 6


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


class Rejection(NamedTuple):
    """A response that a person rejected. It `is_own` if the run at hand gave it."""

    query: str
    system: str
    shown: Shown
    is_own: bool


def standing_rejections(results: Results) -> list[Rejection]:
    """List the responses that a person rejected and has not accepted since.

    A rejection counts once its round is finished, whichever side of a review the response was on.
    """
    sides = dict.fromkeys(reviews_against(results), "rival") | dict.fromkeys(
        reviews_of(results), "system"
    )
    rounds = [(v, r) for v in sides for r in v.rounds() if r.finished and not r.automated]
    standing: dict[tuple[object, ...], Rejection] = {}
    for review, round_ in sorted(rounds, key=lambda pair: pair[0].finish_time(pair[1])):
        names = {
            "system": review.setup.system,
            "rival": review.setup.rival and review.setup.rival.name,
        }
        for query, ballot in _opened(review, round_).ballots.items():
            own = _content(ballot.shown[sides[review]])
            # Of two equal responses, the rejected one comes last, and so stands.
            for side in sorted(ballot.shown, key=lambda side: ballot.decision(side) == "reject"):
                shown = ballot.shown[side]
                key = round_.rater, query, _content(shown)
                if ballot.decision(side) == "reject":
                    standing[key] = Rejection(
                        query, str(names[side]), shown, _content(shown) == own
                    )
                elif ballot.decision(side) == "accept":
                    standing.pop(key, None)
    return list(standing.values())


def _content(shown: Shown) -> tuple[object, ...]:
    """What identifies a response. A list that was cut beside a shorter one is another response."""
    return tuple(item.id for item in shown.items), shown.text, shown.abstained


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
        "giveaways": _giveaways(review) if setup.rival else [],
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


def _giveaways(review: Review) -> list[Json]:
    """Find the visible traits that told the systems apart, in the responses as they were shown."""
    found: dict[tuple[str, str], Json] = {}
    for number in review.unblinded():
        shown = [b.shown for b in _opened(review, review.round(number)).ballots.values()]
        openings = Counter(_opening(s) for pair in shown for s in pair.values() if _opening(s))
        usual = next(iter(openings.most_common(1)), ("",))[0]
        counts = [
            Counter(t for pair in shown for t in _traits(pair[side], pair[other], usual))
            for side, other in (_SIDES, _SIDES[::-1])
        ]
        for side, ours, theirs in zip(_SIDES, counts, counts[::-1], strict=True):
            for trait, count in ours.items():
                if count >= max(_FEWEST_TELLING, _ONE_SIDED * theirs[trait]):
                    found[side, trait] = {"side": side, "trait": trait, "queries": count}
    return list(found.values())


def _opening(shown: Shown) -> str:
    return " ".join((shown.text or "").lower().split()[:2])


def _traits(one: Shown, other: Shown, usual_opening: str) -> list[str]:
    """Name the ways in which one response stands out beside the other."""
    text, theirs = one.text or "", other.text or ""
    traits = {
        "abstained": one.abstained and not other.abstained,
        "cited more passages": len(one.citations) > len(other.citations),
        "read more passages": len(one.passages) > len(other.passages),
        "listed more items": len(one.items) > len(other.items),
        "had more items with a description": _described(one) > _described(other),
        "gave no text": bool(theirs) and not text and not one.abstained,
    }
    if text and theirs and not one.abstained and not other.abstained:
        traits |= {
            "wrote the longer answer": len(text) > max(1.25 * len(theirs), len(theirs) + 10),
            "used lists, line breaks or Markdown": bool(
                _FORMATTING.search(text) and not _FORMATTING.search(theirs)
            ),
            "put citation marks in its text": bool(
                _CITATION_MARK.search(text) and not _CITATION_MARK.search(theirs)
            ),
            "opened with the same words": _opening(one) == usual_opening != _opening(other),
        }
    return [trait for trait, stands_out in traits.items() if stands_out]


def _described(shown: Shown) -> int:
    return sum(bool(item.passage) for item in shown.items)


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
    """Count each query for the choice of most of its raters, or as split if none has a majority."""
    outcomes: Counter[str | None] = Counter()
    for query in queries:
        votes = Counter(ballot.preference for ballot in ballots if ballot.query == query)
        choice, count = votes.most_common(1)[0]
        outcomes[choice if 2 * count > votes.total() else "split"] += 1
    wins, losses, ties, split = (outcomes[name] for name in (*_SIDES, "tie", "split"))
    return {
        "system": wins,
        "rival": losses,
        "ties": ties,
        "split": split,
        "p": sign_test(wins, losses),
    }


def _decisions(ballots: Sequence[Ballot], queries: Collection[str], side: str) -> Json:
    """Count accepted and rejected queries. A rejection outweighs another rater's acceptance."""
    decided = {(ballot.query, ballot.decision(side)) for ballot in ballots}
    rejected = {query for query in queries if (query, "reject") in decided}
    accepted = {query for query in queries if (query, "accept") in decided}
    counts = {"accepted": accepted - rejected, "rejected": rejected, "split": accepted & rejected}
    return {name: len(own) for name, own in counts.items()} | {"queries": len(queries)}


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
