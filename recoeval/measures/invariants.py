"""Hard rules, checked on every system's response as it was returned.

The rules are written apart from the systems' own filter, so that they can check it.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recoeval.measures.contexts import calls_of
from recoeval.measures.sources import SourceFinder
from recoeval.model.arrays import Ints, Mask, Prefixes, Ragged, as_prefixes, spans
from recoeval.model.case import (
    Case,
    Exclusion,
    GroupCap,
    Inclusion,
    ItemRule,
    Range,
    Run,
    UserMatch,
    UserRange,
    UserRule,
)
from recoeval.model.corpus import Corpus, Labels, Numbers, Tags, as_number, as_tags
from recoeval.model.hashing import DECIMALS
from recoeval.model.ids import decode

INVARIANTS = {
    "duplicates": "is in the list twice",
    "seed_items": "is a seed or was already seen",
    "range": "is outside a range",
    "excluded": "has an excluded value",
    "not_included": "has none of the included values",
    "user_mismatch": "shares no value with its user",
    "user_range": "is outside its user's range",
    "unavailable": "was not available at the time",
    "group_cap": "exceeds its group's cap",
    "threshold": "scores below min_score",
    "non_finite": "has a score that is not finite",
    "over_limit": "is beyond the limit",
    "unknown_items": "is not in the corpus",
    "forbidden_tools": "is a forbidden tool, and was called",
}
# These have a count only where there is such a rule.
_WITH_A_RULE = ("not_included", "user_mismatch", "user_range", "unavailable", "forbidden_tools")
_BROKEN = {Range: "range", Exclusion: "excluded", Inclusion: "not_included"}
_EXAMPLES_EACH = 10
_NONE: Ints = np.empty(0, np.int64)
_BLOCK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Violations:
    """The broken rules of a run.

    A count is None where the response gives no way to check it. `positions` has each rule's
    offending entries of the run's lists, and `unlisted` the query rows and documents that break it
    only in passages or citations, or the tools that break it. `errors` has the query rows whose
    tool calls could not be read.
    """

    counts: dict[str, int | None]
    examples: list[dict[str, str]]
    positions: dict[str, Ints]
    unlisted: dict[str, list[tuple[int, str]]]
    errors: dict[int, str]


def check_invariants(case: Case, run: Run) -> Violations:
    lists = run.lists
    found = {name: _NONE for name in INVARIANTS if name not in _WITH_A_RULE}
    found["duplicates"] = _duplicates(lists)
    if (seed_items := _forbidden_seed_items(case)) is not None:
        is_seen = seed_items.locate(lists.owners(), lists.codes) >= 0
        if (history := case.queries.history) is not None and len(history.events.extra_ids):
            # A history in the test period can hold items that the corpus lacks.
            outside = np.flatnonzero(lists.codes >= (size := len(case.item_ids)))
            extra = run.extra_ids.codes_in(history.events.extra_ids)[lists.codes[outside] - size]
            codes = np.where(extra < 0, -1, size + extra)
            is_seen[outside] = history.items.locate(lists.owners_of(outside), codes) >= 0
        found["seed_items"] = np.flatnonzero(is_seen)
    if case.corpus is not None:
        found |= _against_corpus(case, case.corpus, lists)
        found["unknown_items"] = _unknown(case, run)
    if (limit := case.request.limit) is not None:
        found["over_limit"] = spans(
            lists.offsets[:-1] + limit, np.maximum(lists.lengths - limit, 0)
        )
    has_score = np.full(len(lists), lists.values is not None) if run.scored is None else run.scored
    if lists.values is not None:
        found["non_finite"] = np.flatnonzero(~np.isfinite(lists.values))
        if case.request.min_score is not None:
            below = np.flatnonzero(lists.values.round(DECIMALS) < case.request.min_score)
            found["threshold"] = below[np.asarray(has_score)[lists.owners_of(below)]]
    unlisted, errors = _in_evidence(case, run), dict[int, str]()
    if case.request.forbidden_tools:
        found["forbidden_tools"] = _NONE
        unlisted["forbidden_tools"], errors = _forbidden_calls(case, run)
    counts: dict[str, int | None] = {
        name: len(positions) + len(unlisted.get(name, ())) for name, positions in found.items()
    }
    lacks_scores = (lists.lengths[~np.asarray(has_score)] > 0).any()
    if case.request.min_score is not None and lacks_scores and not counts["threshold"]:
        counts["threshold"] = None
    examples = [
        {"invariant": name, "query": query, "item": item}
        for name, positions in found.items()
        if len(shown := positions[:_EXAMPLES_EACH])
        for query, item in zip(
            case.queries.ids.take(lists.owners_of(shown)),
            decode(lists.codes[shown], case.item_ids, run.extra_ids),
            strict=True,
        )
    ]
    examples += [
        {"invariant": name, "query": case.queries.ids[row], "item": item}
        for name, broken in unlisted.items()
        for row, item in broken[: max(0, _EXAMPLES_EACH - len(found[name]))]
    ]
    return Violations(counts, examples, found, unlisted, errors)


def _forbidden_calls(case: Case, run: Run) -> tuple[list[tuple[int, str]], dict[int, str]]:
    called, errors = list[tuple[int, str]](), {}
    for row in range(len(case.queries)):
        try:
            names = dict.fromkeys(call["name"] for call in calls_of(run, row))
            called += [(row, n) for n in names if n.casefold() in case.request.forbidden_tools]
        except ValueError as error:
            errors[row] = str(error)
    return called, errors


def _in_evidence(case: Case, run: Run) -> dict[str, list[tuple[int, str]]]:
    """Check the documents behind passages and citations, apart from those that are listed.

    Words that several documents hold break a rule only if all of them do. Under a rule about users,
    a passage that cannot be traced is unknown, since nothing shows that its user may see it.
    """
    rules = [rule for rule in case.request.constraints if not isinstance(rule, GroupCap)]
    if not rules or (corpus := case.corpus) is None or not (run.evidence or run.texts):
        return {}
    finder, traced = SourceFinder(corpus), list[tuple[int, tuple[int, ...]]]()
    broken: dict[str, list[tuple[int, str]]] = defaultdict(list)
    must_trace = corpus.texts is not None and any(isinstance(rule, UserRule) for rule in rules)
    for row in range(len(case.queries)):
        listed = set(decode(run.lists.row(row), corpus.ids, run.extra_ids))
        for documents, name in dict.fromkeys(finder.sources(run, row)):
            if documents and listed.isdisjoint(corpus.ids[code] for code in documents):
                traced.append((row, documents))
            elif must_trace and not documents and name not in listed:
                broken["unknown_items"].append((row, name))
    if not traced:
        return broken
    sources = Ragged.from_rows([documents for _, documents in traced])
    rows = np.array([row for row, _ in traced])[sources.owners()]
    breaks = _broken_rules(case, corpus, rows, sources.codes)
    is_forbidden = sources.where(~np.any(list(breaks.values()), axis=0)).lengths == 0
    firsts = sources.offsets[:-1][is_forbidden]
    for name, mask in breaks.items():
        at = firsts[mask[firsts]]
        pairs = zip(rows[at].tolist(), corpus.ids.take(sources.codes[at]), strict=True)
        broken[name] = list(dict.fromkeys(pairs))
    return broken


def violations_by_row(
    case: Case, run: Run, violations: Violations, most: int
) -> dict[int, list[tuple[str, str]]]:
    """Each query's rules and items, with up to `most` items for each rule."""
    by_row: dict[int, list[tuple[str, str]]] = {}
    for name, positions in violations.positions.items():
        if len(positions):
            beyond = _beyond_the_first(run.lists.owners_of(positions), max(most, 1))
            kept = np.delete(positions, beyond)
            items = decode(run.lists.codes[kept], case.item_ids, run.extra_ids)
            for row, item in zip(run.lists.owners_of(kept).tolist(), items, strict=True):
                by_row.setdefault(row, []).append((name, item))
    for name, broken in violations.unlisted.items():
        for row, item in broken:
            by_row.setdefault(row, []).append((name, item))
    return by_row


