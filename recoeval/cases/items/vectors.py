"""A catalogue's vectors, one for each row: from a list column, numeric columns or an .npy file."""

import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoeval.core.arrays import Vectors
from recoeval.core.errors import InputError
from recoeval.core.ids import tie_key
from recoeval.formats.tables.table import Table
from recoeval.formats.text.decoding import cannot_read

_SETTING = "case.columns.vector"
_DOMINANT_SHARE = 0.9
_log = logging.getLogger(__name__)


def read_vectors(table: Table, chosen: Sequence[str]) -> tuple[Vectors, list[str]]:
    """The vectors, and the columns that served only as their source. A gap empties a vector."""
    first = chosen[0]
    if len(chosen) == 1 and first.lower().endswith(".npy") and first not in table.columns:
        return _without_gaps(_from_npy(Path(first).expanduser(), table), first), []
    matched = {name: _matching(table, name) for name in chosen}
    names = list(dict.fromkeys(name for found in matched.values() for name in found))
    if len(names) == 1:
        return table.vectors(names[0]), names
    columns = np.column_stack([table.numbers(name) for name in names])
    vectors = _without_gaps(columns, table.origin)
    _warn_of_scale(vectors, names)
    return vectors, [name for given, found in matched.items() if "*" in given for name in found]


def _matching(table: Table, name: str) -> list[str]:
    if "*" not in name or name in table.columns:
        return [table.name_of(name)]
    found = [column for column in table.others if fnmatchcase(column.lower(), name.lower())]
    if not found:
        fix = "the other columns are: " + ", ".join(table.others[:12])
        raise InputError(f"no column matches {name!r} ({_SETTING})", table.origin, fix)
    # By number and not by position, so that the order of the file's columns leaves no trace.
    return sorted(found, key=lambda column: [*map(tie_key, re.split(r"(\d+)", column.lower()))])


def _from_npy(path: Path, table: Table) -> NDArray[Any]:
    fix = "save a 2-D array of numbers with numpy.save"
    try:
        # Mapping reads no more than the file holds, whatever its header claims, and no pickle.
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise cannot_read(path, error) from None
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"this is not an array of numbers: {error}", str(path), fix) from None
    if array.ndim != 2 or array.dtype.kind not in "fiub":
        raise InputError(f"this array has shape {array.shape} of {array.dtype}", str(path), fix)
    if len(array) != len(table):
        raise InputError(
            f"there are {len(array)} vectors for the {len(table)} rows of {table.origin}",
            str(path),
            "give one vector for each row, in the same order",
        )
    return array


def _without_gaps(values: NDArray[Any], origin: str) -> Vectors:
    try:
        with np.errstate(over="raise"):
            vectors = np.array(values, np.float32, order="C")
    except FloatingPointError:
        raise InputError("a vector is too large for float32", origin, "scale it down") from None
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    return vectors


def _warn_of_scale(vectors: Vectors, names: Sequence[str]) -> None:
    sizes = np.square(vectors, dtype=np.float64).sum(axis=0)
    if len(names) > 2 and sizes.max() > _DOMINANT_SHARE * sizes.sum():
        _log.warning(
            "%s outweighs the other columns of %s, so all tracks will sound alike. Vectors are "
            "used as stored: put the columns on one scale first.",
            names[int(sizes.argmax())],
            _SETTING,
        )
