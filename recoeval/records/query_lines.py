"""queries.jsonl: one line for each system and query, written from and read back into columns.

Making an object of each line would take most of a large job's time. So each column of a block of
lines is made into JSON at once, and that text is cut at its commas.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import offsets_from
from recoeval.core.stored import Json, StoredKind
from recoeval.records.query_columns import (
    BY_MEASURE,
    ID_ROWS,
    NUMBER_ROWS,
    NumberRows,
    columns_of,
    from_columns,
)
from recoeval.records.results import IdRows, Questions, Responses, Results, as_floats

_LINES_FILE = StoredKind("file of queries", "run the job again")
_BLOCK = 1024
# A part of each line of a block: the same for all of them, or one for each.
_Part = bytes | list[bytes]


def write_lines(results: Results) -> Iterator[bytes]:
    size = len(results.questions.ids)
    for system in results.systems:
        columns = columns_of(results, system)
        same = {"format": b"%d" % _LINES_FILE.version, "system": orjson.dumps(system)}
        for start in range(0, size, _BLOCK):
            rows = slice(start, min(start + _BLOCK, size))
            fields = {key: _parts(key, column, rows) for key, column in columns.items()}
            fields |= {key: [text] for key, text in same.items()}
            yield _joined([*_object(fields), b"\n"], rows.stop - start)


def _object(fields: dict[str, list[_Part]]) -> list[_Part]:
    parts: list[_Part] = []
    for key in sorted(fields):
        parts += [b",", orjson.dumps(key) + b":", *fields[key]]
    return [b"{", *parts[1:], b"}"]


def _parts(key: str, column: Any, rows: slice) -> list[_Part]:
    if key in BY_MEASURE:
        return _object({name: [_each(own.T[rows])] for name, own in column.items()})
    if key in ID_ROWS or key in NUMBER_ROWS:
        return [b"[", _each_list(column, rows), b"]"]
    return [_each(column[rows])]


def _dumped(values: Any) -> bytes:
    if not isinstance(values, np.ndarray):
        return orjson.dumps(values)
    wide = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    return orjson.dumps(wide, option=orjson.OPT_SERIALIZE_NUMPY)


def _each(values: Any) -> list[bytes]:
    """The JSON of each value."""
    texts = _dumped(values)[1:-1].split(b",", len(values))
    return texts if len(texts) == len(values) else list(map(_dumped, values))


def _each_list(lists: IdRows | NumberRows, rows: slice) -> list[bytes]:
    """The JSON of each row's list, without its brackets."""
    offsets = lists.offsets[rows.start : rows.stop + 1]
    flat, offsets = lists.flat[offsets[0] : offsets[-1]], offsets - offsets[0]
    if not len(flat):
        return [b""] * (len(offsets) - 1)
    text = np.frombuffer(_dumped(flat), np.uint8)[1:-1].copy()
    if len(commas := (text == ord(",")).nonzero()[0]) >= len(flat):
        # An id holds a comma.
        return [_dumped(flat[start:stop])[1:-1] for start, stop in pairwise(offsets.tolist())]
    filled = (offsets[1:] > offsets[:-1]).nonzero()[0]
    text[commas[offsets[filled[1:]] - 1]] = ord("\n")
    texts = text.tobytes().split(b"\n")
    if len(filled) == len(offsets) - 1:
        return texts
    every = np.full(len(offsets) - 1, b"", object)
    every[filled] = np.fromiter(texts, object, len(texts))
    spread: list[bytes] = every.tolist()
    return spread


def _joined(parts: Sequence[_Part], lines: int) -> bytes:
    line, varying = [b""], []
    for part in parts:
        if isinstance(part, bytes):
            line[-1] += part
        else:
            varying.append(part)
            line += [b"", b""]
    pieces = line * lines
    for number, texts in enumerate(varying):
        pieces[2 * number + 1 :: len(line)] = texts
    return b"".join(pieces)


def read_lines(content: bytes, place: str) -> tuple[Questions, dict[str, Responses]]:
    by_system: dict[str, list[Json]] = defaultdict(list)
    for stored in map(orjson.loads, content.splitlines()):
        line = _LINES_FILE.upgraded(stored, place)
        by_system[line["system"]].append(line)
    return from_columns(
        {
            system: {key: _column(key, [line[key] for line in lines]) for key in lines[0]}
            for system, lines in by_system.items()
        }
    )


def _column(key: str, cells: list[Any]) -> Any:
    if key in ID_ROWS:
        return IdRows.of(cells)
    if key in NUMBER_ROWS:
        offsets = offsets_from(list(map(len, cells)))
        return NumberRows(offsets, as_floats(list(chain.from_iterable(cells))))
    if key in BY_MEASURE:
        return {name: as_floats([cell[name] for cell in cells]).T for name in cells[0]}
    return cells
