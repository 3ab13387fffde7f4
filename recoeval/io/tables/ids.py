"""Which column holds the ids, where a name alone does not settle it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recoeval.io.tables.cells import encoded, is_nested
from recoeval.io.tables.members import declares_lists, spread
from recoeval.io.tables.schema import Schema, is_id_name, name_key
from recoeval.io.tables.table import Table
from recoeval.model.case import SimilarIds
from recoeval.model.errors import InputError, ambiguous
from recoeval.model.id_matching import Match, Overlap, choose, other_spellings, to_merge
from recoeval.model.ids import Ids

SAMPLE = 2_000
SHOWN_ROWS = 3
_RELATIVE = re.compile(
    r"(product|item)?(parent|variant|variation|child|master)(product|item)?(id|sku|asin|code)?"
)
DATE = (
    r"(?i)^((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -](19|20)\d\d)([t ,]+\d\d?:\d\d.*)?$"
)
# From 1995 to 2039, in seconds and in milliseconds; and days written as 20240131.
_TIME_SPANS = ((7.9e8, 2.2e9), (7.9e11, 2.2e12), (19950101, 20391231))


def undecided(table: Table, cause: str, readings: Mapping[str, Mapping[str, object]]) -> InputError:
    """The error for a table that can be read in several ways. See `errors.ambiguous`."""
    whole = table.unspread
    columns = [column.head(SHOWN_ROWS).to_list() for column in whole.columns.values()]
    rows = [*[whole.columns] * whole.named, *zip(*columns, strict=True)]
    shown = [" | ".join("" if cell is None else str(cell) for cell in row) for row in rows]
    return ambiguous(cause, table.origin, readings, shown)


def sample_of(table: Table, key: str) -> pl.Series:
    """The first values as text; none where the column holds lists or objects."""
    try:
        return table.take(np.arange(min(len(table), SAMPLE))).strings(key).drop_nulls()
    except InputError:
        return pl.Series([], dtype=pl.String)


def holds_dates(table: Table, key: str) -> bool:
    cells = sample_of(table, key)
    return len(cells) > 0 and cells.str.contains(DATE).all()


def holds_epochs(table: Table, key: str) -> bool:
    """Whether a column looks like timestamps. Long ids can look the same, so this is no proof."""
    cells = sample_of(table, key)
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.is_empty() or numbers.has_nulls() or cells.str.starts_with("0").any():
        return False
    if numbers.is_between(*_TIME_SPANS[-1]).all():
        return not cells.str.to_date("%Y%m%d", strict=False).has_nulls()
    return any(numbers.is_between(*span).all() for span in _TIME_SPANS[:-1])


def refuse_dates_as_ids(table: Table, role: str) -> None:
    if not table.named and role not in table.chosen and holds_dates(table, role):
        raise InputError(
            f"column {table.name_of(role)} would be the {role}, but it holds dates",
            table.place(0),
            table.fix(role, "add a header row that names the columns"),
        )


def could_hold_ids(table: Table, role: str, schema: Schema) -> bool:
    """Whether a column that was guessed for `role` has values that could be ids."""
    name, listed = table.name_of(role), spread(table, schema)
    if schema.members and role == schema.members[1]:
        if declares_lists(table, role) or listed.grouped is not None:
            table = listed
        elif any(schema.is_usual(other, name) for other in schema.numeric):
            return False
        elif len(table.columns) == 2:
            # Without lists, nothing tells two unusual names apart.
            key = schema.members[0]
            if not schema.is_usual(key, table.name_of(key)) and key not in schema.chosen:
                return False
    elif table.others and len(table) > 1 and table.strings(role).n_unique() == 1:
        return False  # It names the project or the export, and another column has the ids.
    cells = sample_of(table, role)
    has_fractions = cells.str.contains(r"^-?\d*\.\d*[1-9]\d*$").any()
    return len(cells) > 0 and not has_fractions and not holds_dates(table, role)


def rivals_of(table: Table, role: str, schema: Schema) -> dict[str, bool]:
    """The other columns that could hold `role`, and whether each name is a usual one for it."""
    if not table.named or role in schema.chosen or is_nested(own := table.raw(role)):
        return {}
    rivals = {}
    for name in table.others:
        is_usual = schema.is_usual(role, name) and name_key(name) != "id"
        is_usual |= role in ("item", "id") and bool(_RELATIVE.fullmatch(name_key(name)))
        column = table.raw(name)
        if (
            (is_usual or is_id_name(name))
            and not is_nested(column)
            and not column.equals(own)
            and len(sample_of(table, name)) == min(len(table), SAMPLE)
        ):
            rivals[name] = is_usual
    return rivals


def distinct_ids(table: Table, name: str) -> Ids:
    return encoded(table.strings(name))[1]


def respelled(table: Table, role: str, spellings: Mapping[str, str]) -> Table:
    """Replace some of a role's ids."""
    if not spellings:
        return table
    columns = {**table.columns, table.name_of(role): table.strings(role).replace(spellings)}
    grouped = table.grouped
    if grouped is not None and role != "item":
        grouped = respelled(grouped, role, spellings)
    return replace(table, columns=columns, grouped=grouped)


def in_one_spelling(
    table: Table, role: str, choice: SimilarIds, known: Sequence[str] = ()
) -> Table:
    """Apply `case.similar_ids` to a role's ids, among themselves and against the `known` ones."""
    # Whole numbers differ only by zeros in front, which count against `known` alone.
    is_whole = table.raw(role).dtype.is_integer()
    if choice == "keep" or (
        not known and (is_whole or not table.strings(role).str.contains("[^0-9]").any())
    ):
        return table
    spellings = other_spellings(distinct_ids(table, role), known)
    return respelled(table, role, to_merge(spellings, choice, f"{role} ids", table.origin))


def matched_to(table: Table, role: str, schema: Schema, known: Ids, other: str) -> Table:
    """Give `role` to the column whose ids match `known`. `other` names the source of those."""
    if not (rivals := rivals_of(table, role, schema)):
        return table
    own = table.name_of(role)
    met = {name: Overlap(distinct_ids(table, name), known) for name in (own, *rivals)}

    def match(name: str) -> Match:
        ids, shared = met[name].wanted, met[name].shared
        share = shared / max(1, min(len(ids), len(known)))
        if not rivals.get(name, True) and shared * 2 <= len(ids):
            shared = 0
        # Row numbers can hold every id of a smaller set, so of two that match, the closer wins.
        return Match(name, shared, share, rivals.get(name, True), len(ids) == len(known) == shared)

    matches = [match(name) for name in met]
    if not any(found.count for found in matches) or met[own].is_misspelled:
        return table
    best = choose(matches, role, table.origin, schema.setting)
    if best.name == own and not any(found.count for found in matches[1:] if found.is_usual):
        return table
    return taking(table, role, best.name, [own, *rivals], schema.what, other)


def taking(
    table: Table, role: str, name: str, among: Sequence[str], what: str, other: str
) -> Table:
    """Give `role` to column `name`, and note that its ids were the reason."""
    passed = next(rival for rival in among if rival != name)
    return table.with_role(role, name).assuming(
        f"Column {name!r} of the {what} is read as the {role}, and not {passed!r}, "
        f"because its ids match those of the {other}."
    )
