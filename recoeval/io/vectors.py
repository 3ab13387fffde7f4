"""Vectors with an id each: a table, an .npz file, or an .npy file beside a file of ids."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.io.tables.cells import is_nested
from recoeval.io.tables.ids import rivals_of
from recoeval.io.tables.reader import read_table
from recoeval.io.tables.schema import ITEM_NAMES, USER_NAMES, Schema, name_key
from recoeval.io.tables.table import Table, announce
from recoeval.io.text import cannot_read, read_text
from recoeval.model.arrays import Vectors
from recoeval.model.errors import InputError
from recoeval.model.ids import Ids, tie_key

_Names = Mapping[str, str | None]
_ID_NAMES = {"user": (*USER_NAMES, "id"), "item": (*ITEM_NAMES, "id")}
_VECTOR_NAMES = ("vector", "vectors", "embedding", "embeddings", "factors", "features", "emb")


def read_keyed_vectors(
    path: Path, side: str, id_file: Path | None, columns: _Names | None = None
) -> tuple[Ids, Vectors]:
    """Read distinct ids and their finite float32 vectors. `side` is "user" or "item"."""
    setting = f"retriever.{side}_ids"
    if path.suffix.lower() not in (".npy", ".npz"):
        if id_file is not None:
            raise InputError("a table has its own ids", str(path), f"remove {setting}")
        table = _vector_table(path, side, columns)
        announce(table)
        ids, vectors = _distinct_ids(table), _table_vectors(table)
    else:
        array = _array(path, [f"{side}s", *_names_for(side, _VECTOR_NAMES), "arr_0"])
        if array is None or array.ndim != 2 or array.dtype.kind not in "fiu":
            fix = f"save a 2-D array of numbers; in an .npz file, name it {side}_vectors"
            raise InputError(f"found no matrix of {side} vectors", str(path), fix)
        if id_file is None and path.suffix.lower() == ".npy":
            fix = f"set {setting} to a file with the id of each row"
            raise InputError("an .npy file holds no ids", str(path), fix)
        ids = _distinct_ids(_id_table(id_file or path, side, setting, columns))
        if len(ids) != len(array):
            cause = f"there are {len(array):,} vectors for {len(ids):,} ids"
            raise InputError(cause, str(path), "give one id for each row, in the same order")
        vectors = _as_float32(array)
    if not vectors.size:
        raise InputError(f"found no {side} vectors", str(path), "check what wrote the file")
    if len(odd := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        cause = f"the vector of {side} {ids[int(odd[0])]!r} has a gap or an infinity"
        raise InputError(cause, str(path), "fill it in, or remove the row")
    return ids, vectors


def _names_for(side: str, names: Sequence[str]) -> list[str]:
    return [*(f"{side}_{name}" for name in names), *names]


def _vector_table(path: Path, side: str, columns: _Names | None) -> Table:
    """Read a table whose id has a usual name, or else is the first column."""
    roles = {"id": _ID_NAMES[side], "vector": _names_for(side, _VECTOR_NAMES)}
    schema = Schema(f"{side} vectors", roles, ("id",), text="vector", lists=("vector",))
    schema = schema.naming(columns, f"retriever.columns.{side}_")
    try:
        return _on_one_id(read_table(path, schema), schema)
    except InputError as problem:
        if "id" in schema.chosen:
            raise
        try:
            table = read_table(path, replace(schema, text=None, key_first=True))
        except InputError:
            raise problem from None
        if any(re.fullmatch(r"-?\d*\.\d+(e.*)?", name) for name in table.others):
            raise
        return table.assuming(f"Column {table.name_of('id')!r} is read as the {side} id.")


def _on_one_id(table: Table, schema: Schema) -> Table:
    """Drop any further column of ids, so that it is not read as part of the vector."""
    rivals = rivals_of(table, "id", schema)
    columns = {name: column for name, column in table.columns.items() if name not in rivals}
    notes = [
        f"Column {table.name_of('id')!r} is read as the id, and {name!r} is left out."
        for name in rivals
    ]
    return replace(table, columns=columns).assuming(*notes)


def _table_vectors(table: Table) -> Vectors:
    if table.has("vector"):
        return table.vectors("vector")
    if len(table.others) == 1 and (
        is_nested(table.raw(table.others[0])) or not table.holds_numbers(table.others[0])
    ):
        return table.vectors(table.others[0])
    # Columns such as a title are passed over; a damaged cell among numbers is an error.
    first = table.take(np.arange(1))
    names = [n for n in table.others if re.search(r"\d$", n) or first.holds_numbers(n)]
    # By number and not by position, so that both tables agree whatever their columns' order.
    names.sort(key=lambda name: [*map(tie_key, re.split(r"(\d+)", name.lower()))])
    vectors = np.empty((len(table), len(names)), np.float32)
    for at, name in enumerate(names):
        vectors[:, at] = _as_float32(table.numbers(name, required=True))
    return vectors


def _as_float32(values: NDArray[Any]) -> Vectors:
    with np.errstate(over="ignore"):
        return np.array(values, np.float32, order="C")


def _array(path: Path, names: Sequence[str]) -> NDArray[Any] | None:
    """An .npy file's array, or the first of `names` in an .npz file. Nothing is unpickled."""
    try:
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
            return next((np.asarray(arrays[name]) for name in names if name in arrays), None)
    except OSError as error:
        raise cannot_read(path, error) from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        fix = "save plain arrays with numpy.save or numpy.savez, and ids as ids.astype(str)"
        raise InputError(f"cannot read the array: {error}", str(path), fix) from None


def _id_table(path: Path, side: str, setting: str, columns: _Names | None) -> Table:
    schema = Schema(f"{side} ids", {"id": _ID_NAMES[side]}, ("id",), ids=("id",))
    if path.suffix.lower() in (".npy", ".npz"):
        array = _array(path, _names_for(side, ("ids", "id")))
        if array is None or array.ndim != 1 or array.dtype.kind not in "fiuUS":
            fix = f"save them as an array named {side}_ids, or set {setting} to a file of ids"
            raise InputError(f"found no list of {side} ids", str(path), fix)
        column = pl.Series(array.tolist())
    elif path.suffix.lower() == ".txt":
        lines = read_text(path).rstrip().split("\n")
        has_header = name_key(lines[0]) in map(name_key, _ID_NAMES[side])
        column = pl.Series(lines[has_header:], dtype=pl.String)
    else:
        schema = schema.naming(columns, f"retriever.columns.{side}_")
        announce(table := _on_one_id(read_table(path, schema), schema))
        return table
    return Table.of(str(path), ["id"], [column], schema, np.arange(len(column)) + 1, "id")


def _distinct_ids(table: Table) -> Ids:
    ids = table.ids("id")
    if not (is_first := ids.is_first_distinct()).all():
        second = int((~is_first).arg_true()[0])
        place = table.place(int((ids == ids[second]).arg_true()[0]), second)
        raise InputError(
            f"{ids[second]!r} has two vectors", place, table.fix("id", "keep one of them")
        )
    return Ids(ids.to_list())
