"""Tells from a table's first rows where its header is, or else which layout it has."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.tables.cells import is_number
from recoeval.formats.tables.headers import under_unknown_header, with_header
from recoeval.formats.tables.layouts import refuse_short_lists, without_header
from recoeval.formats.tables.positions import by_position, is_numbered
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.shape import SAMPLE_ROWS, Rows, Shape
from recoeval.formats.tables.splitting import FENCE, SEPARATORS, SPACES, split_line

_SAMPLE_BYTES = 256 * 1024


def sniff(data: bytes, schema: Schema, origin: str) -> Shape:
    head = data[: data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)].decode()
    numbered = enumerate(head.split("\n"), 1)
    filled = ((n, line) for n, line in numbered if line.strip() and not line.startswith(FENCE))
    sample = list(islice(filled, SAMPLE_ROWS))
    readings: dict[str, Rows] = {}
    for separator in SEPARATORS:
        if separator == SPACES or separator in head:
            rows = [(n, split_line(line[: 4 * _SAMPLE_BYTES], separator)) for n, line in sample]
            readings[separator] = [row for row in rows if any(row[1])]
    if not all(readings.values()):
        raise InputError(f"the {schema.what} file is empty", origin, "check what wrote it")
    shape = find_shape(readings, schema, origin)
    if len(shape.names) > limits.MAX_COLUMNS:
        raise InputError(f"more than {limits.MAX_COLUMNS:,} columns", origin, "use a list column")
    if len(shape.names) == 1 and shape.separator == SPACES:
        return replace(shape, separator="\t")
    return shape


def find_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> Shape:
    """`readings` holds the first rows with their line numbers, as each separator splits them."""
    if schema.positions:
        return by_position(readings, schema, origin)
    headed = [
        shape
        for separator, rows in readings.items()
        for shape in with_header(separator, rows, schema)
    ]
    if headed:
        best = max(headed, key=lambda shape: shape.merit)
        schema.assign(best.names, f"{origin}, line {best.header_line}")
        return best
    readings = {
        separator: [row for row in rows if not row[1][0].startswith("#")] or rows
        for separator, rows in readings.items()
    }
    bare = [
        shape
        for separator, rows in readings.items()
        for shape in without_header(separator, rows, schema)
    ]
    if bare and not schema.chosen:
        best = max(bare, key=lambda shape: shape.merit)
        line, first = readings[best.separator][0]
        # As data, the header 0,1,2,3 of pandas would be one more user.
        if (
            best.form == "table"
            and best.separator != SPACES
            and len(first) > 3
            and first[0]
            and is_numbered(first)
        ):
            return replace(best, header_line=line, numbered=True)
        refuse_short_lists(best, readings[best.separator], schema, origin)
        return under_unknown_header(best, readings[best.separator], schema, origin)
    raise _no_shape(readings, schema, origin)


def _no_shape(readings: Mapping[str, Rows], schema: Schema, origin: str) -> InputError:
    def promise(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int, int]:
        separator, line, cells = candidate
        usual = Counter(len(row) for _, row in readings[separator]).most_common(1)[0][0]
        is_even = len(cells) == usual > 1
        return is_even * (1 + len(schema.match(cells))), separator != SPACES, -line, len(cells)

    candidates = [(mark, *row) for mark, rows in readings.items() for row in rows[:10]]
    _, line, cells = max(candidates, key=promise)
    if schema.layouts and not schema.chosen and any(map(is_number, cells)):
        forms = " or ".join(repr(" ".join(r or "_" for r in one)) for one in schema.layouts[:3])
        fix = f"write each line as {forms}, or add a header row that names the columns"
        if schema.setting:
            chosen = " ".join(f"{schema.setting}.{role}=N" for role in schema.required)
            fix = f"name the columns by position, from 1, with {chosen}; or {fix}"
        return InputError(
            f"found {len(cells)} columns and no header, which fits no layout of the {schema.what}",
            f"{origin}, line {line}",
            fix,
        )
    try:
        schema.assign(cells, f"{origin}, line {line}")
    except InputError as error:
        return error
    return schema.lacks(schema.required[0], cells, f"{origin}, line {line}")
