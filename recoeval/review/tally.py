"""Counts the unblinded rounds of a review. Held-out queries appear in totals alone."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from statistics import fmean

from recoeval.core.stored import Json
from recoeval.review.agreement import kappa, sign_test
from recoeval.review.ballots import SIDES, Ballot, Opened, latest, opened_rounds
from recoeval.review.records import Setup
from recoeval.review.store import Review


def tally(review: Review) -> Json:
    """`people` and `automation` each hold counts, or None."""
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


def _counts(setup: Setup, rounds: list[Opened]) -> Json | None:
    if not rounds:
        return None
    counted, sample = latest(rounds), setup.sample
    ballots = [ballot for opened in counted for ballot in opened.ballots.values()]
    groups = {"all": list(sample.queries)}
    if sample.held_out:
        groups["open"] = [query for query in sample.queries if query not in sample.held_out]
        groups["held_out"] = list(sample.held_out)
    sides = SIDES if setup.rival else SIDES[:1]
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
    """A query is one trial, won by its raters' majority: views of it are not independent."""
    lead: Counter[str] = Counter()
    for ballot in ballots:
        lead[ballot.query] += (ballot.preference == "system") - (ballot.preference == "rival")
    wins, losses = sum(lead[q] > 0 for q in queries), sum(lead[q] < 0 for q in queries)
    ties = len(queries) - wins - losses
    return {"system": wins, "rival": losses, "ties": ties, "p": sign_test(wins, losses)}


def _decisions(ballots: Sequence[Ballot], queries: Collection[str], side: str) -> Json:
    """One rater's rejection stands against another's acceptance."""
    decided = {(ballot.query, ballot.decision(side)) for ballot in ballots}
    rejected = {query for query in queries if (query, "reject") in decided}
    accepted = {query for query in queries if (query, "accept") in decided} - rejected
    return {"accepted": len(accepted), "rejected": len(rejected), "queries": len(queries)}


def _mean(ballots: Sequence[Ballot], side: str, field: str) -> float | None:
    """Of a scale; for yes or no, the share of yes."""
    given = [ballot.answers[side][field] for ballot in ballots if field in ballot.answers[side]]
    numbers = [value == "yes" if isinstance(value, str) else value for value in given]
    return fmean(numbers) if numbers else None


def _marked(ballots: Sequence[Ballot], side: str, index: int) -> int:
    return sum(f.startswith(f"mark.{index}.") for ballot in ballots for f in ballot.answers[side])


def _choice(ballot: Ballot) -> str | None:
    return ballot.preference or ballot.decision("system")


def _agreement(setup: Setup, first: Opened, second: Opened) -> Json:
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
