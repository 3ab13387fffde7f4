"""Lists that a large baseline keeps only the start of. A hash of each shows a change below that."""

import zlib
from dataclasses import replace

import numpy as np

from recoeval.core.arrays import Ints, Ragged
from recoeval.records.baseline import Baseline
from recoeval.records.packing import numbered

_HASH_BITS = 24
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def list_hashes(ids: list[str], lists: Ragged) -> Ints:
    """They are stored, so this formula is part of the baseline's format."""
    of_ids = np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint64, len(ids))
    ranks = np.arange(1, len(lists.codes) + 1) - lists.offsets[:-1].repeat(lists.lengths)
    terms = of_ids[lists.codes] | ranks.astype(np.uint64) << np.uint64(32)
    for mixer in _MIXERS:
        terms *= mixer
        terms ^= terms >> np.uint64(32)
    sums = np.diff(np.append(np.uint64(0), terms.cumsum())[lists.offsets])
    hashes: Ints = (sums >> np.uint64(64 - _HASH_BITS)).astype(np.int64)
    return hashes


def cut_alike(before: Baseline, after: Baseline) -> tuple[Baseline, Baseline]:
    """Both with their lists cut where the shorter side's were."""
    cuts = [side.head.lists_cut_at for side in (before, after)]
    if (cut := min(filter(None, cuts), default=None)) is None:
        return before, after
    # On the same inputs, the fingerprint of the responses covers the whole lists.
    needs_hashes = before.head.fingerprints.inputs != after.head.fingerprints.inputs

    def shortened(side: Baseline) -> Baseline:
        if side.head.lists_cut_at == cut:
            return side
        hashes = side.list_hashes
        if needs_hashes and side.head.lists_cut_at is None:
            ids, codes = numbered(side.items.flat)
            hashes = list_hashes(ids, Ragged(side.items.offsets, codes))
        return replace(side, items=side.items.head(cut), list_hashes=hashes)

    return shortened(before), shortened(after)


def have_same_lists(before: Baseline, after: Baseline) -> bool:
    """Cut lists without hashes may differ unseen, and so do not count as the same."""
    if not np.array_equal(before.items.offsets, after.items.offsets):
        return False
    if before.items.flat != after.items.flat:
        return False
    if before.head.lists_cut_at is None and after.head.lists_cut_at is None:
        return True
    old, new = before.list_hashes, after.list_hashes
    return old is not None and new is not None and np.array_equal(old, new)
