"""Hard rules, checked on every system's response as it was returned."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from recoeval.core.arrays import Ints, Mask, Ragged, spans
from recoeval.core.canonical import DECIMALS
from recoeval.core.case import Case
from recoeval.core.corpus import Corpus
from recoeval.core.ids import decode
from recoeval.core.request import Exclusion, GroupCap, Inclusion, Range, UserMatch
from recoeval.core.run import Run
from recoeval.measures.eligibility import breaks, forbidden_seed_items, groups_of, mismatches

INVARIANTS = {
    "duplicates": "is in the list twice",
    "seed_items": "is a seed or was already seen",
    "range": "is outside a range",
    "excluded": "has an excluded value",
    "not_included": "has none of the included values",
    "user_mismatch": "shares no value with its user",
    "group_cap": "exceeds its group's cap",
    "threshold": "scores below min_score",
    "non_finite": "has a score that is not finite",
    "over_limit": "is beyond the limit",
    "unknown_items": "is not in the corpus",
}
# These have a count only where there is such a rule.
_WITH_A_RULE = ("not_included", "user_mismatch")
_BROKEN = {Range: "range", Exclusion: "excluded", Inclusion: "not_included"}
EXAMPLES_EACH = 10
_NONE: Ints = np.empty(0, np.int64)
_BLOCK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Violations:
    """A count is None where the response gives no way to check it.

    `positions` has each rule's offending entries of the run's lists.
    """

    counts: dict[str, int | None]
    examples: list[dict[str, str]]
    positions: dict[str, Ints]


def check_invariants(case: Case, run: Run) -> Violations:
    lists = run.lists
    found = {name: _NONE for name in INVARIANTS if name not in _WITH_A_RULE}
    found["duplicates"] = _duplicates(lists)
    if (seed_items := forbidden_seed_items(case)) is not None:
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
    counts: dict[str, int | None] = {name: len(positions) for name, positions in found.items()}
    lacks_scores = (lists.lengths[~np.asarray(has_score)] > 0).any()
    if case.request.min_score is not None and lacks_scores and not counts["threshold"]:
        counts["threshold"] = None
    examples = [
        {"invariant": name, "query": query, "item": item}
        for name, positions in found.items()
        if len(shown := positions[:EXAMPLES_EACH])
        for query, item in zip(
            case.queries.ids.take(lists.owners_of(shown)),
            decode(lists.codes[shown], case.item_ids, run.extra_ids),
            strict=True,
        )
    ]
    return Violations(counts, examples, found)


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
    return by_row


def _duplicates(lists: Ragged) -> Ints:
    """In blocks of queries, so that checking a large run takes little memory."""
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
    known = np.flatnonzero(lists.codes < len(corpus))
    items = lists.codes[known]
    broken: dict[str, Mask] = defaultdict(lambda: np.zeros(len(items), bool))
    for rule in case.request.constraints:
        if isinstance(rule, GroupCap):
            members, groups = groups_of(corpus, rule.field, items)
            keys = (lists.owners_of(known[members]).astype(np.int64) << 32) | groups
            broken["group_cap"][members[_beyond_the_first(keys, rule.max_per_value)]] = True
        elif isinstance(rule, UserMatch):
            broken["user_mismatch"] |= mismatches(case, rule, lists.owners_of(known), items)
        else:
            broken[_BROKEN[type(rule)]] |= breaks(corpus, rule, items)
    return {name: known[mask] for name, mask in broken.items()}


def _unknown(case: Case, run: Run) -> Ints:
    """A log's items outside training are kept from systems, but they do exist.

    They have no fields, so they cannot pass where there are constraints.
    """
    outside = np.flatnonzero(run.lists.codes >= len(case.item_ids))
    if case.interactions is None or case.request.constraints or not len(outside):
        return outside
    is_in_log = run.extra_ids.codes_in(case.judgments.extra_ids) >= 0
    return outside[~is_in_log[run.lists.codes[outside] - len(case.item_ids)]]


def _beyond_the_first(keys: Ints, allowed: int) -> Ints:
    """The positions at which a key stands for more than the `allowed`-th time."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    earlier = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return np.sort(order[earlier >= allowed])
