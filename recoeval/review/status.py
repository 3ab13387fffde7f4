"""Where people's review of a job stands. Pages show it beside the report, which never changes."""

from collections.abc import Sequence

from recoeval.core.errors import InputError
from recoeval.core.stored import Json
from recoeval.records.outcome import Reviewed, ReviewState
from recoeval.records.results import Results
from recoeval.review.ballots import latest, opened_rounds
from recoeval.review.contest import is_blocked
from recoeval.review.store import Review, reviews_of, reviews_of_job
from recoeval.review.tables import letter_tables, notes, tables
from recoeval.review.tally import tally


def review_status(results: Results) -> Reviewed | None:
    """None where no review exists or is called for."""
    try:
        return status_of(results)
    except InputError as error:
        return _status("unreadable", f"A review could not be read: {error.cause} ({error.place}).")


def status_of(results: Results) -> Reviewed | None:
    """As `review_status`, but a damaged review is an error."""
    report, reviews = results.report, list(filter(_has_answers, reviews_of(results)))
    if is_blocked(report) and (reviews or report.is_protocol):
        return _status("blocked", "A failed check blocks any verdict by a person.")
    if not report.is_sound:
        return None
    if reviews:
        return _reviewed(reviews)
    if any(map(_has_answers, reviews_of_job(results))):
        return _status("stale", "An earlier review was of other results, so it does not count.")
    return _status("pending", "No person has reviewed this yet.") if report.is_protocol else None


def _has_answers(review: Review) -> bool:
    return any(any(review.round(number).answers) for number in review.numbers())


def _status(state: ReviewState, description: str, tallies: Sequence[Json] = ()) -> Reviewed:
    worded = {
        "reviews": list(tallies),
        "tables": list(tables(tallies)),
        "letters": list(letter_tables(tallies)),
        "notes": list(dict.fromkeys(note for counted in tallies for note in notes(counted))),
    }
    return Reviewed(state, description, worded if tallies else None)


def _reviewed(reviews: Sequence[Review]) -> Reviewed:
    opened = sorted((r for r in reviews if r.unblinded()), key=_last_finish, reverse=True)
    tallies = list(map(tally, opened))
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
    states, sentences = zip(*map(_verdict, by_people), strict=True)
    state: ReviewState = "accepted" if "accepted" in states else "compared"
    if _has_standing_rejection(opened):
        state = "rejected"
    if not tallies[0]["people"]:
        sentences = ("The latest review was automated, which gives no verdict", *sentences)
    earlier = (f"In an earlier review, {s[0].lower()}{s[1:]}" for s in sentences[1:])
    text = ". ".join([sentences[0], *earlier])
    if waiting:
        text += f"; finished rounds not yet tallied: {waiting}"
    return _status(state, f"{text}.", tallies)


def _last_finish(review: Review) -> tuple[str, float]:
    return max(review.finish_time(review.round(number)) for number in review.unblinded())


def _has_standing_rejection(reviews: Sequence[Review]) -> bool:
    """A rejection stands until the same person decides on the same response again."""
    counted = [
        (review.finish_time(opened.round), opened)
        for review in reviews
        for opened in latest(opened_rounds(review, automated=False))
    ]
    rejected: set[tuple[str, str, int]] = set()
    for _, opened in sorted(counted, key=lambda entry: entry[0]):
        for query, ballot in opened.ballots.items():
            # Beside a rival, a list may have been cut, and is then another response.
            response = opened.round.rater, query, len(ballot.shown["system"].items)
            if ballot.decision("system") == "reject":
                rejected.add(response)
            elif ballot.decision("system") == "accept":
                rejected.discard(response)
    return bool(rejected)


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
