"""A large baseline's queries as packed columns, within 40 bytes for each query."""

from base64 import b64encode
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import Ints, Ragged, offsets_from
from recoeval.core.stored import Json
from recoeval.drift.cut_lists import list_hashes
from recoeval.records import packing
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import IdRows

# Nobody reads more lines than this in a diff, and each accept would commit them all again.
MOST_LINES = 5000
# The lists are cut to stay within both. They decide no status, and make up most of the size.
_BYTES_FOR_A_QUERY, _SMALL_FILE = 39, 2_000_000


def as_text(column: Any) -> bytes:
    return orjson.dumps(column, lambda stream: b64encode(stream).decode())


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
    if baseline.replicates:
        runs = np.vstack([baseline.replicates[name] for name in names])
        columns["replicates"] = packing.pack_table(runs.T)
    room = max(_SMALL_FILE, _BYTES_FOR_A_QUERY * size) - len(as_text(columns))
    ids, codes = packing.numbered(baseline.items.flat)
    lists, head = Ragged(baseline.items.offsets, codes), baseline.head
    while True:
        columns["items"] = _packed_lists(ids, lists)
        needed, longest = len(as_text(columns["items"])), int(lists.lengths.max())
        if needed <= room or longest <= 1:
            return head, columns
        if "list_hash" not in columns:
            columns["list_hash"] = packing.pack_numbers(list_hashes(ids, lists))
            room -= len(as_text(columns["list_hash"]))
        cut = max(1, longest * room // needed)
        lists, head = lists.head(cut), replace(head, lists_cut_at=cut)


def _packed_lists(ids: list[str], lists: Ragged) -> Json:
    used, places = packing.commonest_first(ids, lists.codes)
    return {
        "lengths": packing.pack_numbers(lists.lengths),
        "ids": {"distinct": packing.pack_texts(used), "at": packing.pack_numbers(places)},
    }


def _numbers(columns: Json, key: str) -> Ints | None:
    return packing.unpack_numbers(columns[key]) if key in columns else None


def unpacked(head: BaselineHead, names: list[str], columns: Json) -> Baseline:
    ids, lists = packing.unpack_values(columns["query"]), columns["items"]
    offsets = offsets_from(packing.unpack_numbers(lists["lengths"]))
    distinct = np.array(packing.unpack_values(lists["ids"]["distinct"]), dtype=object)
    items = IdRows(offsets, distinct[packing.unpack_numbers(lists["ids"]["at"])].tolist())
    values = packing.unpack_table(columns["values"]).T.copy() if names else np.empty((0, len(ids)))
    digests = packing.unpack_values(columns["digest"]) if "digest" in columns else None
    texts, hashes = _numbers(columns, "has_text"), _numbers(columns, "list_hash")
    replicates = {}
    if "replicates" in columns:
        runs = packing.unpack_table(columns["replicates"]).T.reshape(len(names), -1, len(ids))
        replicates = dict(zip(names, runs, strict=True))
    every = ids, items.lengths, values.T, digests, texts, hashes
    if len({len(own) for own in every if own is not None}) > 1 or offsets[-1] != len(items.flat):
        raise ValueError("its packed columns differ in length")
    by_name, has_text = dict(zip(names, values, strict=True)), None if texts is None else texts > 0
    return Baseline(head, ids, by_name, items, has_text, replicates, digests, hashes)
