"""Writes and reads what a job stores for each system and query, in two formats.

queries.jsonl has one line for each system and query. Making an object of each line would take most
of a large job's time, so each column of a block of lines is made into JSON at once, and that text
is cut at its commas.

queries.packed holds the same data as packed columns. Its first line is JSON that describes the
columns, and gives each zlib stream as a range of the bytes that follow.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.model.arrays import Floats, Ints, offsets_from
from recoeval.model.case import COLUMNS
from recoeval.model.hashing import canonical
from recoeval.model.records.record import Json, StoredKind
from recoeval.model.records.report import SYSTEM
from recoeval.model.records.results import IdRows, Pool, Questions, Responses, Results, as_floats
from recoeval.store import packing

# A column is `IdRows`, `NumberRows`, arrays by measure, or a sequence of plain JSON values.
Columns = dict[str, Any]
_ID_ROWS = frozenset(
    {"items", "found", "missed", "lost_at", "relevant", "judged", "seeds", "slices"}
)
_NUMBER_ROWS = frozenset({"scores", "grades"})
_BY_MEASURE = frozenset({"values", "replicates", "weights"})

_LINES_FILE = StoredKind("file of queries", "run the job again")
_BLOCK = 1024
# A part of each line of a block: the same for all of them, or one for each.
_Part = bytes | list[bytes]

_PACKED_FILE = StoredKind("file of packed queries", "run the job again")
_TEXTS = ("query", "digest")
# Lists hold places in one of two tables. Apart from the labels, the ids often have one pattern.
_LABELS = frozenset({"lost_at", "slices"})
_TABLES = {"ids": _ID_ROWS - _LABELS, "labels": _LABELS}
_SAMPLE = 200_000


class NumberRows(NamedTuple):
    """A list of numbers for each query, held flat."""

    offsets: Ints
    flat: Floats


def _columns_of(results: Results, system: str) -> Columns:
    """Return a system's columns. The questions are stored once, with the system under test."""
    questions, responses = results.questions, results.systems[system]
    columns = {"query": questions.ids} | _response_columns(responses, range(len(questions.ids)))
    if system == SYSTEM:
        columns |= _question_columns(questions) | {"relevant": responses.relevant}
    return {key: column for key, column in columns.items() if column is not None}


def _response_columns(responses: Responses, rows: range) -> Columns:
    items, missed, scores = responses.items, responses.missed, responses.scores
    errors, violations = responses.errors, responses.violations
    return {
        "items": items,
        "scores": None if scores is None else NumberRows(items.offsets, scores),
        "values": responses.values,
        "replicates": responses.replicates or None,
        "text": responses.texts or None,
        "evidence": list(map(_sorted, responses.evidence or ())) or None,
        "error": list(map(errors.get, rows)) if errors else None,
        "found": responses.found,
        "missed": missed,
        "lost_at": missed and IdRows(missed.offsets, _as_list(responses.stages)),
        "violations": [violations.get(row, ()) for row in rows] if violations else None,
        "reasons": _reasons(responses) or None,
        "model_labels": responses.model_labels or None,
    }


def _as_list(texts: Sequence[str]) -> list[str]:
    return texts if isinstance(texts, list) else list(texts)


