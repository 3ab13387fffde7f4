"""Which items a request allows. Written apart from the systems' filter, which it checks."""

from collections.abc import Callable

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged
from recoeval.core.case import Case
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags, as_number, as_tags
from recoeval.core.prefixes import Prefixes, as_prefixes
from recoeval.core.request import Exclusion, Inclusion, ItemRule, Range, UserMatch


def breaks(corpus: Corpus, rule: ItemRule, items: Ints) -> Mask:
    if isinstance(rule, Inclusion):
        return ~breaks(corpus, Exclusion(rule.field, rule.include), items)
    column = corpus.column(rule.field)
    if isinstance(rule, Range):
        assert isinstance(column, Numbers)
        low = -np.inf if rule.min is None else rule.min
        high = np.inf if rule.max is None else rule.max
        return ~((column.values[items] >= low) & (column.values[items] <= high))
    if isinstance(column, Numbers):
        return np.isin(column.values[items], [as_number(value) for value in rule.exclude])
    unwanted = {value.casefold() for value in rule.exclude}
    forbidden = [code for code, name in enumerate(column.names) if name.casefold() in unwanted]
    if isinstance(column, Labels):
        return np.isin(column.codes[items], forbidden)
    tags = column.rows.take(items)
    return np.bincount(tags.owners()[np.isin(tags.codes, forbidden)], minlength=len(items)) > 0


def mismatches(case: Case, rule: UserMatch, rows: Ints, items: Ints) -> Mask:
    """For each (query row, item): they share no value, as where either has none."""
    assert case.corpus is not None
    column = case.corpus.column(rule.field)
    ours, theirs = as_tags(column), as_tags(case.queries.user_fields[rule.match_user])
    plain: Callable[[str], object] = as_number if isinstance(column, Numbers) else str.casefold
    numbers = {plain(name): number for number, name in enumerate(ours.names)}
    of_items, of_users = (
        np.array([numbers.get(plain(name), -1) for name in side.names], np.int64)
        for side in (ours, theirs)
    )
    wanted = Ragged(theirs.rows.offsets, of_users[theirs.rows.codes])
    offered = ours.rows.take(items)
    entries = offered.owners()
    is_shared = wanted.where(wanted.codes >= 0).locate(rows[entries], of_items[offered.codes]) >= 0
    apart: Mask = np.bincount(entries[is_shared], minlength=len(items)) == 0
    return apart


def groups_of(corpus: Corpus, field: str, items: Ints) -> tuple[Ints, Ints]:
    """Pairs of a position in `items` and a group that it is in. Group 0 is "no value"."""
    column = corpus.column(field)
    positions = np.arange(len(items))
    if isinstance(column, Tags):
        tags = column.rows.take(items)
        untagged = positions[tags.lengths == 0]
        members = np.concatenate([tags.owners(), untagged])
        groups = np.concatenate([tags.codes + 1, np.zeros(len(untagged), np.int32)])
        order = np.argsort(members, kind="stable")
        return members[order], groups[order]
    if isinstance(column, Labels):
        return positions, column.codes[items] + 1
    values = column.values[items]
    known = np.unique(column.values[~np.isnan(column.values)])
    return positions, np.where(np.isnan(values), 0, np.searchsorted(known, values) + 1)


def forbidden_seed_items(case: Case) -> Ragged | Prefixes | None:
    """A history may come back under `allow_seen`; a playlist's own seeds never may."""
    may_repeat = case.request.allow_seen and case.interactions is not None
    return None if may_repeat else case.queries.seed_items


def is_eligible(case: Case, rows: Ints, codes: Ints) -> Mask:
    """For each (query row, item code): in the corpus, within the rules, and no seed."""
    if case.corpus is None:
        return np.ones(len(codes), bool)
    eligible = (codes >= 0) & (codes < len(case.corpus))
    eligible[eligible] = _within_rules(case, case.corpus, codes[eligible])
    for rule in case.request.constraints:
        if isinstance(rule, UserMatch):
            eligible[eligible] = ~mismatches(case, rule, rows[eligible], codes[eligible])
    if (seed_items := forbidden_seed_items(case)) is not None:
        eligible &= seed_items.locate(rows, codes) < 0
    return eligible


def eligible_counts(case: Case) -> Ints:
    """For playlists, which have no users to match."""
    assert case.corpus is not None
    allowed = _within_rules(case, case.corpus, np.arange(len(case.corpus)))
    counts = np.full(len(case.queries), int(allowed.sum()))
    if (seed_items := forbidden_seed_items(case)) is not None:
        counts -= as_prefixes(seed_items).recoded(np.where(allowed, 0, -1)).lengths
    return counts


def _within_rules(case: Case, corpus: Corpus, items: Ints) -> Mask:
    allowed = np.ones(len(items), bool)
    for rule in case.request.constraints:
        if isinstance(rule, ItemRule):
            allowed &= ~breaks(corpus, rule, items)
    return allowed
