"""queries.packed: all that queries.jsonl holds, as packed columns.

Its first line is JSON that describes the columns. It gives each zlib stream as a range of the bytes
that follow.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.core.arrays import Floats, Ints, offsets_from
from recoeval.core.stored import Json, StoredKind
from recoeval.records import packing
from recoeval.records.query_columns import (
    BY_MEASURE,
    ID_ROWS,
    NUMBER_ROWS,
    NumberRows,
    columns_of,
    from_columns,
)
from recoeval.records.report import SYSTEM
from recoeval.records.results import IdRows, Questions, Responses, Results

_PACKED_FILE = StoredKind("file of packed queries", "run the job again")
_TEXTS = ("query", "digest")
# Lists hold places in one of two tables. Apart from the labels, the ids often have one pattern.
_LABELS = frozenset({"lost_at", "slices"})
_TABLES = {"ids": ID_ROWS - _LABELS, "labels": _LABELS}
_SAMPLE = 200_000


def write_packed(results: Results) -> list[bytes]:
    systems = {name: columns_of(results, name) for name in results.systems}
    for name in systems.keys() - {SYSTEM}:
        del systems[name]["query"]
    head: Json = {"format": _PACKED_FILE.version}
    places: dict[tuple[str, str], Ints] = {}
    for table, keys in _TABLES.items():
        lists = {
            (n, key): own[key].flat for n, own in systems.items() for key in own if key in keys
        }
        texts, codes = _numbered(list(lists.values()))
        head[table] = packing.pack_texts(texts)
        ends = np.cumsum(list(map(len, lists.values())), dtype=np.int64)
        places |= zip(lists, np.split(codes, ends)[:-1], strict=True)
    head["systems"] = [
        [name, {key: _pack(key, column, places.get((name, key))) for key, column in own.items()}]
        for name, own in systems.items()
    ]
    streams: list[bytes] = []
    size = 0

    def placed(stream: bytes) -> Json:
        nonlocal size
        streams.append(stream)
        size += len(stream)
        return {"bytes": [size - len(stream), size]}

    return [orjson.dumps(head, placed, orjson.OPT_APPEND_NEWLINE), *streams]


def _numbered(columns: list[list[str]]) -> tuple[list[str], Ints]:
    """Lists from a huge collection hardly repeat an id, and looking each one up would be slow."""
    sample = max(columns, key=len, default=[])[:_SAMPLE]
    if len(set(sample)) < 0.9 * _SAMPLE:
        return packing.commonest_first(*packing.numbered(*columns))
    ids = list(chain(*columns))
    return ids, np.arange(len(ids))


def _as_in_json(values: Floats) -> Floats:
    """There, all that is not finite reads back as NaN."""
    return np.where(np.isfinite(values), values, np.nan)


def _pack(key: str, column: Any, places: Ints | None) -> Json:
    if key in BY_MEASURE:
        return _pack_by_measure(column)
    if key not in ID_ROWS and key not in NUMBER_ROWS:
        return packing.pack_texts(column) if key in _TEXTS else packing.pack_values(column)
    lengths = {"lengths": packing.pack_numbers(np.diff(column.offsets))}
    if places is None:
        return lengths | {"numbers": packing.pack_floats(_as_in_json(column.flat))}
    return lengths | {"at": packing.pack_numbers(places)}


def _pack_by_measure(arrays: Mapping[str, Floats]) -> Json:
    """An array has a value for each query, or a row of those for each run."""
    names = sorted(arrays)
    runs = [len(arrays[name]) if arrays[name].ndim == 2 else None for name in names]
    table = _as_in_json(np.vstack([arrays[name] for name in names])).T if names else None
    return {"names": names, "runs": runs} | ({} if table is None else packing.pack_table(table))


def read_packed(content: bytes, place: str) -> tuple[Questions, dict[str, Responses]]:
    first, _, streams = content.partition(b"\n")
    stored = _PACKED_FILE.parse(first, place)
    try:
        head = _with_streams(stored, streams)
        tables = {name: np.array(packing.unpack_values(head[name]), object) for name in _TABLES}
        return from_columns(
            {
                name: {key: _unpack(key, packed, tables) for key, packed in columns.items()}
                for name, columns in head["systems"]
            }
        )
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise _PACKED_FILE.damaged(detail, place) from None


def _with_streams(tree: Any, streams: bytes) -> Any:
    if isinstance(tree, list):
        return [_with_streams(branch, streams) for branch in tree]
    if not isinstance(tree, dict):
        return tree
    if "bytes" in tree:
        return streams[slice(*tree["bytes"])]
    return {key: _with_streams(branch, streams) for key, branch in tree.items()}


def _unpack(key: str, packed: Json, tables: Mapping[str, NDArray[np.object_]]) -> Any:
    if key in BY_MEASURE:
        return _unpack_by_measure(packed)
    if key not in ID_ROWS and key not in NUMBER_ROWS:
        return packing.unpack_values(packed)
    offsets = offsets_from(packing.unpack_numbers(packed["lengths"]))
    if key in NUMBER_ROWS:
        return NumberRows(offsets, packing.unpack_floats(packed["numbers"]))
    texts = tables["labels" if key in _LABELS else "ids"]
    return IdRows(offsets, texts[packing.unpack_numbers(packed["at"])].tolist())


def _unpack_by_measure(packed: Json) -> dict[str, Floats]:
    if not packed["names"]:
        return {}
    table, arrays, start = packing.unpack_table(packed), {}, 0
    for name, runs in zip(packed["names"], packed["runs"], strict=True):
        # Laid out as the lines' arrays are, since the order of a sum moves its last digit.
        arrays[name] = table[:, start if runs is None else slice(start, start + runs)].copy().T
        start += runs or 1
    return arrays
