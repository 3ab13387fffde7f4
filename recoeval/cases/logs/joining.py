"""Puts two files on the columns in which their ids agree, such as a parent's id."""

from collections.abc import Mapping
from functools import cache, partial

from recoeval.core.id_matching import Match, Overlap, choose
from recoeval.formats.tables.id_columns import distinct_ids, rivals_of, taking
from recoeval.formats.tables.schema import Schema, name_key
from recoeval.formats.tables.table import Table


def with_test(train: Table, test: Table, schema: Schema) -> tuple[Table, Table]:
    """Sides that use one name for a role agree, however few ids they share."""
    for role in ("user", "item"):
        if name_key(train.name_of(role)) == name_key(test.name_of(role)):
            continue
        own = train.name_of(role)
        if own in rivals_of(test, role, schema):
            test = taking(test, role, own, [test.name_of(role)], "test side", "training side")
            continue
        ours, theirs = (_candidates(side, role, schema) for side in (train, test))
        if len(ours) + len(theirs) > 2 and (pair := _best_pair(test, theirs, train, ours, role)):
            test = _on(test, role, pair[0], theirs, "test side", "training side")
            train = _on(train, role, pair[1], ours, "training side", "test side")
    return train, test


def with_items(
    log: Table, schema: Schema, items: Table, listed: Mapping[str, bool]
) -> tuple[Table, Table]:
    """`listed` are the columns that could be the item table's id, the likeliest first."""
    logged = _candidates(log, "item", schema)
    if len(logged) + len(listed) > 2 and (pair := _best_pair(log, logged, items, listed, "id")):
        return (
            _on(log, "item", pair[0], logged, "log", "item table"),
            _on(items, "id", pair[1], listed, "item table", "log"),
        )
    return log, items


def noting_rivals(log: Table, schema: Schema) -> Table:
    """With no other file there is nothing to disagree with, so the more usual name stands."""
    for name, is_usual in rivals_of(log, "item", schema).items():
        if is_usual and len(distinct_ids(log, name)) != len(distinct_ids(log, "item")):
            log = log.assuming(
                f"Column {log.name_of('item')!r} of the log is read as the item, and not {name!r}; "
                "set case.columns.item to change that."
            )
    return log


def _candidates(table: Table, role: str, schema: Schema) -> dict[str, bool]:
    return {table.name_of(role): True, **rivals_of(table, role, schema)}


def _best_pair(
    asking: Table, wanted: Mapping[str, bool], knowing: Table, known: Mapping[str, bool], role: str
) -> tuple[str, str] | None:
    """The columns of which the second holds the most of the first's ids; None if no pair meets."""
    held = cache(partial(distinct_ids, knowing))
    asked = cache(partial(distinct_ids, asking))
    pairs: list[tuple[str, str]] = []
    matches = []
    for name, is_usual in wanted.items():
        for other in known:
            is_namesake = name_key(name) == name_key(other)
            if not is_usual and not is_namesake:
                continue
            met = Overlap(asked(name), held(other))
            share = met.shared / max(1, len(met.wanted))
            if not pairs and is_namesake and share >= 0.5:
                return name, other
            if not pairs and met.is_misspelled:
                return None
            label = other if len(wanted) == 1 else name if len(known) == 1 else f"{name}/{other}"
            is_likely = is_namesake or known[other]
            is_exact = is_likely and 0 < met.shared == len(met.wanted) == len(met.known)
            pairs.append((name, other))
            matches.append(Match(label, round(share * len(asking)), share, is_likely, is_exact))
    if not any(match.count for match in matches):
        return None
    role = "item" if role == "id" and len(known) == 1 else role
    best = choose(matches, role, f"{asking.origin} and {knowing.origin}", "case.columns")
    return pairs[matches.index(best)]


def _on(
    table: Table, role: str, name: str, among: Mapping[str, bool], what: str, other: str
) -> Table:
    if name == table.name_of(role) and sum(among.values()) <= 1:
        return table
    names = sorted(among, key=lambda rival: not among[rival])
    return taking(table, role, name, names, what, other)
