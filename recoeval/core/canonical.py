"""Canonical JSON: sorted keys, floats rounded to 12 places, and null for what is not finite."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from recoeval.core.arrays import Floats

DECIMALS = 12
_FINAL = frozenset({str, int, bool, type(None)})
_SEQUENCES, _MAPS = (list, tuple), (dict, Mapping)
# From here on a float64 has no digit in the twelfth place, and scaling it could overflow.
_TOO_LARGE_TO_ROUND = 1e4


def rounded(values: Floats) -> Floats:
    """Adding zero turns -0.0 into 0.0."""
    if abs(values).max(initial=0) < _TOO_LARGE_TO_ROUND:
        return values.round(DECIMALS) + 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(abs(values) < _TOO_LARGE_TO_ROUND, values.round(DECIMALS), values) + 0.0


def canonical(value: Any) -> Any:
    """Plain JSON data, as it will read back from a file."""
    if type(value) in _FINAL:
        return value
    if isinstance(value, float):
        if value.is_integer():
            return float(value) + 0.0
        return round(float(value), DECIMALS) + 0.0 if math.isfinite(value) else None
    if isinstance(value, _SEQUENCES):
        return [entry if type(entry) in _FINAL else canonical(entry) for entry in value]
    if isinstance(value, _MAPS):
        return {
            str(key): entry if type(entry) in _FINAL else canonical(entry)
            for key, entry in value.items()
        }
    if isinstance(value, np.ndarray | np.generic):
        return canonical(value.tolist())
    return value


def compact_json(value: Any) -> bytes:
    return orjson.dumps(canonical(value), option=orjson.OPT_SORT_KEYS)


def pretty_json(value: Any) -> bytes:
    options = orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(canonical(value), option=options)
