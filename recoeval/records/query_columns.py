"""What a job stores for each system and query, as columns under the keys of queries.jsonl."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.core.arrays import Floats, Ints, offsets_from
from recoeval.core.canonical import canonical
from recoeval.core.case import COLUMNS
from recoeval.records.report import SYSTEM
from recoeval.records.results import IdRows, Pool, Questions, Responses, Results


class NumberRows(NamedTuple):
    """A list of numbers for each query, held flat."""

    offsets: Ints
    flat: Floats


# A column is `IdRows`, `NumberRows`, arrays by measure, or a sequence of plain JSON values.
Columns = dict[str, Any]
ID_ROWS = frozenset(
    {"items", "found", "missed", "lost_at", "relevant", "judged", "seeds", "slices"}
)
NUMBER_ROWS = frozenset({"scores", "grades"})
BY_MEASURE = frozenset({"values", "replicates", "weights"})


def columns_of(results: Results, system: str) -> Columns:
    """What was asked stands once, with the system under test."""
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


def from_columns(by_system: Mapping[str, Columns]) -> tuple[Questions, dict[str, Responses]]:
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
