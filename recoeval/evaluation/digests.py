"""A short hash of each query, by which a baseline knows it again when other queries changed."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoeval.core.arrays import Ragged
from recoeval.core.canonical import compact_json
from recoeval.core.case import Case
from recoeval.core.hashing import hash_path
from recoeval.core.ids import Ids, decode
from recoeval.core.prefixes import Prefixes, as_prefixes
from recoeval.evaluation.fingerprints import plain_quotes

Hashes = NDArray[np.uint64]


def query_digests(case: Case) -> list[str]:
    """Over its text, history and judgments, and never over a code, which other items can move."""
    queries, judgments, size = case.queries, case.judgments, len(case.queries)
    total = np.zeros(size, np.uint64)
    if (seen := queries.seed_items) is not None:
        total += _row_sums(seen, case.item_ids, Ids(), "history", with_values=False)
    if judgments.grades is not None:
        salt = f"grades from {float(judgments.relevant_from)}"
        total += _row_sums(judgments.grades, case.item_ids, judgments.extra_ids, salt)
    unanswerable = judgments.unanswerable
    columns: dict[str, Sequence[Any] | None] = {
        "text": queries.texts,
        "audio": [hash_path(path) if path else None for path in queries.audio or ()],
        "profiles": queries.profiles,
        "user": [queries.user_at(row) for row in range(size)] if queries.user_fields else None,
        "answers": judgments.answers,
        "unanswerable": None if unanswerable is None else unanswerable.tolist(),
        "quotes": plain_quotes(case),
        "transcript": judgments.transcripts,
        "rubric": judgments.rubrics,
    }
    for name, values in columns.items():
        if values:
            # An empty value counts as none, so one new query cannot change all the others.
            filled = np.fromiter(map(bool, values), bool, size)
            total[filled] += _hashed((compact_json(value) for value in values if value), name)
    text = (total >> np.uint64(32)).astype(">u4").tobytes().hex()
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def _hashed(values: Iterable[bytes], salt: str) -> Hashes:
    prefix = f"{salt}/".encode()
    joined = b"".join(blake2b(prefix + value, digest_size=8).digest() for value in values)
    return np.frombuffer(joined, "<u8").astype(np.uint64)


def _row_sums(
    given: Ragged | Prefixes, known: Ids, extra: Ids, salt: str, with_values: bool = True
) -> Hashes:
    """A sum does not depend on the order within a row."""
    prefixes = as_prefixes(given)
    rows, starts = prefixes.whole, prefixes.starts
    is_used = np.zeros(len(known) + len(extra), bool)
    is_used[rows.codes] = True
    by_code = np.zeros(len(is_used), np.uint64)
    by_code[is_used] = _hashed(map(str.encode, decode(np.flatnonzero(is_used), known, extra)), salt)
    entries = by_code[rows.codes]
    if with_values and rows.values is not None:
        entries = _mixed(entries ^ (rows.values + 0.0).view(np.uint64))
    running = np.zeros(len(entries) + 1, np.uint64)
    np.cumsum(entries, out=running[1:])
    sums: Hashes = running[starts + prefixes.lengths] - running[starts]
    return sums


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64, after which every bit depends on every other."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
