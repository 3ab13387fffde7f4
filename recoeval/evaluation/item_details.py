"""What a person needs beside a title to judge an item. None of it enters a fingerprint."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from recoeval.core.case import Case
from recoeval.core.corpus import Corpus, Field, Numbers
from recoeval.records.item_details import MEDIA_TYPES, ItemDetails, is_web_address

_CREDITS = ("artist", "artists", "artist_name", "author", "authors", "book_author")
_KIND_BY_NAME = {
    "picture": re.compile("image|img|picture|photo|cover|poster|thumb|artwork"),
    "audio": re.compile("audio|preview|mp3|clip"),
    "link": re.compile("url|uri|link|href|website|path|file|location"),
}


def item_details(case: Case, shown: Callable[[], Sequence[str]]) -> dict[str, ItemDetails]:
    """Of the items that `shown` lists, or of all the candidates of a protocol."""
    if (corpus := case.corpus) is None or not len(corpus):
        return {}
    if case.judgments.rubrics is not None:
        return {item: _candidate(corpus, code) for code, item in enumerate(corpus.ids)}
    credit = next(filter(_has_names, map(corpus.fields.get, _CREDITS)), None)
    columns = _address_columns(corpus)
    if credit is None and not columns:
        return {}
    ids, details = shown(), {}
    for item, code in zip(ids, corpus.ids.find(ids).tolist(), strict=True):
        if code >= 0:
            artist = "" if credit is None else ", ".join(_cells(credit, code))
            if own := ({"artist": artist} if artist else {}) | _addresses(columns, code):
                details[item] = own
    return details


def _has_names(column: Field | None) -> bool:
    """A column of artists' numbers tells a person nothing."""
    if column is None or isinstance(column, Numbers):
        return False
    return not all(name.isdigit() for name in column.names)


def _candidate(corpus: Corpus, code: int) -> ItemDetails:
    cells = {name: ", ".join(_cells(column, code)) for name, column in corpus.fields.items()}
    return {
        "title": corpus.titles[code] if corpus.titles else "",
        "description": corpus.texts[code] if corpus.texts else "",
        "facts": "; ".join(f"{name}: {cell}" for name, cell in cells.items() if cell),
        **_addresses(_address_columns(corpus), code),
    }


def _cells(column: Field, code: int) -> list[str]:
    value = column.value_of(code)
    return value if isinstance(value, list) else [] if value is None else [str(value)]


def _address_columns(corpus: Corpus) -> list[tuple[str, Field]]:
    """Each with the kind of address that its name suggests."""
    columns: list[tuple[str, Field]] = []
    for name, column in sorted(corpus.fields.items()):
        kind = next((kind for kind, words in _KIND_BY_NAME.items() if words.search(name)), None)
        if kind and not isinstance(column, Numbers):
            columns.append((kind, column))
    if _kind_of(corpus.ids[0], "link"):
        columns.append(("link", corpus.column("id")))
    return columns


def _addresses(columns: Sequence[tuple[str, Field]], code: int) -> ItemDetails:
    found: ItemDetails = {}
    for suggested, column in columns:
        for cell in _cells(column, code):
            if kind := _kind_of(cell, suggested):
                found.setdefault(kind, cell)
    return found


def _kind_of(cell: str, suggested: str) -> str | None:
    """The ending says more than the column's name, and a file must have one."""
    is_web = is_web_address(cell)
    ending = PurePosixPath(cell.partition("?")[0] if is_web else cell).suffix.lower()
    if ending in MEDIA_TYPES:
        return "picture" if MEDIA_TYPES[ending].startswith("image/") else "audio"
    return suggested if is_web else None