def _reasons(responses: Responses) -> list[dict[str, str | None]]:
    names = sorted(responses.reasons)
    rows = zip(*(responses.reasons[name] for name in names), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _sorted(evidence: Mapping[str, Any] | None) -> orjson.Fragment:
    text = orjson.dumps(canonical(evidence), option=orjson.OPT_SORT_KEYS)
    # orjson's own bytes may keep a buffer that is far longer than they are.
    return orjson.Fragment(text.decode())


def _question_columns(questions: Questions) -> Columns:
    pool = questions.pool
    return {
        "judged": pool and pool.items,
        "grades": pool and NumberRows(pool.items.offsets, pool.grades),
        "relevant_from": pool and [pool.relevant_from] * len(questions.ids),
        "question": questions.texts or None,
        "seeds": questions.seed_items,
        "answers": questions.answers or None,
        "slices": _slice_names(questions) if questions.slices else None,
        "weights": questions.weights or None,
        "digest": questions.digests or None,
        "cluster": _listed(questions.clusters),
        "unanswerable": _listed(questions.unanswerable),
        **questions.further,
    }


def _listed(column: NDArray[Any] | None) -> Any:
    return None if column is None else column.tolist()


def _slice_names(questions: Questions) -> IdRows:
    names = sorted(questions.slices)
    members = [np.asarray(questions.slices[name], np.int64) for name in names]
    rows = np.concatenate(members)
    labels = np.array(names, dtype=object).repeat(list(map(len, members)))
    offsets = offsets_from(np.bincount(rows, minlength=len(questions.ids)))
    return IdRows(offsets, labels[np.argsort(rows, kind="stable")].tolist())


def _from_columns(by_system: Mapping[str, Columns]) -> tuple[Questions, dict[str, Responses]]:
    own = by_system[SYSTEM]
    judged = own.get("judged")
    questions = Questions(
        own["query"],
        own.get("question"),
        own.get("seeds"),
        own.get("answers"),
        _slice_members(own["slices"]) if "slices" in own else {},
        own.get("weights", {}),
        np.array(own["cluster"]) if "cluster" in own else None,
        np.array(own["unanswerable"]) if "unanswerable" in own else None,
        own.get("digest"),
        judged and Pool(judged, own["grades"].flat, own["relevant_from"][0]),
        {name: own[name] for name, column in COLUMNS.items() if column.stored and name in own},
    )
    return questions, {name: _responses(columns) for name, columns in by_system.items()}


def _slice_members(names: IdRows) -> dict[str, Ints]:
    members: dict[str, list[int]] = {name: [] for name in dict.fromkeys(names.flat)}
    rows = np.arange(len(names.lengths)).repeat(names.lengths).tolist()
    for name, row in zip(names.flat, rows, strict=True):
        members[name].append(row)
    return {name: np.array(own) for name, own in members.items()}


def _responses(own: Columns) -> Responses:
    reasons = own.get("reasons", [{}])
    return Responses(
        own["items"],
        own.get("values", {}),
        own["scores"].flat if "scores" in own else None,
        own.get("text"),
        own.get("evidence"),
        {row: message for row, message in enumerate(own.get("error", ())) if message},
        own.get("found"),
        own.get("missed"),
        own["lost_at"].flat if "lost_at" in own else [],
        own.get("replicates", {}),
        {name: [row[name] for row in reasons] for name in reasons[0]},
        own.get("model_labels", ()),
        relevant=own.get("relevant"),
        violations={
            row: [(rule, item) for rule, item in broken]
            for row, broken in enumerate(own.get("violations", ()))
            if broken
        },
    )


def write_lines(results: Results) -> Iterator[bytes]:
    size = len(results.questions.ids)
    for system in results.systems:
        columns = _columns_of(results, system)
        same = {"format": b"%d" % _LINES_FILE.version, "system": orjson.dumps(system)}
        for start in range(0, size, _BLOCK):
            rows = slice(start, min(start + _BLOCK, size))
            fields = {key: _parts(key, column, rows) for key, column in columns.items()}
            fields |= {key: [text] for key, text in same.items()}
            yield _joined([*_object(fields), b"\n"])


def _object(fields: dict[str, list[_Part]]) -> list[_Part]:
    parts: list[_Part] = []
    for key in sorted(fields):
        parts += [b",", orjson.dumps(key) + b":", *fields[key]]
    return [b"{", *parts[1:], b"}"]


def _parts(key: str, column: Any, rows: slice) -> list[_Part]:
    if key in _BY_MEASURE:
        return _object({name: [_each(own.T[rows])] for name, own in column.items()})
    if key in _ID_ROWS or key in _NUMBER_ROWS:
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


def _joined(parts: Sequence[_Part]) -> bytes:
    line = b"".join(own.replace(b"%", b"%%") if isinstance(own, bytes) else b"%b" for own in parts)
    varying = (own for own in parts if isinstance(own, list))
    return b"".join(map(line.__mod__, zip(*varying, strict=True)))


def read_lines(content: bytes, place: str) -> tuple[Questions, dict[str, Responses]]:
    by_system: dict[str, list[Json]] = defaultdict(list)
    for stored in map(orjson.loads, content.splitlines()):
        line = _LINES_FILE.upgraded(stored, place)
        by_system[line["system"]].append(line)
    return _from_columns(
        {
            system: {key: _column(key, [line[key] for line in lines]) for key in lines[0]}
            for system, lines in by_system.items()
        }
    )


def _column(key: str, cells: list[Any]) -> Any:
    if key in _ID_ROWS:
        return IdRows.of(cells)
    if key in _NUMBER_ROWS:
        offsets = offsets_from(list(map(len, cells)))
        return NumberRows(offsets, as_floats(list(chain.from_iterable(cells))))
    if key in _BY_MEASURE:
        return {name: as_floats([cell[name] for cell in cells]).T for name in cells[0]}
    return cells


def write_packed(results: Results) -> list[bytes]:
    systems = {name: _columns_of(results, name) for name in results.systems}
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
    """Number the ids of the lists.

    Lists from a huge collection hardly repeat an id, and looking each one up would be slow, so
    there every entry gets a number of its own.
    """
    sample = max(columns, key=len, default=[])[:_SAMPLE]
    if len(set(sample)) < 0.9 * _SAMPLE:
        return packing.commonest_first(*packing.numbered(*columns))
    ids = list(chain(*columns))
    return ids, np.arange(len(ids))


def _as_in_json(values: Floats) -> Floats:
    """Replace infinities by NaN, which is how they read back from queries.jsonl."""
    return np.where(np.isfinite(values), values, np.nan)


def _pack(key: str, column: Any, places: Ints | None) -> Json:
    if key in _BY_MEASURE:
        return _pack_by_measure(column)
    if key not in _ID_ROWS and key not in _NUMBER_ROWS:
        return packing.pack_texts(column) if key in _TEXTS else packing.pack_values(column)
    lengths = {"lengths": packing.pack_numbers(np.diff(column.offsets))}
    if places is None:
        return lengths | {"numbers": packing.pack_floats(_as_in_json(column.flat))}
    return lengths | {"at": packing.pack_numbers(places)}


def _pack_by_measure(arrays: Mapping[str, Floats]) -> Json:
    """Pack each measure's array, which has a value for each query or such a row for each run."""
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
        return _from_columns(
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
    if key in _BY_MEASURE:
        return _unpack_by_measure(packed)
    if key not in _ID_ROWS and key not in _NUMBER_ROWS:
        return packing.unpack_values(packed)
    offsets = offsets_from(packing.unpack_numbers(packed["lengths"]))
    if key in _NUMBER_ROWS:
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
