"""A baseline: an accepted report, as text with one line for each query."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
import orjson

from recoeval.core.arrays import Floats
from recoeval.core.canonical import pretty_json
from recoeval.core.errors import InputError
from recoeval.core.stored import read_stored
from recoeval.drift.redaction import Redactor
from recoeval.evaluation.fingerprints import values_hash
from recoeval.evaluation.results import IdRows, Json, Results
from recoeval.measures.measure import mean_of

FORMAT = 1
_REPAIR = "restore it from git, or delete it and accept a new run; it was left untouched"
_SECTIONS = (
    "fingerprints",
    "fingerprint_parts",
    "definitions",
    "measures",
    "config",
    "environment",
)
_PARTS = ("inputs", "measures", "system", "results")


@dataclass(frozen=True, eq=False)
class Baseline:
    """`head` has all but the queries. Its `redaction` is the id of the hashing key, or None."""

    head: Json
    query_ids: list[str]
    values: Mapping[str, Floats]
    items: IdRows


def baseline_of(results: Results, name: str, *, redact: bool) -> Baseline:
    report, responses, redactor = results.report, results.responses, Redactor()
    config = redactor.config(results.config) if redact else results.config
    head = {
        "name": name,
        "experiment": config["choices"]["experiment"],
        "fingerprints": report["fingerprints"],
        "fingerprint_parts": report["fingerprint_parts"],
        "definitions": report["definitions"],
        "measures": report["system"]["measures"],
        "weighted": sorted(results.questions.weights),
        "config": {key: value for key, value in config.items() if key != "drift"},
        "environment": environment_of(results.provenance),
        "redaction": redactor.key_id if redact else None,
    }
    ids, items = results.questions.ids, responses.items
    if redact:
        ids, items = redactor.each(ids), IdRows(items.offsets, redactor.each(items.flat))
    return Baseline(head, ids, responses.values, items)


def environment_of(provenance: Json) -> Json:
    return {"platform": provenance.get("platform"), **provenance.get("packages", {})}


def baseline_text(baseline: Baseline) -> Iterator[bytes]:
    """The format, the name and the means come first, where a reader of a diff looks."""
    names = sorted(baseline.values)
    first = ("name", "experiment", "measures")
    yield b'{\n  "format": %d,\n' % FORMAT
    for key in (*first, *sorted(baseline.head.keys() - set(first))):
        yield pretty_json({key: baseline.head[key]})[2:-3] + b",\n"
    yield b'  "columns": %s,\n  "queries": [\n    ' % orjson.dumps(["query", names, "items"])
    values = zip(*(baseline.values[name].tolist() for name in names), strict=True)
    rows = zip(
        baseline.query_ids, values if names else repeat([]), baseline.items.rows(), strict=False
    )
    yield b",\n    ".join(map(orjson.dumps, rows))
    yield b"\n  ]\n}\n"


def read_baseline(path: Path) -> Baseline:
    head = read_stored(path, "baseline", FORMAT, _REPAIR)
    try:
        return _checked(head)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"the baseline is damaged: {detail}", str(path), _REPAIR) from None


def _checked(head: Json) -> Baseline:
    names, rows = head.pop("columns")[1], head.pop("queries")
    del head["format"]
    parts = head["fingerprint_parts"]
    maps = [*(head[key] for key in _SECTIONS), *(parts[key] for key in _PARTS)]
    if not all(isinstance(value, dict) for value in [*maps, *head["definitions"].values()]):
        raise TypeError("a section is not a map")
    if not head["measures"].keys() == head["definitions"].keys() == parts["measures"].keys():
        raise ValueError("its sections name different measures")
    if not all(mean is None or type(mean) in (int, float) for mean in head["measures"].values()):
        raise TypeError("a mean is not a number")
    if not {"name", "redaction"} <= head.keys() or "responses" not in parts["results"]:
        raise ValueError("a section is incomplete")
    ids, values, items = zip(*rows, strict=True)
    table = np.array(values, dtype=np.float64).reshape(len(rows), len(names)).T.copy()
    baseline = Baseline(head, list(ids), dict(zip(names, table, strict=True)), IdRows.of(items))
    if not set(map(type, baseline.items.flat)) <= {str}:
        raise TypeError("an item is not text")
    if values_hash(baseline.values) != parts["results"]["values"]:
        raise ValueError("its queries' values do not match their fingerprint")
    for name in baseline.values.keys() - set(head["weighted"]):
        mean = mean_of(baseline.values[name])
        if mean is not None and not np.isclose(mean, head["measures"][name], 1e-9, 1e-9):
            raise ValueError(f"the mean and the values of {name} do not match")
    return baseline
