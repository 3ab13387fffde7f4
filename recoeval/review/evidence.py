"""What a response says beside its list: whether it abstained, what it read and what it cites."""

from collections.abc import Mapping
from typing import Any

from recoeval.records.results import Responses

_LONGEST_PASSAGE = 3000


def _evidence(side: Responses, row: int) -> Mapping[str, Any]:
    return (side.evidence[row] if side.evidence else None) or {}


def ever_gives(side: Responses, key: str) -> bool:
    return any(own and own.get(key) for own in side.evidence or ())


def writes_answers(side: Responses) -> bool:
    return any(text is not None for text in side.texts or ()) or ever_gives(side, "abstained")


def has_abstained(side: Responses, row: int) -> bool:
    if isinstance(declared := _evidence(side, row).get("abstained"), bool):
        return declared
    text = side.texts[row] if side.texts else None
    return text is not None and not text.strip()


def _entries(side: Responses, row: int, key: str) -> list[Any]:
    given = _evidence(side, row).get(key)
    return given if isinstance(given, list) else [] if given is None else [given]


def _id_of(entry: Any) -> str | None:
    name = entry.get("id") if isinstance(entry, Mapping) else entry
    return str(name) if type(name) in (str, int) else None


def citations(side: Responses, row: int) -> list[str]:
    named = map(_id_of, _entries(side, row, "citations"))
    return list(dict.fromkeys(name for name in named if name is not None))


def passages(side: Responses, row: int) -> list[tuple[str | None, str]]:
    """Each with the id of its document, where the system gave one."""
    ids = {*side.items.row(row), *citations(side, row)}
    found: list[tuple[str | None, str]] = []
    for entry in _entries(side, row, "passages"):
        if isinstance(entry, Mapping) and isinstance(text := entry.get("text"), str):
            found.append((_id_of(entry), text))
        elif isinstance(entry, str) and entry not in ids:
            found.append((None, entry))
    return [
        (name, text[:_LONGEST_PASSAGE] + "\u2026" * (len(text) > _LONGEST_PASSAGE))
        for name, text in found
        if text.strip()
    ]
