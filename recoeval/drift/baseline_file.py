"""A baseline's file: JSON that reads well in a diff, with one line for each query.

In a large one, the queries are packed.
"""

from collections.abc import Iterator, Mapping
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import Floats
from recoeval.core.canonical import pretty_json
from recoeval.core.progress import stage
from recoeval.core.stored import Json, StoredKind
from recoeval.drift.packed_baseline import MOST_LINES, as_text, packed, unpacked
from recoeval.evaluation.fingerprints import values_hash
from recoeval.measures.measure import mean_of
from recoeval.records import migrations
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.records.results import IdRows

BASELINE_FILE = StoredKind(
    "baseline",
    "restore it from git, or delete it and accept a new run; it was left untouched",
    (migrations.baseline_format_2, migrations.baseline_format_3),
)
# A reader of a diff looks here first.
_FIRST = ("name", "experiment", "measures")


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
            baseline = unpacked(head, document["columns"][1], document["packed"])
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
    )


def _check(baseline: Baseline) -> None:
    head, parts = baseline.head, baseline.head.fingerprint_parts
    if not head.measures.keys() == head.definitions.keys() == parts.measures.keys():
        raise ValueError("its sections name different measures")
    if "responses" not in parts.results:
        raise ValueError("a section is incomplete")
    if not set(map(type, baseline.items.flat)) <= {str}:
        raise TypeError("an item is not text")
    if values_hash(baseline.values) != (head.stored_values or parts.results["values"]):
        raise ValueError("its queries' values do not match their fingerprint")
    for name in baseline.values.keys() - set(head.weighted):
        mean, stated = mean_of(baseline.values[name]), head.measures[name]
        if mean is not None and (stated is None or not np.isclose(mean, stated, 1e-9, 1e-9)):
            raise ValueError(f"the mean and the values of {name} do not match")
