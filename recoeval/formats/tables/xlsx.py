"""A sheet of an Excel workbook."""

import io
import re
import zipfile
import zlib
from functools import cache

import fastexcel
import polars as pl

from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.tables.cells import choose
from recoeval.formats.tables.grids import read_grid
from recoeval.formats.tables.parts import choose_part
from recoeval.formats.tables.schema import Schema
from recoeval.formats.tables.table import Table

_COLUMN = re.compile(rb'\sr="([A-Z]{1,4})\d')
_ROW = re.compile(rb'\sr="[A-Z]*(\d{1,10})"')
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def read_xlsx(data: bytes, part: str | None, schema: Schema, origin: str) -> Table:
    try:
        _check_size(data, origin)
        book = fastexcel.read_excel(data)
        cells = cache(lambda name: _cells(book, name))

        def fits(name: str) -> bool:
            try:
                return read_grid(cells(name), schema, origin).named
            except InputError:
                return False

        names = book.sheet_names
        if part is None:
            names = [name for name in names if cells(name)] or names[:1]
        name = choose_part(names, part, fits, "sheet", origin)
        columns = cells(name)
    except (fastexcel.FastExcelError, *_DAMAGED) as error:
        cause = f"cannot read the workbook: {(str(error).splitlines() or [''])[0]}"
        raise InputError(cause, origin, "save it again as .xlsx or CSV") from None
    return read_grid(columns, schema, origin if len(names) == 1 else f"{origin}#{name}")


def _cells(book: fastexcel.ExcelReader, name: str) -> list[pl.Series]:
    """As text. fastexcel prints nine decimals, so the digits come from a second reading."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return [
        choose(text.cast(pl.Float64, strict=False) != number, number.cast(pl.String), text)
        for text, number in zip(texts, numbers, strict=True)
    ]


def _check_size(data: bytes, origin: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError("this is an archive, not a table", origin, "unpack it")
        if sum(part.file_size for part in archive.infolist()) > limits.max_unpacked_bytes(
            len(data)
        ):
            raise limits.unpacks_too_far(
                origin, len(data), "if the file is not damaged, save it as CSV"
            )
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _check_extent(archive.read(name), origin)


def _check_extent(sheet: bytes, origin: str) -> None:
    """One far cell makes the reader hold every cell up to it."""
    letters = max(set(_COLUMN.findall(sheet)), key=lambda name: (len(name), name), default=b"A")
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    height = max(map(int, set(_ROW.findall(sheet))), default=1)
    if width * height > limits.MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet spans more than {limits.MAX_SHEET_CELLS:,} cells",
            f"{origin}, up to {letters.decode()}{height}",
            "delete stray cells far from the table, or save it as CSV",
        )