def is_eligible(case: Case, rows: Ints, codes: Ints) -> Mask:
    """Mark each (query row, item code) that is in the corpus, within the rules, and no seed."""
    if case.corpus is None:
        return np.ones(len(codes), bool)
    eligible = (codes >= 0) & (codes < len(case.corpus))
    if broken := _broken_rules(case, case.corpus, rows[eligible], codes[eligible]):
        eligible[eligible] = ~np.any(list(broken.values()), axis=0)
    if (seed_items := _forbidden_seed_items(case)) is not None:
        eligible &= seed_items.locate(rows, codes) < 0
    return eligible


def eligible_counts(case: Case) -> Ints:
    """Count each query's eligible items. It is for playlists, so it ignores the users."""
    assert case.corpus is not None
    allowed = _within_rules(case, case.corpus, np.arange(len(case.corpus)))
    counts = np.full(len(case.queries), int(allowed.sum()))
    if (seed_items := _forbidden_seed_items(case)) is not None:
        counts -= as_prefixes(seed_items).recoded(np.where(allowed, 0, -1)).lengths
    return counts


def _duplicates(lists: Ragged) -> Ints:
    """Return the positions of repeated items. It works in blocks, to take little memory."""
    step = max(1, _BLOCK_ENTRIES * len(lists) // max(1, len(lists.codes)))
    repeats = [_NONE]
    for start in range(0, len(lists), step):
        block = lists.block(start, start + step)
        if _has_repeats(block):
            keys = (block.owners().astype(np.int64) << 32) | block.codes
            repeats.append(lists.offsets[start] + _beyond_the_first(keys, 1))
    return np.concatenate(repeats)


def _has_repeats(block: Ragged) -> bool:
    if len(block.codes) and (block.lengths == block.lengths[0]).all():
        # Lists of one length, as most are, sort several times faster one by one.
        ordered = np.sort(block.codes.reshape(len(block), -1))
    else:
        ordered = np.sort((block.owners().astype(np.int64) << 32) | block.codes)
    return bool((ordered[..., 1:] == ordered[..., :-1]).any())


def _against_corpus(case: Case, corpus: Corpus, lists: Ragged) -> dict[str, Ints]:
    if not _has_rules(case):
        return {}
    known = np.flatnonzero(lists.codes < len(corpus))
    items = lists.codes[known]
    broken = _broken_rules(case, corpus, lists.owners_of(known), items)
    for rule in case.request.constraints:
        if isinstance(rule, GroupCap):
            members, groups = groups_of(corpus, rule.field, items)
            keys = (lists.owners_of(known[members]).astype(np.int64) << 32) | groups
            broken["group_cap"][members[_beyond_the_first(keys, rule.max_per_value)]] = True
    return {name: known[mask] for name, mask in broken.items()}


def _has_rules(case: Case) -> bool:
    return bool(case.request.constraints or (case.corpus is not None and case.corpus.available))


def _broken_rules(case: Case, corpus: Corpus, rows: Ints, items: Ints) -> dict[str, Mask]:
    """For each kind of rule but the caps, mark the (query row, item) pairs that break one."""
    broken: dict[str, Mask] = defaultdict(lambda: np.zeros(len(items), bool))
    for rule in case.request.constraints:
        if isinstance(rule, UserMatch):
            broken["user_mismatch"] |= _mismatches(case, rule, rows, items)
        elif isinstance(rule, UserRange):
            broken["user_range"] |= _beyond_bounds(case, corpus, rule, rows, items)
        elif not isinstance(rule, GroupCap):
            broken[_BROKEN[type(rule)]] |= _breaks(corpus, rule, items)
    if corpus.available is not None:
        broken["unavailable"] = unavailable(case, rows, items)
    return broken


def _beyond_bounds(case: Case, corpus: Corpus, rule: UserRange, rows: Ints, items: Ints) -> Mask:
    """Mark each pair whose item is beyond a bound of its user's, or where either has no value."""
    column, is_within = corpus.column(rule.field), np.ones(len(items), bool)
    for name, holds in ((rule.min_user, np.greater_equal), (rule.max_user, np.less_equal)):
        if name is not None:
            bounds = case.queries.user_fields[name]
            assert isinstance(column, Numbers) and isinstance(bounds, Numbers)
            is_within &= holds(column.values[items], bounds.values[rows])
    return ~is_within


def unavailable(case: Case, rows: Ints, items: Ints) -> Mask:
    """Mark each (query row, item of the corpus) whose time is in none of the item's periods."""
    periods = None if case.corpus is None else case.corpus.available
    assert periods is not None
    own = periods.spans.take(items)
    times = np.asarray(case.queries.times)[rows[own.owners()]]
    is_open = (periods.starts[own.codes] <= times) & (times < periods.stops[own.codes])
    closed: Mask = np.bincount(own.owners()[is_open], minlength=len(items)) == 0
    return closed


def _unknown(case: Case, run: Run) -> Ints:
    """Return the positions of items that do not exist.

    A log's items outside training are kept from systems, but they do exist. They have no fields, so
    they cannot pass where there are constraints.
    """
    outside = np.flatnonzero(run.lists.codes >= len(case.item_ids))
    if case.judgments.impressions is not None and not case.request.constraints:
        return _NONE  # A log of what was shown is no list of all items.
    if case.interactions is None or _has_rules(case) or not len(outside):
        return outside
    is_in_log = run.extra_ids.codes_in(case.judgments.extra_ids) >= 0
    return outside[~is_in_log[run.lists.codes[outside] - len(case.item_ids)]]


def _beyond_the_first(keys: Ints, allowed: int) -> Ints:
    """The positions at which a key stands for more than the `allowed`-th time."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    earlier = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return np.sort(order[earlier >= allowed])


def _breaks(corpus: Corpus, rule: ItemRule, items: Ints) -> Mask:
    if isinstance(rule, Inclusion):
        return ~_breaks(corpus, Exclusion(rule.field, rule.include), items)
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


def _mismatches(case: Case, rule: UserMatch, rows: Ints, items: Ints) -> Mask:
    """Mark each (query row, item) whose user and item share no value, or where either has none."""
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


def _forbidden_seed_items(case: Case) -> Ragged | Prefixes | None:
    """Return the items that no list may hold. `allow_seen` does not apply to playlists."""
    may_repeat = case.request.allow_seen and case.interactions is not None
    return None if may_repeat else case.queries.seed_items


def _within_rules(case: Case, corpus: Corpus, items: Ints) -> Mask:
    allowed = np.ones(len(items), bool)
    for rule in case.request.constraints:
        if isinstance(rule, ItemRule):
            allowed &= ~_breaks(corpus, rule, items)
    return allowed
