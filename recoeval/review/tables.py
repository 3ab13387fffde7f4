"""A tally in words, as tables of text that the terminal and both pages draw."""

from collections.abc import Iterator, Sequence

from recoeval.core.stored import Json

_GROUPS = {"all": "all", "open": "open to tuning", "held_out": "held out"}


def tables(tallies: Sequence[Json]) -> Iterator[Json]:
    """Each has a `title`, a `header`, `rows`, and how many `text_columns` come before numbers."""
    for tally, counts, prefix in _sources(tallies):
        filled = (table for table in _tables(counts, _names(tally)) if table["rows"])
        for index, table in enumerate(filled):
            # A rival's name can be too wide for a column.
            names_rival = tally["rival"] and (index == 0 or len(tallies) > 1)
            suffix = f" (rival: {tally['rival']})" if names_rival else ""
            yield table | {"title": prefix + table["title"] + suffix}


def letter_tables(tallies: Sequence[Json]) -> Iterator[Json]:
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


def notes(tally: Json) -> Iterator[str]:
    sample, rival = tally["sample"], tally["rival"]
    against = f" against {rival}" if rival else " alone"
    yield (
        f"This run ({tally['system']}) was reviewed{against} on {sample['queries']:,} of "
        f"{sample['total']:,} queries."
    )
    if sample["unanswered"]:
        whose = "one system or both" if rival else "the system"
        yield f"On {sample['unanswered']:,} of them {whose} returned nothing; those were not shown."
    if sample["identical"]:
        yield (
            f"On {sample['identical']:,} of them the two responses were the same; "
            "queries with a difference were shown first."
        )
    if sample["held_out"]:
        yield "Held-out queries appear in totals alone, so that nobody tunes on them."
    if rival and (tally["people"] or {}).get("rounds_after_unblinding"):
        yield "Some rounds were finished after a tally, so their raters may have known the result."
    if rival:
        yield "A sign test needs six queries one way and none the other to reach p < 0.05."


def _names(tally: Json) -> dict[str, str]:
    return {"system": "this run", **({"rival": "rival"} if tally["rival"] else {})}


def _table(title: str, header: list[str], rows: Sequence[list[str]], text_columns: int = 1) -> Json:
    return {"title": title, "header": header, "rows": rows, "text_columns": text_columns}


def _figure(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _tables(counts: Json, names: dict[str, str]) -> Iterator[Json]:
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
