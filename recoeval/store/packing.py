"""Columns in few bytes, with nothing lost, for large baselines and compact run folders.

A packed column is a tree of JSON whose leaves are zlib streams. A leaf may also be read from the
base64 that a text file holds in its place.

Parquet would be plainer, but it takes a baseline with UUIDs past 40 bytes a query even with one
item of each list, and writing it takes over a fifth of the time of a sweep of small jobs.
"""

import zlib
from base64 import b64decode
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from recoeval.model.arrays import Floats, Ints
from recoeval.model.hashing import DECIMALS
from recoeval.model.records.record import Json

Leaf = bytes | str
# Far above any real column, so that a damaged file cannot fill the memory.
_LARGEST_COLUMN = 1 << 31
_SAMPLE, _LARGE = 1 << 14, 1 << 18
# zlib's level and strategy, fastest first. Looking for repeats in random bytes is slow and in vain.
_STORED, _HUFFMAN = (0, zlib.Z_DEFAULT_STRATEGY), (1, zlib.Z_HUFFMAN_ONLY)
_FAST, _THOROUGH = (1, zlib.Z_DEFAULT_STRATEGY), (6, zlib.Z_DEFAULT_STRATEGY)
_FEWEST_FOR_A_PATTERN = 64
_POWERS_OF_TEN = 10 ** np.arange(1, 19, dtype=np.int64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _deflated(content: bytes, way: tuple[int, int]) -> bytes:
    writer = zlib.compressobj(way[0], strategy=way[1])
    return writer.compress(content) + writer.flush()


def _packed(content: bytes) -> bytes:
    """Compress in the fastest way that does nearly as well as the best one on a sample."""
    if len(content) <= _SAMPLE:
        return _deflated(content, _THOROUGH)
    start = (len(content) - _SAMPLE) // 2
    ways = _STORED, _HUFFMAN, _FAST, *([] if len(content) > _LARGE else [_THOROUGH])
    sizes = {way: len(_deflated(content[start : start + _SAMPLE], way)) for way in ways}
    return _deflated(content, next(way for way in ways if sizes[way] <= 1.03 * min(sizes.values())))


def inflated(leaf: Leaf) -> bytes:
    reader = zlib.decompressobj()
    try:
        stream = b64decode(leaf, validate=True) if isinstance(leaf, str) else leaf
        content = reader.decompress(stream, _LARGEST_COLUMN)
    except zlib.error as error:
        raise ValueError(f"a packed column cannot be read ({error})") from None
    if not reader.eof:
        raise ValueError("a packed column is cut off")
    return content


def _planes(leaves: Sequence[Leaf]) -> NDArray[np.uint8]:
    return np.column_stack([np.frombuffer(inflated(leaf), np.uint8) for leaf in leaves])


def pack_numbers(numbers: NDArray[Any]) -> list[bytes]:
    """Pack non-negative integers one byte plane at a time, since the high bytes compress well."""
    wide = np.ascontiguousarray(numbers, dtype="<u8")
    width = max(1, (int(wide.max(initial=0)).bit_length() + 7) // 8)
    planes = wide.view(np.uint8).reshape(-1, 8)
    return [_packed(planes[:, at].tobytes()) for at in range(width)]


def unpack_numbers(leaves: Sequence[Leaf]) -> Ints:
    planes = _planes(leaves)
    wide = np.zeros((len(planes), 8), np.uint8)
    wide[:, : len(leaves)] = planes
    return wide.view("<i8").ravel()


def pack_values(values: Sequence[Any]) -> Json:
    """Pack any plain JSON values."""
    return {"json": _packed(orjson.dumps(values))}


def pack_texts(texts: Sequence[str]) -> Json:
    """Pack ids. Numbers, hashes and UUIDs among them take far less room than their text."""
    if len(texts) < _FEWEST_FOR_A_PATTERN or not (joined := "".join(texts)).isascii():
        return pack_values(texts)
    widths = set(map(len, texts))
    if joined.isdigit() and 0 < min(widths) <= max(widths) <= len(_POWERS_OF_TEN):
        numbers = np.fromiter(map(int, texts), np.int64, len(texts))
        # Zeros in front would be lost, and make the text longer than the numbers are.
        if len(texts) + _POWERS_OF_TEN.searchsorted(numbers, "right").sum() == len(joined):
            return {"numbers": pack_numbers(numbers)}
    return (len(widths) == 1 and _pack_pattern(texts, joined)) or pack_values(texts)


def _pack_pattern(texts: Sequence[str], joined: str) -> Json | None:
    """Pack texts of one length whose varying places use at most 16 characters, two to a byte."""
    letters = np.frombuffer(joined.encode(), np.uint8).reshape(len(texts), len(texts[0]))
    places = (letters != letters[0]).any(axis=0).nonzero()[0]
    places = np.append(places, places[-1:]) if len(places) % 2 else places
    varying = letters.T[places]
    digits = np.bincount(varying.ravel()).nonzero()[0].astype(np.uint8)
    if not 0 < len(digits) <= 16:
        return None
    number_of = np.zeros(128, np.uint8)
    number_of[digits] = np.arange(len(digits))
    pairs = number_of[varying[::2]] << 4 | number_of[varying[1::2]]
    return {
        "like": texts[0],
        "places": places.tolist(),
        "digits": digits.tobytes().decode(),
        "pairs": [_packed(plane.tobytes()) for plane in pairs],
    }


def unpack_values(packed: Json) -> list[Any]:
    """The inverse of `pack_values` and of `pack_texts`."""
    if "json" in packed:
        return list(orjson.loads(inflated(packed["json"])))
    if "numbers" in packed:
        return list(map(str, unpack_numbers(packed["numbers"]).tolist()))
    like, digits = (np.frombuffer(packed[k].encode(), np.uint8) for k in ("like", "digits"))
    pairs, places = _planes(packed["pairs"]), packed["places"]
    letters = np.tile(like, (len(pairs), 1))
    letters[:, places[::2]], letters[:, places[1::2]] = digits[pairs >> 4], digits[pairs & 15]
    joined, width = letters.tobytes().decode(), len(like)
    return [joined[start : start + width] for start in range(0, len(joined), width)]


def numbered(*columns: Sequence[str]) -> tuple[list[str], Ints]:
    """Return the distinct texts, and the index among them of every text of the joined columns."""
    first: dict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(first.__getitem__, chain(*columns)), np.int64, sum(map(len, columns)))
    return list(first), codes


def commonest_first(distinct: Sequence[str], codes: Ints) -> tuple[list[str], Ints]:
    """Renumber by frequency and drop unused texts, so that the codes compress well."""
    counts = np.bincount(codes)
    order = np.argsort(-counts, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return [distinct[at] for at in order[: np.count_nonzero(counts)].tolist()], places[codes]


def pack_floats(values: Floats) -> Json:
    """Pack floats exactly. Most columns have few distinct values, and the rest few decimals."""
    values = np.ascontiguousarray(values, dtype="<f8")
    bits = values.view("<u8")
    ordered = np.sort(bits)
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    if 3 * len(distinct) > 2 * len(bits):
        return _pack_decimals(values) or {"bits": pack_numbers(bits)}
    places = pack_numbers(distinct.searchsorted(bits))
    if decimals := _pack_decimals(distinct.view("<f8"), as_steps=True):
        return decimals | {"at": places}
    return {"steps": pack_numbers(np.diff(distinct, prepend=np.uint64(0))), "at": places}


def _whole_numbers(values: Floats, decimals: int) -> Ints | None:
    with np.errstate(all="ignore"):
        whole = np.rint(values * 10.0**decimals).astype(np.int64)
    is_exact = (whole / 10.0**decimals).tobytes() == values.tobytes()
    return whole if is_exact and abs(values).max(initial=0) * 10.0**decimals < 2**53 else None


def _pack_decimals(values: Floats, *, as_steps: bool = False) -> Json | None:
    """Pack floats as scaled integers. Return None if one has too many decimals or is not finite."""
    sample = values[:: max(1, len(values) // 64)]
    for decimals in range(DECIMALS + 1):
        if _whole_numbers(sample, decimals) is None:
            continue
        if (whole := _whole_numbers(values, decimals)) is not None and len(whole):
            whole = np.diff(whole, prepend=0) if as_steps else whole
            packed = {"decimals": decimals, "least": int(whole.min())}
            return packed | {"steps" if as_steps else "whole": pack_numbers(whole - whole.min())}
    return None


def unpack_floats(packed: Json) -> Floats:
    if "bits" in packed:
        return unpack_numbers(packed["bits"]).view("<f8")
    least = packed.get("least", 0)
    if "whole" in packed:
        numbers = unpack_numbers(packed["whole"]) + least
    else:
        numbers = (unpack_numbers(packed["steps"]) + least).cumsum()[unpack_numbers(packed["at"])]
    values: Floats = (
        numbers / 10.0 ** packed["decimals"] if "decimals" in packed else numbers.view("<f8")
    )
    return values


def pack_table(table: Floats) -> Json:
    """Pack a table of floats. If many queries have the same row, each row is stored once."""
    table = np.asarray(table, dtype="<f8")
    bits, keys = table.view("<u8"), np.zeros(len(table), np.uint64)
    for column in bits.T:
        keys = (keys ^ column ^ column >> np.uint64(32)) * _MIXER
        keys ^= keys >> np.uint64(29)
    _, firsts, places, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if 2 * len(firsts) > len(bits) or (bits[firsts][places] != bits).any():
        return {"columns": list(map(pack_floats, table.T))}
    order = np.argsort(-counts, kind="stable")
    columns = list(map(pack_floats, table[firsts[order]].T))
    return {"columns": columns, "at": pack_numbers(np.argsort(order)[places])}


def unpack_table(packed: Json) -> Floats:
    table = np.column_stack(list(map(unpack_floats, packed["columns"])))
    return table[unpack_numbers(packed["at"])] if "at" in packed else table
