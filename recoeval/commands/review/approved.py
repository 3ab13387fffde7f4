"""Exports the lists that a person approved, with exactly the ids that were shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recoeval.io.own_files import replace_own, starts_with
from recoeval.io.spreadsheets import csv_text
from recoeval.model.errors import InputError, suggest
from recoeval.model.records.results import Results
from recoeval.store.reviews.rounds import Item, Review, asks_other_questions, reviews_of
from recoeval.store.reviews.tally import Ballot, latest, opened_rounds, standing_rejections

_List = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Approved:
    query: str
    system: str
    items: tuple[Item, ...]


def export(results: Results, path: Path, query: str | None) -> tuple[int, int]:
    """Write the approved lists. Return their number, and that of the rejected ones."""
    writers = {".csv": _csv, ".m3u": _m3u, ".m3u8": _m3u}
    if (writer := writers.get(path.suffix.lower())) is None:
        raise InputError("the format is not known", str(path), "end the name in .csv or .m3u")
    reviews = reviews_of(results)
    current = [r for r in reviews if not asks_other_questions(r.setup, results.report)]
    rejected = {(r.query, tuple(i.id for i in r.shown.items)) for r in standing_rejections(results)}
    if not (lists := _approved_lists(current, rejected)):
        cause = "no person has approved a list of these results"
        cause += " under the questions that are asked now" * (current != reviews)
        cause += f", or it was rejected (rejected lists: {len(rejected)})" * bool(rejected)
        fix = "accept a list in `recoeval review`, finish the round, then add --tally once"
        raise InputError(cause, "--export", fix)
    known = [entry.query for entry in lists]
    if query is not None and query not in known:
        raise InputError(f"no list is approved for {query!r}", "--query", suggest(query, known))
    lists = [entry for entry in lists if query in (None, entry.query)]
    replace_own(path, writer(lists).encode(), partial(_is_export, reviews), "--export")
    return len(lists), len(rejected)


def _approved_lists(reviews: Sequence[Review], rejected: set[_List]) -> list[_Approved]:
    """Return each query's list that someone accepted and nobody rejected; of two, the preferred."""
    accepted: dict[_List, _Approved] = {}
    preferred: Counter[_List] = Counter()
    for ballot, side, system in _exportable(reviews):
        items = ballot.shown[side].items
        shown = ballot.query, tuple(item.id for item in items)
        preferred[shown] += ballot.preference == side
        if ballot.decision(side) == "accept" and items:
            accepted.setdefault(shown, _Approved(ballot.query, system, items))
    best: dict[str, _Approved] = {}
    for shown in sorted(accepted, key=lambda shown: (shown[0], -preferred[shown])):
        if shown not in rejected:
            best.setdefault(shown[0], accepted[shown])
    return list(best.values())


def _exportable(reviews: Sequence[Review]) -> Iterator[tuple[Ballot, str, str]]:
    for review in reviews:
        other, names = review.setup.rival, {"system": review.setup.system}
        if other is not None and other.is_sound:
            names["rival"] = other.name
        for side, system in names.items():
            for opened in latest(opened_rounds(review, automated=False)):
                yield from ((ballot, side, system) for ballot in opened.ballots.values())


def _is_export(reviews: Sequence[Review], path: Path) -> bool:
    """Tell whether recoeval wrote this file.

    Any player writes M3U files, so one of ours must also hold an item that was reviewed.
    """
    if starts_with(rb"query,rank,id,title,system\n")(path):
        return True
    shown = {
        item.id for ballot, side, _ in _exportable(reviews) for item in ballot.shown[side].items
    }
    has_our_form = starts_with(rb"#EXTM3U\n#EXTINF:-1,")(path)
    return has_our_form and not shown.isdisjoint(path.read_text("utf-8", "replace").splitlines())


def _csv(lists: Sequence[_Approved]) -> str:
    rows = [
        (entry.query, rank, item.id, item.title, entry.system)
        for entry in lists
        for rank, item in enumerate(entry.items, 1)
    ]
    return csv_text([("query", "rank", "id", "title", "system"), *rows])


def _m3u(lists: Sequence[_Approved]) -> str:
    if len(lists) > 1:
        fix = f"add --query with one of: {', '.join(entry.query for entry in lists)}"
        raise InputError(f"an M3U file holds one list, and {len(lists)} are approved", "", fix)
    lines = ["#EXTM3U"]
    for item in lists[0].items:
        # A player would read such an id as a directive, or as two entries.
        if item.id.startswith("#") or item.id != item.id.strip() or _one_line(item.id) != item.id:
            raise InputError(f"M3U cannot hold the id {item.id!r} as it is", "", "export to .csv")
        lines += [f"#EXTINF:-1,{_one_line(item.title or item.id)}", item.id]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return "".join(" " if letter < " " else letter for letter in " ".join(text.splitlines()))
