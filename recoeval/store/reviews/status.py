"""Says where the review of a job stands, and words its tally as tables and notes.

Pages show this beside the report, which never changes.
"""

from collections.abc import Iterator, Sequence

from recoeval.model.errors import InputError
from recoeval.model.records.outcome import Reviewed, ReviewState
from recoeval.model.records.record import Json
from recoeval.model.records.results import Results
from recoeval.store.reviews.pair import is_blocked
from recoeval.store.reviews.rounds import Review, asks_other_questions, reviews_of, reviews_of_job
from recoeval.store.reviews.tally import Rejection, standing_rejections, tally_of

_GROUPS = {"all": "all", "open": "open to tuning", "held_out": "held out"}
_OTHER = "comparison system"
_OTHER_QUESTIONS = "The review asked other questions than are asked now, so it does not count."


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
    rejections = standing_rejections(results)
    if reviews or any(rejection.is_own for rejection in rejections):
        stale = {review for review in reviews if asks_other_questions(review.setup, report)}
        return _reviewed(reviews, stale, rejections)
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


def _reviewed(
    reviews: Sequence[Review], stale: set[Review], rejections: Sequence[Rejection]
) -> Reviewed:
    """Judge by the reviews that are not `stale`. A rejection stands whatever was asked."""
    opened = sorted((r for r in reviews if r.unblinded()), key=_last_finish, reverse=True)
    tallies = [tally_of(review) | {"stale": review in stale} for review in opened]
    current = [counted for counted in tallies if not counted["stale"]]
    verdicts = [_verdict(counted) for counted in current if counted["people"]]
    states, sentences = [state for state, _ in verdicts], [text for _, text in verdicts]
    waiting = sum(
        bool(round_.finished) and not round_.automated and round_.number not in review.unblinded()
        for review in {*reviews} - stale
        for round_ in review.rounds()
    )
    state: ReviewState = "accepted" if "accepted" in states else "compared"
    if verdicts:
        if not current[0]["people"]:
            sentences.insert(0, "The latest review was automated, which gives no verdict")
        earlier = (f"In an earlier review, {s[0].lower()}{s[1:]}" for s in sentences[1:])
        text = ". ".join([sentences[0], *earlier])
        text += f"; finished rounds not yet tallied: {waiting}." if waiting else "."
    elif waiting:
        state, text = "pending", "A review is finished, and `recoeval review --tally` counts it."
    elif any(counted["people"] for counted in tallies) or (stale and stale == {*reviews}):
        state, text = "stale", _OTHER_QUESTIONS
    elif current:
        state, text = "pending", "Only automation has answered, which gives no verdict."
    else:
        state, text = "pending", "A review has begun and is not finished." * bool(reviews)
    if own := {rejection.query for rejection in rejections if rejection.is_own}:
        state = "rejected"
        if "rejected" not in states:
            text = f"A person rejected this run's response to {_queries(len(own))}. " + text * (
                not stale
            )
    elif waiting and (others := {rejection.query for rejection in rejections}):
        text += f" A person rejected the {_OTHER}'s response to {_queries(len(others))}."
    return _status(state, text.strip(), tallies)


def _queries(count: int) -> str:
    return f"{count} {'query' if count == 1 else 'queries'}"


def _last_finish(review: Review) -> tuple[str, float]:
    return max(review.finish_time(review.round(number)) for number in review.unblinded())


def _verdict(counted: Json) -> tuple[ReviewState, str]:
    people = counted["people"]
    who = "One person" if len(people["raters"]) == 1 else f"{len(people['raters'])} people"
    decisions = people["decisions"]["all"]
    total, findings = decisions["system"]["queries"], []
    state: ReviewState = "rejected" if decisions["system"]["rejected"] else "compared"
    if decisions["system"]["accepted"] == total:
        state = "accepted"
        how_many = "the response" if total == 1 else f"all {total} sampled responses"
        findings.append(f"accepted {how_many} of this run")
    for side, name in _names(counted).items():
        whose = name if side == "system" else f"the {name}"
        split = decisions[side]["split"]
        for count, words in (
            (decisions[side]["rejected"] - split, "rejected {} of {}"),
            (split, "were split on {} of {} (a rejection stands)"),
        ):
            how_many = "the response" if total == 1 else f"{count} of {total} responses"
            findings += [words.format(how_many, whose)] * bool(count)
    sentences = [" and ".join(findings)] * bool(findings)
    if people["preferences"]:
        row = people["preferences"]["all"]
        parts = [
            f"this run on {row['system']} of {_queries(total)} "
            f"and {counted['rival']} on {row['rival']}"
        ]
        parts += [f"called {row['ties']} a tie"] * bool(row["ties"])
        parts += [f"were split on {row['split']}"] * bool(row["split"])
        test = "" if row["p"] is None else f" (sign test p = {row['p']:.3f})"
        sentences.append(f"preferred {', and '.join(parts)}{test}")
    text = f"{who} {'. They '.join(sentences) or 'gave no decision'}"
    return state, ". ".join([text, *_not_blind(counted)])


