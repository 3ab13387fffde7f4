"""A baseline's head from its file's content, without reading the queries where it has all."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import orjson

from recoeval.core.errors import InputError
from recoeval.drift.baseline_file import BASELINE_FILE, baseline_from, head_from
from recoeval.records.baseline import Baseline, BaselineHead
from recoeval.stats.paired import Paired

OPENING_BYTES = 4096
_OPENING = re.compile(rb'"format":\s*\d+,\s*(<<<<<<< .*\s*)?"name":.*\s*"experiment":')
_END_OF_HEAD = re.compile(rb',\r?\n  "columns":')
_LFS_POINTER = b"version https://git-lfs"


def opens_like_a_baseline(content: bytes) -> bool:
    return _OPENING.search(content, 0, OPENING_BYTES) is not None


def is_other_json(content: bytes) -> bool:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError:
        return False
    return not (isinstance(document, dict) and "experiment" in document and "format" in document)


def head_of(content: bytes, place: str) -> BaselineHead:
    if content.startswith(_LFS_POINTER):
        raise InputError("git holds only a Git LFS pointer", place)
    end = _END_OF_HEAD.search(content)
    is_whole = content[-16:].rstrip().endswith(b"}") and b"\n<<<<<<< " not in content
    if end and is_whole:
        with suppress(InputError):
            head = head_from(BASELINE_FILE.parse(content[: end.start()] + b"}", place), place)
            if head.query_count is not None and head.measures.keys() == head.definitions.keys():
                return head
    baseline = baseline_from(BASELINE_FILE.parse(content, place), place)
    if baseline.head.query_count is not None:
        return baseline.head
    return replace(
        baseline.head, query_count=len(baseline.query_ids), intervals=_intervals(baseline)
    )


def _intervals(baseline: Baseline) -> dict[str, tuple[float, float]]:
    """For format 1. It lacks the weights of a ratio of sums, which therefore gets none."""
    intervals = {}
    for name, values in baseline.values.items():
        measured = values[~np.isnan(values)]
        if name not in baseline.head.weighted and (bounds := Paired.of(measured).interval(0.05)):
            intervals[name] = round(bounds[0], 6), round(bounds[1], 6)
    return intervals
