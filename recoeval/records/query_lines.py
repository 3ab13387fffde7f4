"""queries.jsonl: one line for each system and query, written from and read back into columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.core.arrays import Floats
from recoeval.core.canonical import canonical
from recoeval.core.stored import Json, StoredKind
from recoeval.records.report import SYSTEM
from recoeval.records.results import IdRows, Pool, Questions, Responses, Results, as_floats

_LINES_FILE = StoredKind("file of queries", "run the job again")
_BLOCK = 4096


def write_lines(results: Results) -> Iterator[bytes]:
    """What was asked stands once, on the lines of the system under test."""
    questions = results.questions
    slice_names = _slice_names(questions)
    for name, responses in results.systems.items():
        for start in range(0, len(questions.ids), _BLOCK):
            rows = slice(start, min(start + _BLOCK, len(questions.ids)))
            columns = {
                "format": repeat(_LINES_FILE.version),
                "query": questions.ids[rows],
                "system": repeat(name),
            }
            columns |= _response_columns(responses, rows)
            if name == SYSTEM:
                columns |= _question_columns(questions, slice_names, rows)
                columns["relevant"] = _cut(responses.relevant, rows)
            present = {key: column for key, column in sorted(columns.items()) if column is not None}
            lines = map(dict, map(zip, repeat(list(present)), zip(*present.values(), strict=False)))
            yield b"\n".join(map(orjson.dumps, lines)) + b"\n"


def _cut(ids: IdRows | None, rows: slice, flat: Sequence[Any] | Floats | None = None) -> Any:
    """The lists of these rows, from `flat` where that runs beside the ids."""
    if ids is None:
        return None
    offsets = ids.offsets[rows.start : rows.stop + 1]
    part = (ids.flat if flat is None else flat)[offsets[0] : offsets[-1]]
    values = part.tolist() if isinstance(part, np.ndarray) else part
    return [values[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist())]


def _by_row(columns: Mapping[str, Floats], rows: slice) -> Iterable[Json]:
    if not columns:
        return repeat({})
    names = sorted(columns)
    values = zip(*(columns[name].T[rows].tolist() for name in names), strict=True)
    return map(dict, map(zip, repeat(names), values))


def _response_columns(responses: Responses, rows: slice) -> dict[str, Any]:
    items, missed, errors = responses.items, responses.missed, responses.errors
    return {
        "items": _cut(items, rows),
        "scores": None if responses.scores is None else _cut(items, rows, responses.scores),
        "values": _by_row(responses.values, rows),
        "replicates": _by_row(responses.replicates, rows) if responses.replicates else None,
        "text": responses.texts and responses.texts[rows],
        "evidence": list(map(_sorted, responses.evidence[rows])) if responses.evidence else None,
        "error": map(errors.get, range(rows.start, rows.stop)) if errors else None,
        "found": _cut(responses.found, rows),
        "missed": _cut(missed, rows),
        "lost_at": _cut(missed, rows, responses.stages),
        "violations": _violations(responses, rows) if responses.violations else None,
        "reasons": _reasons(responses, rows) if responses.reasons else None,
        "model_labels": responses.model_labels[rows] if responses.model_labels else None,
    }


def _violations(responses: Responses, rows: slice) -> Iterable[Sequence[tuple[str, str]]]:
    return (responses.violations.get(row, ()) for row in range(rows.start, rows.stop))


def _reasons(responses: Responses, rows: slice) -> Iterable[Json]:
    names = sorted(responses.reasons)
    texts = zip(*(responses.reasons[name][rows] for name in names), strict=True)
    return map(dict, map(zip, repeat(names), texts))


def _sorted(evidence: Mapping[str, Any] | None) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(canonical(evidence), option=orjson.OPT_SORT_KEYS))


def _question_columns(questions: Questions, slice_names: Any, rows: slice) -> dict[str, Any]:
    pool = questions.pool
    return {
        "judged": pool and _cut(pool.items, rows),
        "grades": pool and _cut(pool.items, rows, pool.grades),
        "relevant_from": pool and repeat(pool.relevant_from),
        "question": questions.texts and questions.texts[rows],
        "seeds": _cut(questions.seed_items, rows),
        "answers": questions.answers and questions.answers[rows],
        "slices": slice_names and slice_names[rows],
        "weights": _by_row(questions.weights, rows) if questions.weights else None,
        "digest": questions.digests and questions.digests[rows],
        "cluster": _listed(questions.clusters, rows),
        "unanswerable": _listed(questions.unanswerable, rows),
    }


def _listed(column: NDArray[Any] | None, rows: slice) -> Any:
    return None if column is None else column[rows].tolist()


def _slice_names(questions: Questions) -> list[list[str]] | None:
    if not questions.slices:
        return None
    names: list[list[str]] = [[] for _ in questions.ids]
    for name, rows in sorted(questions.slices.items()):
        for row in rows.tolist():
            names[row].append(name)
    return names


def read_lines(content: bytes, place: str) -> tuple[Questions, dict[str, Responses]]:
    by_system: dict[str, list[Json]] = defaultdict(list)
    for stored in map(orjson.loads, content.splitlines()):
        line = _LINES_FILE.upgraded(stored, place)
        by_system[line["system"]].append(line)
    own = by_system[SYSTEM]
    slices: dict[str, list[int]] = defaultdict(list)
    for row, names in enumerate(_column(own, "slices") or ()):
        for name in names:
            slices[name].append(row)
    questions = Questions(
        [line["query"] for line in own],
        _column(own, "question"),
        _id_rows(own, "seeds"),
        _column(own, "answers"),
        {name: np.array(rows) for name, rows in slices.items()},
        _floats_by_name(own, "weights"),
        _array(own, "cluster"),
        _array(own, "unanswerable"),
        _column(own, "digest"),
        _pool(own),
    )
    return questions, {name: _responses(lines) for name, lines in by_system.items()}


def _pool(lines: list[Json]) -> Pool | None:
    if (items := _id_rows(lines, "judged")) is None:
        return None
    grades = as_floats([grade for line in lines for grade in line["grades"]])
    return Pool(items, grades, lines[0]["relevant_from"])


def _column(lines: list[Json], key: str) -> list[Any] | None:
    return [line[key] for line in lines] if key in lines[0] else None


def _array(lines: list[Json], key: str) -> NDArray[Any] | None:
    column = _column(lines, key)
    return None if column is None else np.array(column)


def _id_rows(lines: list[Json], key: str) -> IdRows | None:
    rows = _column(lines, key)
    return None if rows is None else IdRows.of(rows)


def _floats_by_name(lines: list[Json], key: str) -> dict[str, Floats]:
    names = lines[0].get(key, ())
    return {name: as_floats([line[key][name] for line in lines]).T for name in names}


def _responses(lines: list[Json]) -> Responses:
    scores = _column(lines, "scores")
    return Responses(
        IdRows.of([line["items"] for line in lines]),
        _floats_by_name(lines, "values"),
        None if scores is None else as_floats(list(chain.from_iterable(scores))),
        _column(lines, "text"),
        _column(lines, "evidence"),
        {row: message for row, message in enumerate(_column(lines, "error") or ()) if message},
        _id_rows(lines, "found"),
        _id_rows(lines, "missed"),
        list(chain.from_iterable(_column(lines, "lost_at") or ())),
        _floats_by_name(lines, "replicates"),
        {name: [line["reasons"][name] for line in lines] for name in lines[0].get("reasons", ())},
        _column(lines, "model_labels") or (),
        relevant=_id_rows(lines, "relevant"),
        violations={
            row: [(rule, item) for rule, item in own]
            for row, own in enumerate(_column(lines, "violations") or ())
            if own
        },
    )
