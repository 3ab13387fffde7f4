"""Canonical JSON, and SHA-256 hashes that cover content and never a path or a clock.

Canonical JSON has sorted keys, floats rounded to 12 places, and null for what is not finite.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.model.arrays import Floats
from recoeval.model.errors import InputError

DECIMALS = 12
_PLAIN_TYPES = frozenset({str, int, bool, type(None)})
_SEQUENCES, _MAPS = (list, tuple), (dict, Mapping)
# From here on a float64 has no digit in the twelfth place, and scaling it could overflow.
_TOO_LARGE_TO_ROUND = 1e4

_SCHEME = 1


class Digest:
    """A hash of several parts. Each is framed by its length, so that boundaries count too."""

    def __init__(self, subject: str) -> None:
        self._hash = hashlib.sha256(f"recoeval/{_SCHEME}/{subject}".encode())

    def data(self, value: Any) -> Self:
        return self._part(compact_json(value))

    def texts(self, values: Any) -> Self:
        """Add strings, or lists of them. It is much faster than `data`, which rounds floats."""
        return self._part(orjson.dumps(values))

    def array(self, values: NDArray[Any] | None, dtype: str) -> Self:
        if values is None:
            return self.data(None)
        return self.data(values.shape)._numbers(values, dtype)

    def array_in_parts(self, size: int, parts: Iterable[NDArray[Any]], dtype: str) -> Self:
        """Add what `array` would for the joined parts, which have `size` entries in all."""
        self.data([size])
        for part in parts:
            self._numbers(part, dtype)
        return self

    def texts_in_parts(self, parts: Iterable[list[str]]) -> Self:
        """Add what `texts` would for the joined parts. They are iterated twice."""
        size = 1 + sum(len(orjson.dumps(part)) - 1 for part in parts if part)
        self._hash.update(size.to_bytes(8))
        for at, part in enumerate(filter(None, parts)):
            self._hash.update((b"," if at else b"[") + orjson.dumps(part)[1:-1])
        self._hash.update(b"]")
        return self

    def _numbers(self, values: NDArray[Any], dtype: str) -> Self:
        block_rows = max(1, (1 << 20) // max(1, values[:1].size))
        for start in range(0, len(values), block_rows):
            block = np.ascontiguousarray(values[start : start + block_rows], dtype=dtype)
            if block.dtype.kind == "f":
                # NaN and zero each have several bit patterns.
                with np.errstate(invalid="ignore"):
                    block = block + 0.0
                block[np.isnan(block)] = np.nan
            self._hash.update(block.data)
        return self

    def hex(self) -> str:
        return self._hash.hexdigest()

    def _part(self, content: bytes) -> Self:
        self._hash.update(len(content).to_bytes(8))
        self._hash.update(content)
        return self


def split_part(path: Path) -> tuple[Path, str | None]:
    """Split `data.db#ratings` into a file and its table or sheet, unless a file has that name."""
    file, _, part = str(path).rpartition("#")
    if part and not os.path.lexists(path) and os.path.isfile(file):  # noqa: PTH113
        return Path(file), part
    return path, None


def hash_path(path: Path) -> str:
    """Hash a file's bytes, or the names and bytes of a folder's files."""
    path, part = split_part(path)
    if part is not None:
        return Digest("part").texts([hash_path(path), part]).hex()
    try:
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.is_file())
            listing = [[file.relative_to(path).as_posix(), hash_path(file)] for file in files]
            return Digest("folder").texts(listing).hex()
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"cannot read the file: {error.strerror}",
            str(path),
            "check the path; a relative one starts at the current folder",
        ) from None


def rounded(values: Floats) -> Floats:
    """Round to the stored precision. Adding zero turns -0.0 into 0.0."""
    if abs(values).max(initial=0) < _TOO_LARGE_TO_ROUND:
        return values.round(DECIMALS) + 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(abs(values) < _TOO_LARGE_TO_ROUND, values.round(DECIMALS), values) + 0.0


def canonical(value: Any) -> Any:
    """Convert a value to plain JSON data, as it will read back from a file."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, float):
        if value.is_integer():
            return float(value) + 0.0
        return round(float(value), DECIMALS) + 0.0 if math.isfinite(value) else None
    if isinstance(value, _SEQUENCES):
        return [entry if type(entry) in _PLAIN_TYPES else canonical(entry) for entry in value]
    if isinstance(value, _MAPS):
        return {
            str(key): entry if type(entry) in _PLAIN_TYPES else canonical(entry)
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
