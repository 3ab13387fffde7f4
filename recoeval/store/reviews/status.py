"""Says where the review of a job stands, and words its tally as tables and notes.

Pages show this beside the report, which never changes.
"""

from collections.abc import Iterator, Sequence

from recoeval.model.errors import InputError
from recoeval.model.records.outcome import Reviewed, ReviewState
from recoeval.model.records.record import Json
from recoeval.model.records.results import Results
from recoeval.store.reviews.pair import is_blocked
from recoeval.store.reviews.rounds import Review, reviews_of, reviews_of_job
from recoeval.store.reviews.tally import latest, opened_rounds, tally_of

_GROUPS = {"all": "all", "open": "open to tuning", "held_out": "held out"}


def review_status(results: Results) -> Reviewed | None:
    """Return the state of a job's review, or None where none exists or is called for."""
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
        "tables": list(_result_tables(tallies)),
        "letters": list(_letter_tables(tallies)),
        "notes": list(dict.fromkeys(note for counted in tallies for note in _notes(counted))),
    }
    return Reviewed(state, description, worded if tallies else None)


def _reviewed(reviews: Sequence[Review]) -> Reviewed:
    opened = sorted((r for r in reviews if r.unblinded()), key=_last_finish, reverse=True)
    tallies = list(map(tally_of, opened))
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
    """Tell whether a person rejected a response and has not accepted it since."""
    counted = [
        (review.finish_time(opened.round), opened)
        for review in reviews
        for opened in latest(opened_rounds(review, automated=False))
    ]
    rejected: set[tuple[str, str, int]] = set()
    for _, opened in sorted(counted, key=lambda entry: entry[0]):
        for query, ballot in opened.ballots.items():
            # Beside a comparison system, a list may have been cut, and is then another response.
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


def _result_tables(tallies: Sequence[Json]) -> Iterator[Json]:
    """Yield the tallies as tables of text, which the terminal and both pages draw.

    Each has a `title`, a `header`, `rows`, and how many `text_columns` come before numbers.
    """
    for tally, counts, prefix in _sources(tallies):
        filled = (table for table in _count_tables(counts, _names(tally)) if table["rows"])
        for index, table in enumerate(filled):
            # A comparison system's name can be too wide for a column.
            shows_name = tally["rival"] and (index == 0 or len(tallies) > 1)
            suffix = f" (rival: {tally['rival']})" if shows_name else ""
            yield table | {"title": prefix + table["title"] + suffix}


def _letter_tables(tallies: Sequence[Json]) -> Iterator[Json]:
    """Which letter was which system, for each query in the order in which it was shown."""
    for tally, counts, prefix in _sources(tallies):
        rows = [
            [
                f"{row['round']}: {row['rater']}",
                str(row["position"]),
                "(held out)" if row["query"] is None else row["query"],
                *(["this run", "rival"] if row["system"] == "A" else ["rival", "this run"]),
            ]
            for row in counts["letters"]
        ]
        if rows:
            names = f"this run: {tally['system']}; rival: {tally['rival']}"
            title = f"{prefix}Which letter was which system ({names})"
            yield _table(title, ["round", "place", "query", "A", "B"], rows, 5)


def _sources(tallies: Sequence[Json]) -> Iterator[tuple[Json, Json, str]]:
    """Each tally's counts, with the words that go before the titles of their tables."""
    for index, tally in enumerate(tallies):
        which = "Latest review: " if index == 0 else f"Earlier review {index}: "
        for source, prefix in {"people": "", "automation": "Automated, not a person's: "}.items():
            if tally[source] is not None:
                yield tally, tally[source], which * (len(tallies) > 1) + prefix


def _notes(tally: Json) -> Iterator[str]:
    sample, other = tally["sample"], tally["rival"]
    against = f" against {other}" if other else " alone"
    yield (
        f"This run ({tally['system']}) was reviewed{against} on {sample['queries']:,} of "
        f"{sample['total']:,} queries."
    )
    if sample["unanswered"]:
        whose = "one system or both" if other else "the system"
        yield f"On {sample['unanswered']:,} of them {whose} returned nothing; those were not shown."
    if sample["identical"]:
        yield (
            f"On {sample['identical']:,} of them the two responses were the same; "
            "queries with a difference were shown first."
        )
    if sample["held_out"]:
        yield "Held-out queries appear in totals alone, so that nobody tunes on them."
    if other and (tally["people"] or {}).get("rounds_after_unblinding"):
        yield "Some rounds were finished after a tally, so their raters may have known the result."
    if other:
        yield "A sign test needs six queries one way and none the other to reach p < 0.05."


def _names(tally: Json) -> dict[str, str]:
    return {"system": "this run", **({"rival": "rival"} if tally["rival"] else {})}


def _table(title: str, header: list[str], rows: Sequence[list[str]], text_columns: int = 1) -> Json:
    return {"title": title, "header": header, "rows": rows, "text_columns": text_columns}


def _figure(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _count_tables(counts: Json, names: dict[str, str]) -> Iterator[Json]:
    preferences = [
        [_GROUPS[group], *(str(row[key]) for key in (*names, "ties")), _figure(row["p"], ".3f")]
        for group, row in (counts["preferences"] or {}).items()
    ]
    yield _table("Preferred", ["queries", *names.values(), "ties", "sign test p"], preferences)
    decisions = [
        [_GROUPS[group], names[side], str(row["accepted"]), str(row["rejected"])]
        for group, sides in counts["decisions"].items()
        for side, row in sides.items()
        if row["accepted"] or row["rejected"]
    ]
    yield _table("Decisions", ["queries", "system", "accepted", "rejected"], decisions, 2)
    ratings = [_rating(question, names) for question in counts["questions"]]
    marks = [[f"{m['label']} (marks)", *(str(m[side]) for side in names)] for m in counts["marks"]]
    yield _table("Ratings", ["question", *names.values()], ratings + marks)
    agreement = [
        [
            *(f"{r['number']}: {r['rater']}, {r['date']}" for r in pair["rounds"]),
            f"{pair['same']} of {pair['queries']}",
            _figure(pair["kappa"], ".2f"),
        ]
        for pair in counts["agreement"]
    ]
    yield _table("Agreement", ["round", "with round", "same choice", "kappa"], agreement, 2)
    reasons = [
        [row["query"], row["rater"], names.get(row["choice"], row["choice"] or ""), row["reason"]]
        for row in counts["reasons"]
    ]
    yield _table("Reasons", ["query", "rater", "choice", "reason"], reasons, 4)


def _rating(question: Json, names: dict[str, str]) -> list[str]:
    scale = f"1 {question['low']}, 5 {question['high']}" if question["low"] else "share of yes"
    form = ".2f" if question["low"] else ".0%"
    return [f"{question['ask']} ({scale})", *(_figure(question[side], form) for side in names)]