def _not_blind(tally: Json) -> list[str]:
    traits = [
        f"{'this run' if row['side'] == 'system' else f'the {_OTHER}'} {row['trait']} on "
        f"{row['queries']} of {_queries(tally['sample']['queries'])}"
        for row in tally["giveaways"]
    ]
    text = f"The review was not fully blind, because {', and '.join(traits)}"
    return [text] * bool(traits)


def _result_tables(tallies: Sequence[Json]) -> Iterator[Json]:
    """Yield the tallies as tables of text, which the terminal and both pages draw.

    Each has a `title`, a `header`, `rows`, and how many `text_columns` come before numbers.
    """
    for tally, counts, prefix in _sources(tallies):
        filled = (table for table in _count_tables(counts, _names(tally)) if table["rows"])
        for index, table in enumerate(filled):
            # A comparison system's name can be too wide for a column.
            shows_name = tally["rival"] and (index == 0 or len(tallies) > 1)
            suffix = f" ({_OTHER}: {tally['rival']})" if shows_name else ""
            yield table | {"title": prefix + table["title"] + suffix}


def _letter_tables(tallies: Sequence[Json]) -> Iterator[Json]:
    """Which letter was which system, for each query in the order in which it was shown."""
    for tally, counts, prefix in _sources(tallies):
        rows = [
            [
                f"{row['round']}: {row['rater']}",
                str(row["position"]),
                "(held out)" if row["query"] is None else row["query"],
                *(["this run", _OTHER] if row["system"] == "A" else [_OTHER, "this run"]),
            ]
            for row in counts["letters"]
        ]
        if rows:
            names = f"this run: {tally['system']}; {_OTHER}: {tally['rival']}"
            title = f"{prefix}Which letter was which system ({names})"
            yield _table(title, ["round", "place", "query", "A", "B"], rows, 5)


def _sources(tallies: Sequence[Json]) -> Iterator[tuple[Json, Json, str]]:
    """Each tally's counts, with the words that go before the titles of their tables."""
    for index, tally in enumerate(tallies):
        which = "Latest review: " if index == 0 else f"Earlier review {index}: "
        for source, prefix in {"people": "", "automation": "Automated, not a person's: "}.items():
            if tally[source] is not None:
                stale = "Stale, with other questions: " * tally["stale"]
                yield tally, tally[source], (stale or which * (len(tallies) > 1)) + prefix


def _notes(tally: Json) -> Iterator[str]:
    sample, other = tally["sample"], tally["rival"]
    against = f" against {other}" if other else " alone"
    yield (
        f"This run ({tally['system']}) was reviewed{against} on {sample['queries']:,} of "
        f"{sample['total']:,} queries."
    )
    if not tally["people"] or tally["stale"]:
        yield from (f"{text}." for text in _not_blind(tally))
    if sample["unanswered"]:
        whose = "one system or both" if other else "the system"
        yield f"On {sample['unanswered']:,} queries {whose} returned nothing; those were not shown."
    if sample["identical"]:
        yield (
            f"On {sample['identical']:,} of all queries the two responses were the same; "
            "queries with a difference were shown first."
        )
    if sample["held_out"]:
        yield "Held-out queries appear in totals alone, so that nobody tunes on them."
    if other and (tally["people"] or {}).get("rounds_after_unblinding"):
        yield (
            "Some rounds were finished after a tally or a rejection, so their raters may have "
            "known the result."
        )
    if other:
        yield "A sign test needs six queries one way and none the other to reach p < 0.05."


def _names(tally: Json) -> dict[str, str]:
    return {"system": "this run", **({"rival": _OTHER} if tally["rival"] else {})}


def _table(title: str, header: list[str], rows: Sequence[list[str]], text_columns: int = 1) -> Json:
    return {"title": title, "header": header, "rows": rows, "text_columns": text_columns}


def _figure(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _count_tables(counts: Json, names: dict[str, str]) -> Iterator[Json]:
    split = ["split"] * (len(counts["raters"]) > 1)
    preferences = [
        [
            _GROUPS[group],
            *(str(row[key]) for key in (*names, "ties", *split)),
            _figure(row["p"], ".3f"),
        ]
        for group, row in (counts["preferences"] or {}).items()
    ]
    yield _table(
        "Preferred", ["queries", *names.values(), "ties", *split, "sign test p"], preferences
    )
    decisions = [
        [_GROUPS[group], names[side], *(str(row[key]) for key in ("accepted", "rejected", *split))]
        for group, sides in counts["decisions"].items()
        for side, row in sides.items()
        if row["accepted"] or row["rejected"]
    ]
    header = ["queries", "system", "accepted", "rejected", *["of those, split"] * len(split)]
    yield _table("Decisions", header, decisions, 2)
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
