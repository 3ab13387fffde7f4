"""`case.fields`: the columns of the questions that say who is asking."""

from collections.abc import Mapping, Sequence
from typing import Any

from recoeval.cases.text.records import FileRecord, text_of, unpacked
from recoeval.io.tables.schema import name_key
from recoeval.model.columns import FIELDS
from recoeval.model.corpus import Field
from recoeval.model.errors import InputError, suggest

_JUDGMENTS = (
    *("relevant", "quotes", "answers", "expected_output", "unanswerable", "answerable"),
    *("reference_contexts", "reference_context_ids", "expected_tools"),
)
_NESTED_IN = ("metadata", "user_fields", "additional_metadata")
_LARGEST_EXACT = 2**53


def cells_of(record: FileRecord, names: Sequence[str]) -> dict[str, Any]:
    """Return a question's values in these columns, which may also stand in its `metadata`."""
    if not names:
        return {}
    cells: dict[str, Any] = {}
    for key, value in record.values.items():
        if name_key(key) in map(name_key, _NESTED_IN) and isinstance(
            inner := unpacked(value), Mapping
        ):
            cells |= {name_key(str(name)): cell for name, cell in inner.items()}
    cells |= {name_key(record.names[key]): value for key, value in record.values.items()}
    hidden = {name_key(record.names[role]) for role in _JUDGMENTS if role in record.values}
    for name in names:
        if name_key(name) in hidden:
            cause = f"column {name!r} says what is right, so no system may see it"
            raise InputError(cause, record.place, "name another in the fields, rule or placeholder")
    found = {name: _cell(cells.get(name_key(name)), name, record.place) for name in names}
    return {name: cell for name, cell in found.items() if cell not in ("", [])}


def user_fields(
    rows: Sequence[Mapping[str, Any]], names: Sequence[str], columns: Sequence[str], place: str
) -> dict[str, Field]:
    """Join the questions' cells into columns. One without any value is taken for a misspelling."""
    fields = FIELDS.of(rows)
    for name in names:
        if name not in fields:
            cause = (
                f"no question has a value for {name!r}, which a field, rule or placeholder names"
            )
            is_empty = name_key(name) in map(name_key, columns)
            raise InputError(cause, place, "fill it in" if is_empty else suggest(name, columns))
    return fields


def _cell(value: Any, name: str, place: str) -> Any:
    """Read a number, a text, or several texts as a list or as `a|b`."""
    if isinstance(value, int | float) and abs(value) < _LARGEST_EXACT:
        return value
    value = unpacked(value)
    if isinstance(value, str) and "|" in value:
        value = value.split("|")
    if isinstance(value, list | tuple):
        return sorted({text_of(entry, name, place) for entry in value} - {""})
    return text_of(value, name, place)
