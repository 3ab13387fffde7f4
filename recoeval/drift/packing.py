"""Columns as short text, for a baseline with too many queries to have a line for each."""

import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.core.arrays import Floats, Ints
from recoeval.core.stored import Json

# Far above any real column, so that a damaged file cannot fill the memory.
_LARGEST_COLUMN = 1 << 31
_HEX = re.compile("(?:[0-9a-f]{2})+")


def _packed(content: bytes) -> str:
    return b64encode(zlib.compress(content)).decode()


def _unpacked(text: str) -> bytes:
    reader = zlib.decompressobj()
    try:
        content = reader.decompress(b64decode(text, validate=True), _LARGEST_COLUMN)
    except zlib.error as error:
        raise ValueError(f"a packed column cannot be read ({error})") from None
    if not reader.eof:
        raise ValueError("a packed column is cut off")
    return content


def pack_numbers(numbers: NDArray[Any]) -> list[str]:
    """Whole numbers from 0, a byte at a time: the high bytes are few and compress well."""
    wide = np.ascontiguousarray(numbers, dtype="<u8")
    width = max(1, (int(wide.max(initial=0)).bit_length() + 7) // 8)
    planes = wide.view(np.uint8).reshape(-1, 8)
    return [_packed(planes[:, at].tobytes()) for at in range(width)]


def unpack_numbers(planes: Sequence[str]) -> Ints:
    columns = [np.frombuffer(_unpacked(plane), np.uint8) for plane in planes]
    wide = np.zeros((len(columns[0]), 8), np.uint8)
    wide[:, : len(columns)] = np.column_stack(columns)
    return wide.view("<i8").ravel()


def pack_texts(texts: Sequence[str]) -> Json:
    """Hashes take half the room as bytes."""
    widths = set(map(len, texts))
    if len(widths) == 1 and min(widths) and _HEX.fullmatch(joined := "".join(texts)):
        return {"width": widths.pop(), "hex": _packed(bytes.fromhex(joined))}
    return {"json": _packed(orjson.dumps(texts))}


def unpack_texts(packed: Json) -> list[str]:
    if "hex" not in packed:
        return list(orjson.loads(_unpacked(packed["json"])))
    joined, width = _unpacked(packed["hex"]).hex(), packed["width"]
    return [joined[start : start + width] for start in range(0, len(joined), width)]


def pack_repeating_texts(texts: Sequence[str]) -> Json:
    """The distinct ones, commonest first, and the place of each text among them."""
    first: dict[str, int] = {}
    codes = np.fromiter(
        (first.setdefault(text, len(first)) for text in texts), np.int64, len(texts)
    )
    order, distinct = np.argsort(-np.bincount(codes), kind="stable"), list(first)
    places = np.argsort(order)[codes]
    return {"distinct": pack_texts([distinct[at] for at in order]), "at": pack_numbers(places)}


def unpack_repeating_texts(packed: Json) -> list[str]:
    distinct = np.array(unpack_texts(packed["distinct"]), dtype=object)
    texts: list[str] = distinct[unpack_numbers(packed["at"])].tolist()
    return texts


def pack_table(table: Floats) -> Json:
    """Bit for bit. Queries often have the same row of values, and a measure has few values."""
    bits = np.ascontiguousarray(table, dtype="<f8").view("<u8")
    whole_rows = bits.view(f"V{8 * bits.shape[1]}").ravel()
    _, firsts, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    if 2 * len(firsts) > len(bits):
        return {"columns": [_pack_column(column) for column in bits.T]}
    return {"columns": [_pack_column(own) for own in bits[firsts].T], "at": pack_numbers(places)}


def _pack_column(bits: NDArray[Any]) -> Json:
    distinct, places = np.unique(bits, return_inverse=True)
    steps = np.diff(distinct, prepend=np.uint64(0))
    return {"steps": pack_numbers(steps), "at": pack_numbers(places)}


def unpack_table(packed: Json) -> Floats:
    columns = [
        unpack_numbers(column["steps"]).cumsum()[unpack_numbers(column["at"])]
        for column in packed["columns"]
    ]
    table: Floats = np.column_stack(columns).view("<f8")
    return table[unpack_numbers(packed["at"])] if "at" in packed else table
