"""Which items a request allows. Written apart from the systems' filter, which it checks."""

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged
from recoeval.core.case import Case
from recoeval.core.corpus import Corpus, Labels, Numbers, Tags
from recoeval.core.prefixes import Prefixes, as_prefixes
from recoeval.core.request import Exclusion, Range


def breaks(corpus: Corpus, rule: Range | Exclusion, items: Ints) -> Mask:
    column = corpus.column(rule.field)
    if isinstance(rule, Range):
        assert isinstance(column, Numbers)
        low = -np.inf if rule.min is None else rule.min
        high = np.inf if rule.max is None else rule.max
        return ~((column.values[items] >= low) & (column.values[items] <= high))
    if isinstance(column, Numbers):
        return np.isin(column.values[items], [float(value) for value in rule.exclude])
    unwanted = {value.casefold() for value in rule.exclude}
    forbidden = [code for code, name in enumerate(column.names) if name.casefold() in unwanted]
    if isinstance(column, Labels):
        return np.isin(column.codes[items], forbidden)
    tags = column.rows.take(items)
    return np.bincount(tags.owners()[np.isin(tags.codes, forbidden)], minlength=len(items)) > 0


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
    if (seed_items := forbidden_seed_items(case)) is not None:
        eligible &= seed_items.locate(rows, codes) < 0
    return eligible


def eligible_counts(case: Case) -> Ints:
    assert case.corpus is not None
    allowed = _within_rules(case, case.corpus, np.arange(len(case.corpus)))
    counts = np.full(len(case.queries), int(allowed.sum()))
    if (seed_items := forbidden_seed_items(case)) is not None:
        counts -= as_prefixes(seed_items).recoded(np.where(allowed, 0, -1)).lengths
    return counts


def _within_rules(case: Case, corpus: Corpus, items: Ints) -> Mask:
    allowed = np.ones(len(items), bool)
    for rule in case.request.constraints:
        if isinstance(rule, Range | Exclusion):
            allowed &= ~breaks(corpus, rule, items)
    return allowed
