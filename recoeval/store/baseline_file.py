"""The format of a baseline's file: JSON that reads well in a diff, with one line for each query.

A large baseline has packed columns instead, within 40 bytes for each query. To fit, it may keep
only the start of each list, together with a hash that shows a change further down.
"""

import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recoeval.measures.measure import mean_of
from recoeval.model.arrays import Floats, Ints, Ragged, offsets_from
from recoeval.model.hashing import pretty_json
from recoeval.model.progress import stage
from recoeval.model.records.record import Json, StoredKind
from recoeval.model.records.results import Baseline, BaselineHead, IdRows, values_hash
from recoeval.store import migrations, packing

BASELINE_FILE = StoredKind(
    "baseline",
    "restore it from git, or delete it and accept a new run; it was left untouched",
    (migrations.baseline_format_2, migrations.baseline_format_3),
)
# A reader of a diff looks here first.
_FIRST = ("name", "experiment", "measures")

# Nobody reads more lines than this in a diff, and each accept would commit them all again.
MOST_LINES = 5000
# The lists are cut to stay within both. They decide no status, and make up most of the size.
_BYTES_FOR_A_QUERY, _SMALL_FILE = 39, 2_000_000

_HASH_BITS = 24
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def baseline_text(baseline: Baseline) -> Iterator[bytes]:
    is_large = len(baseline.query_ids) > MOST_LINES
    described, columns = packed(baseline) if is_large else (baseline.head, {})
    head = described.to_json()
    yield b'{\n  "format": %d,\n' % BASELINE_FILE.version
    for key in (*_FIRST, *sorted(head.keys() - set(_FIRST))):
        yield pretty_json({key: head[key]})[2:-3] + b",\n"
    names, further = sorted(baseline.values), _further_columns(baseline)
    yield b'  "columns": %s,\n' % orjson.dumps(["query", names, "items", *further])
    if is_large:
        lines = (b'    "%s": %s' % (key.encode(), as_text(own)) for key, own in columns.items())
        yield b'  "packed": {\n%s\n  }\n}\n' % b",\n".join(lines)
        return
    yield b'  "queries": [\n    '
    values, items = _by_query(baseline.values), baseline.items.rows()
    rows = zip(baseline.query_ids, values, items, *further.values(), strict=False)
    yield b",\n    ".join(map(orjson.dumps, rows))
    yield b"\n  ]\n}\n"


def _by_query(columns: Mapping[str, Floats]) -> Iterator[Any]:
    lists = [columns[name].T.tolist() for name in sorted(columns)]
    return zip(*lists, strict=True) if lists else repeat([])


def _further_columns(baseline: Baseline) -> Json:
    columns: Json = {}
    if baseline.digests is not None:
        columns["digest"] = baseline.digests
    if baseline.has_text is not None:
        columns["has_text"] = baseline.has_text.tolist()
    if baseline.replicates:
        columns["replicates"] = _by_query(baseline.replicates)
    if baseline.texts is not None:
        columns["answer"] = baseline.texts
    return columns


@stage("reading a baseline")
def read_baseline(path: Path) -> Baseline:
    return baseline_from(BASELINE_FILE.read(path), str(path))


def head_from(document: Json, place: str) -> BaselineHead:
    return BaselineHead.from_json(document, BASELINE_FILE, place)


def baseline_from(document: Json, place: str) -> Baseline:
    head = head_from(document, place)
    try:
        if "packed" in document:
            baseline = _unpacked(head, document["columns"][1], document["packed"])
        else:
            baseline = _with_queries(head, document["columns"], document["queries"])
        _check(baseline)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise BASELINE_FILE.damaged(detail, place) from None
    return baseline


def _with_queries(head: BaselineHead, header: list[Any], rows: list[Any]) -> Baseline:
    ids, values, items, *rest = zip(*rows, strict=True)
    names, further = header[1], dict(zip(header[3:], rest, strict=True))
    table = np.array(values, dtype=np.float64).reshape(len(rows), len(names)).T.copy()
    replicates = {}
    if "replicates" in further:
        runs = np.array(further["replicates"], dtype=np.float64).transpose(1, 2, 0)
        replicates = dict(zip(names, runs, strict=True))
    return Baseline(
        head,
        list(ids),
        dict(zip(names, table, strict=True)),
        IdRows.of(items),
        np.array(further["has_text"], dtype=bool) if "has_text" in further else None,
        replicates,
        list(further["digest"]) if "digest" in further else None,
        texts=further.get("answer"),
    )


