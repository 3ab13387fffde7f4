"""Where people's review of a job stands. Pages show it beside the report, which never changes."""

from collections.abc import Sequence

from recoeval.core.errors import InputError
from recoeval.core.stored import Json
from recoeval.records.outcome import Reviewed, ReviewState
from recoeval.records.report import Report
from recoeval.records.results import Results
from recoeval.review.contest import is_blocked
from recoeval.review.store import Review, reviews_of, reviews_of_job
from recoeval.review.tables import notes, tables
from recoeval.review.tally import tally

_PRECEDENCE = ("rejected", "accepted", "compared")


def review_status(results: Results) -> Reviewed | None:
    """None where no review exists or is called for."""
    try:
        return status_of(results.report)
    except InputError as error:
        return _status("unreadable", f"A review could not be read: {error.cause} ({error.place}).")


def status_of(report: Report) -> Reviewed | None:
    """As `review_status`, but a damaged review is an error."""
    reviews = list(filter(_has_answers, reviews_of(report)))
    if is_blocked(report) and (reviews or report.is_protocol):
        return _status("blocked", "A failed check blocks any verdict by a person.")
    if not report.is_sound:
        return None
    if reviews:
        return _reviewed(reviews)
    if any(map(_has_answers, reviews_of_job(report))):
        return _status("stale", "An earlier review was of other results, so it does not count.")
    return _status("pending", "No person has reviewed this yet.") if report.is_protocol else None


def _has_answers(review: Review) -> bool:
    return any(any(review.round(number).answers) for number in review.numbers())


def _status(state: ReviewState, description: str, tallies: Sequence[Json] = ()) -> Reviewed:
    worded = {
        "reviews": list(tallies),
        "tables": list(tables(tallies)),
        "notes": list(dict.fromkeys(note for counted in tallies for note in notes(counted))),
    }
    return Reviewed(state, description, worded if tallies else None)


def _reviewed(reviews: Sequence[Review]) -> Reviewed:
    tallies = [tally(review) for review in reviews if review.unblinded()]
    by_people = [counted for counted in tallies if counted["people"]]
    waiting = sum(
        bool(round_.finished) and not round_.automated and round_.number not in review.unblinded()
        for review in reviews
        for round_ in review.rounds()
    )
    if not by_people:
        description = "A review has begun and is not finished."
        if waiting:
            description = (
                "A review is finished and still blind; `recoeval review --tally` opens it."
            )
        elif tallies:
            description = "Only automation has answered, which gives no verdict."
        return _status("pending", description, tallies)
    # Of several reviews, a rejection speaks first, then an acceptance.
    state, sentence = min(map(_verdict, by_people), key=lambda v: _PRECEDENCE.index(v[0]))
    if waiting:
        sentence += f"; finished rounds not yet tallied: {waiting}"
    return _status(state, f"{sentence}.", tallies)


def _verdict(counted: Json) -> tuple[ReviewState, str]:
    people = counted["people"]
    who = "One person" if len(people["raters"]) == 1 else f"{len(people['raters'])} people"
    decided = people["decisions"]["all"]["system"]
    total, findings = decided["queries"], []
    state: ReviewState = "compared"
    if decided["rejected"]:
        state = "rejected"
        how_many = "the response" if total == 1 else f"{decided['rejected']} of {total} responses"
        findings.append(f"rejected {how_many} of this run")
    elif decided["accepted"] == total:
        state = "accepted"
        how_many = "the response" if total == 1 else f"all {total} sampled responses"
        findings.append(f"accepted {how_many} of this run")
    if people["preferences"]:
        row = people["preferences"]["all"]
        test = "" if row["p"] is None else f" (sign test p = {row['p']:.3f})"
        findings.append(
            f"preferred {'it' if findings else 'this run'} on {row['system']} of {total} "
            f"{'query' if total == 1 else 'queries'}, {counted['rival']} on {row['rival']} "
            f"and neither on {row['ties']}{test}"
        )
    return state, f"{who} {', and '.join(findings) or 'gave no decision'}"
