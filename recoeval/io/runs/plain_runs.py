"""The quick way through a large run file in which every line is plain and alike.

It streams the file, and gives up at anything odd: the table reader then reads or refuses it.
"""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recoeval.io.runs.entries import RUN, Entries
from recoeval.io.tables.cells import as_text, encoded, in_threads
from recoeval.io.tables.schema import ITEM_NAMES, is_id_name, name_key
from recoeval.io.tables.shape import FENCE, Shape, single_spaced
from recoeval.io.tables.sniffing import sniff
from recoeval.io.tables.table import say_layout
from recoeval.io.text import GZIP_MAGIC, MIB, max_unpacked_bytes
from recoeval.model.arrays import Ints
from recoeval.model.errors import InputError
from recoeval.model.progress import Advance, progress

BLOCK_BYTES = 2 * MIB
_USUAL_BLOCKS = 128
_CHUNK_LINES = 1 << 17
_BLANK_OR_COMMENT = re.compile(rb"\n(?:#[^\n]*|(?=\n))")
_TAB_TO_SPACE = bytes.maketrans(b"\t", b" ")
_GIVE_UP = (InputError, pl.exceptions.PolarsError, OSError, EOFError, UnicodeError, zlib.error)
_TYPES = {"query": pl.String, "item": pl.String, "rank": pl.Int32, "score": pl.Float64}


class _NotPlainError(Exception):
    pass


