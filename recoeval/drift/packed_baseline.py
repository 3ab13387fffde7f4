"""A large baseline's queries as packed columns, within 40 bytes for each query."""

from dataclasses import replace

import numpy as np
import orjson

from recoeval.core.arrays import offsets_from
from recoeval.core.stored import Json
from recoeval.drift import packing
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import IdRows

# Nobody reads more lines than this in a diff, and each accept would commit them all again.
MOST_LINES = 5000
# The lists are cut to stay within both. They decide no status, and make up most of the size.
_BYTES_FOR_A_QUERY, _SMALL_FILE = 39, 2_000_000


def packed(baseline: Baseline) -> tuple[BaselineHead, Json]:
    """The head says where the lists had to be cut."""
    names, size = sorted(baseline.values), len(baseline.query_ids)
    columns: Json = {"query": packing.pack_texts(baseline.query_ids)}
    if names:
        table = np.column_stack([baseline.values[name] for name in names])
        columns["values"] = packing.pack_table(table)
    if baseline.digests is not None:
        columns["digest"] = packing.pack_texts(baseline.digests)
    if baseline.has_text is not None:
        columns["has_text"] = packing.pack_numbers(baseline.has_text)
    room = max(_SMALL_FILE, _BYTES_FOR_A_QUERY * size) - len(orjson.dumps(columns))
    if baseline.replicates:
        runs = np.vstack([baseline.replicates[name] for name in names])
        columns["replicates"] = packing.pack_table(runs.T)
    items, head = baseline.items, baseline.head
    while True:
        lists = {
            "lengths": packing.pack_numbers(items.lengths),
            "ids": packing.pack_repeating_texts(items.flat),
        }
        needed, longest = len(orjson.dumps(lists)), int(items.lengths.max())
        if needed <= room or longest <= 1:
            return head, columns | {"items": lists}
        cut = max(1, longest * room // needed)
        items, head = items.head(cut), replace(head, lists_cut_at=cut)


def unpacked(head: BaselineHead, names: list[str], columns: Json) -> Baseline:
    ids, lists = packing.unpack_texts(columns["query"]), columns["items"]
    offsets = offsets_from(packing.unpack_numbers(lists["lengths"]))
    items = IdRows(offsets, packing.unpack_repeating_texts(lists["ids"]))
    values = packing.unpack_table(columns["values"]).T.copy() if names else np.empty((0, len(ids)))
    digests = packing.unpack_texts(columns["digest"]) if "digest" in columns else None
    has_text = packing.unpack_numbers(columns["has_text"]) > 0 if "has_text" in columns else None
    replicates = {}
    if "replicates" in columns:
        runs = packing.unpack_table(columns["replicates"]).T.reshape(len(names), -1, len(ids))
        replicates = dict(zip(names, runs, strict=True))
    sizes = {
        len(own) for own in (ids, items.lengths, values.T, digests, has_text) if own is not None
    }
    if len(sizes) > 1 or offsets[-1] != len(items.flat):
        raise ValueError("its packed columns differ in length")
    by_name = dict(zip(names, values, strict=True))
    return Baseline(head, ids, by_name, items, has_text, replicates, digests)