def _check(baseline: Baseline) -> None:
    head, parts = baseline.head, baseline.head.fingerprint_parts
    if not head.measures.keys() == head.definitions.keys() == parts.measures.keys():
        raise ValueError("its sections name different measures")
    if "responses" not in parts.results:
        raise ValueError("a section is incomplete")
    if not set(map(type, baseline.items.flat)) <= {str}:
        raise TypeError("an item is not text")
    if not set(map(type, filter(None, baseline.texts or ()))) <= {str}:
        raise TypeError("an answer is not text")
    if values_hash(baseline.values) != (head.stored_values or parts.results["values"]):
        raise ValueError("its queries' values do not match their fingerprint")
    for name in baseline.values.keys() - set(head.weighted):
        mean, stated = mean_of(baseline.values[name]), head.measures[name]
        if mean is not None and (stated is None or not np.isclose(mean, stated, 1e-9, 1e-9)):
            raise ValueError(f"the mean and the values of {name} do not match")


def as_text(column: Any) -> bytes:
    """Return packed columns as JSON, with their zlib streams in base64."""
    return orjson.dumps(column, lambda stream: b64encode(stream).decode())


def packed(baseline: Baseline) -> tuple[BaselineHead, Json]:
    """Return a large baseline's head and packed columns. The head says where lists were cut."""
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
    if baseline.texts is not None:
        columns["answer"] = packing.pack_values(baseline.texts)
    room = max(_SMALL_FILE, _BYTES_FOR_A_QUERY * size) - len(as_text(columns))
    ids, codes = packing.numbered(baseline.items.flat)
    lists, head = Ragged(baseline.items.offsets, codes), baseline.head
    while True:
        columns["items"] = _packed_lists(ids, lists)
        needed, longest = len(as_text(columns["items"])), int(lists.lengths.max())
        if needed <= room or longest <= 1:
            return head, columns
        if "list_hash" not in columns:
            columns["list_hash"] = packing.pack_numbers(_list_hashes(ids, lists))
            room -= len(as_text(columns["list_hash"]))
        cut = max(1, longest * room // needed)
        lists, head = lists.head(cut), replace(head, lists_cut_at=cut)


def _packed_lists(ids: list[str], lists: Ragged) -> Json:
    used, places = packing.commonest_first(ids, lists.codes)
    return {
        "lengths": packing.pack_numbers(lists.lengths),
        "ids": {"distinct": packing.pack_texts(used), "at": packing.pack_numbers(places)},
    }


def _unpacked(head: BaselineHead, names: list[str], columns: Json) -> Baseline:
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
    answers = packing.unpack_values(columns["answer"]) if "answer" in columns else None
    every = ids, items.lengths, values.T, digests, texts, hashes, answers
    if len({len(own) for own in every if own is not None}) > 1 or offsets[-1] != len(items.flat):
        raise ValueError("its packed columns differ in length")
    by_name, has_text = dict(zip(names, values, strict=True)), None if texts is None else texts > 0
    return Baseline(head, ids, by_name, items, has_text, replicates, digests, hashes, answers)


def _numbers(columns: Json, key: str) -> Ints | None:
    return packing.unpack_numbers(columns[key]) if key in columns else None


def _list_hashes(ids: list[str], lists: Ragged) -> Ints:
    """Hash each list. The hashes are stored, so this formula is part of the file format."""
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
    """Return both baselines with their lists cut to the shorter of the two stored lengths."""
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
            ids, codes = packing.numbered(side.items.flat)
            hashes = _list_hashes(ids, Ragged(side.items.offsets, codes))
        return replace(side, items=side.items.head(cut), list_hashes=hashes)

    return shortened(before), shortened(after)


def have_same_lists(before: Baseline, after: Baseline) -> bool:
    """Whether all lists are equal. Cut lists without hashes may differ, and count as unequal."""
    if not np.array_equal(before.items.offsets, after.items.offsets):
        return False
    if before.items.flat != after.items.flat:
        return False
    if before.head.lists_cut_at is None and after.head.lists_cut_at is None:
        return True
    old, new = before.list_hashes, after.list_hashes
    return old is not None and new is not None and np.array_equal(old, new)