def read_plain_run(path: Path) -> Entries | None:
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    try:
        size = path.stat().st_size
        with path.open("rb") as stream, progress(f"reading {path.name}", size) as advance:
            packed = stream.peek(2).startswith(GZIP_MAGIC)
            most = max_unpacked_bytes(size)
            # Each block has a fixed cost, and a larger file can afford the memory of larger ones.
            step = min(max(BLOCK_BYTES, size // _USUAL_BLOCKS), 3 * BLOCK_BYTES)
            blocks = _blocks(gzip.GzipFile(fileobj=stream) if packed else stream, step, most)
            return _entries(_counted(blocks, stream, advance), str(path))
    except (_NotPlainError, *_GIVE_UP):
        return None


def _counted(blocks: Iterator[bytes], file: BufferedIOBase, advance: Advance) -> Iterator[bytes]:
    done = 0
    for block in blocks:
        advance(file.tell() - done)
        done = file.tell()
        yield block


def _blocks(stream: BufferedIOBase, step: int, most: int) -> Iterator[bytes]:
    while block := stream.read(step):
        rest = stream.readline(MIB)
        if stream.tell() > most or len(rest) == MIB:
            raise _NotPlainError
        block += rest
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        if not block.isascii():
            block = block.removeprefix(codecs.BOM_UTF8)
            if "\ufeff" in block.decode():
                raise _NotPlainError
        if any(odd in block for odd in (b'"', b"\0", b"\r", b"\x0b", b"\x0c", b"\x1a")):
            raise _NotPlainError
        yield block


def _entries(blocks: Iterator[bytes], origin: str) -> Entries:
    first = next(blocks, b"")
    shape = _plain_shape(first, origin)
    body = chain([first.split(b"\n", shape.header_line)[-1]], blocks)

    # While this column lives, each query id keeps its number from one block to the next.
    numbering = pl.Series(dtype=pl.Categorical(categories := pl.Categories.random()))

    def read(block: bytes) -> tuple[Ints, Ints, pl.DataFrame]:
        frame = _parsed(block, shape)
        return *_stretches(frame["query"], numbering.dtype), frame

    stretches, items = [], list[pl.Series]()
    numbers = {"score": bytearray(), "rank": bytearray()}
    for *stretch, frame in in_threads(read, body):
        stretches.append(stretch)
        _append(items, frame["item"])
        # A bytearray grows in place, whereas joining blocks would need the memory twice.
        for role in numbers.keys() & frame.columns:
            numbers[role] += frame[role].to_numpy().data
    codes, queries = encoded(categories.to_series())
    codes = _narrow(codes)
    owners = np.concatenate([codes[own] for own, _ in stretches])
    lengths = np.concatenate([own for _, own in stretches])
    if any(query.startswith(FENCE) for query in queries) or items[0][0].startswith("["):
        raise _NotPlainError
    if (
        shape.header_line
        and re.search(r"^[({]|[|;,]", items[0][0])
        and len(owners) == lengths.sum()
    ):
        raise _NotPlainError  # Each query's one line may hold a list.
    if not shape.header_line:
        say_layout(origin, ", ".join(f"{at + 1} {role}" for role, at in shape.roles.items()))
    scores = np.frombuffer(numbers["score"], np.float64)
    ranks: NDArray[Any] = np.frombuffer(numbers["rank"], np.int32)
    joined = pl.concat(items, rechunk=False)
    entries = Entries(
        origin, queries, owners, lengths, joined, scores, ranks if len(ranks) else None
    )
    return replace(entries, score_column=shape.names[shape.roles["score"]])


def _stretches(query_ids: pl.Series, numbered: pl.DataType) -> tuple[Ints, Ints]:
    """The query's number and the length of each stretch. A shuffled file has one for each line."""
    lengths, ids = query_ids.rle().struct.unnest()
    return _narrow(ids.cast(numbered).to_physical().to_numpy()), _narrow(lengths.to_numpy())


def _append(chunks: list[pl.Series], ids: pl.Series) -> None:
    """Add a chunk, and join the small ones before it.

    Each later search pays for each chunk, and one chunk of all would need the memory twice.
    """
    chunks.append(ids)
    if sum(map(len, small := list(takewhile(_is_small, reversed(chunks))))) >= _CHUNK_LINES:
        chunks[-len(small) :] = [pl.concat(small[::-1], rechunk=False).rechunk()]


def _is_small(chunk: pl.Series) -> bool:
    return len(chunk) < _CHUNK_LINES


def _narrow(counts: Ints) -> Ints:
    return counts.astype(np.min_scalar_type(counts.max()))


def _plain_shape(block: bytes, origin: str) -> Shape:
    shape = sniff(block, RUN, origin)
    names = {role: name_key(shape.names[at]) for role, at in shape.roles.items()}
    if shape.header_line:
        usual = names.get("score") == "score" and names["item"] in map(name_key, ITEM_NAMES)
        plain = usual and names.keys() <= {*_TYPES, "iteration", "tag"}
        others = [name for at, name in enumerate(shape.names) if at not in shape.roles.values()]
        plain &= not any(is_id_name(name) or RUN.match([name]) for name in others)
    else:
        plain = shape.open_ended
    if not plain or shape.form != "table" or len(shape.separator) > 1 or block[:1] in b"{[":
        raise _NotPlainError
    return shape


def _parsed(block: bytes, shape: Shape) -> pl.DataFrame:
    is_trec = shape.open_ended and shape.separator in " \t"
    try:
        frame = _strictly_parsed(block, shape, shape.separator)
    except (_NotPlainError, pl.exceptions.PolarsError):
        if not is_trec:
            raise
        spaced = single_spaced(block)
        # Between tabs, spaces may pad a cell, but inside one they belong to an id.
        if shape.separator == "\t" and spaced != block.translate(_TAB_TO_SPACE, b" "):
            raise
        frame = _strictly_parsed(_BLANK_OR_COMMENT.sub(b"", b"\n" + spaced)[1:], shape, " ")
    if not block.isascii():
        frame = frame.with_columns(as_text(frame["query"]), as_text(frame["item"]))
    if any(frame.null_count().row(0)):
        raise _NotPlainError
    return frame


def _strictly_parsed(block: bytes, shape: Shape, separator: str) -> pl.DataFrame:
    if any(blank != separator and blank.encode() in block for blank in " \t"):
        raise _NotPlainError
    if block.startswith((b"#", b"x^")) or (b"#" in block and _has_comment(block)):
        raise _NotPlainError
    roles = {at: role for role, at in shape.roles.items() if role in _TYPES}
    names = [roles.get(at, f"unused{at}") for at in range(len(shape.names))]
    frame = pl.read_csv(
        block.rstrip(b"\n") if block.endswith(b"\n\n") else block,
        has_header=False,
        separator=separator,
        quote_char=None,
        schema={name: _TYPES.get(name, pl.String) for name in names},
        columns=sorted(roles),
    )
    separators = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
    even = separators == len(frame) * (len(names) - 1)
    if not even or frame.is_empty() or any(frame.null_count().row(0)):
        raise _NotPlainError
    return frame


def _has_comment(block: bytes) -> bool:
    """Whether a line starts with #. It compares byte pairs, as `in` is slow if every id has a #."""
    pairs = (np.frombuffer(block, "<u2", (len(block) - at) // 2, at) for at in (0, 1))
    return any((own == int.from_bytes(b"\n#", "little")).any() for own in pairs)
