"""A PDF's text. PDF marks no headings, so lines in larger type are taken for them."""

import math
import re
import zlib
from collections import Counter
from contextlib import closing, suppress
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from recoeval.io.documents import RichText, check_size, heading, one_line
from recoeval.io.text import max_unpacked_bytes, unpacks_too_far
from recoeval.model.errors import InputError

_HEADING_SCALE = 1.15
_LONGEST_HEADING = 200
_PARAGRAPH_GAP = 1.7
_FEWEST_PAGES_WITH_MARGINS = 3
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


class _Line(NamedTuple):
    text: str
    size: float
    height: float


def read(data: bytes, place: str) -> RichText:
    _check_streams(data, place)
    pages, scanned, characters = [], [], 0
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            title = one_line(document.get_metadata_value("Title"))
            for index in range(len(document)):
                with closing(document[index]) as page, closing(page.get_textpage()) as text:
                    check_size(characters := characters + text.count_chars(), place)
                    pages.append(_lines(text))
                    if not pages[-1] and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned.append(index + 1)
    except (pypdfium2.PdfiumError, UnicodeError) as error:
        if getattr(error, "err_code", None) in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            cause = "the file is locked with a password"
            raise InputError(cause, place, "save a copy without one") from None
        raise InputError("the PDF is damaged", place, "copy or export it again") from None
    lines = [line for page in _without_margins(pages) for line in page]
    return RichText(_markdown(lines), title, tuple(scanned))


def _check_streams(data: bytes, place: str) -> None:
    """Refuse streams that unpack too far, as PDFium unpacks a page whole.

    It never unpacks pictures.
    """
    left, view = max_unpacked_bytes(len(data)), memoryview(data)
    for start in re.finditer(rb">>\s*stream\r?\n", data):
        described = data[max(0, start.start() - 1000) : start.start()].rpartition(b" obj")[2]
        if re.search(rb"/Subtype\s*/Image", described):
            continue
        unpacker, step = zlib.decompressobj(), 1 << 14
        with suppress(zlib.error):
            for at in range(start.end(), len(data), step):
                left -= len(unpacker.decompress(view[at : at + step]))
                if left < 0:
                    raise unpacks_too_far(place, len(data), "export it again")
                if unpacker.eof:
                    break


def _lines(page: Any) -> list[_Line]:
    lines, offset, matrix = [], 0, raw.FS_MATRIX()
    for text in page.get_text_range().split("\n"):
        if cleaned := one_line(text).translate(_LIGATURES):
            indent = len(text) - len(text.lstrip())
            first = max(0, raw.FPDFText_GetCharIndexFromTextIndex(page, offset + indent))
            raw.FPDFText_GetMatrix(page, first, matrix)
            size = raw.FPDFText_GetFontSize(page, first) * math.hypot(matrix.c, matrix.d)
            lines.append(_Line(cleaned, round(size, 1), page.get_charbox(first, loose=True)[1]))
        offset += len(text.encode("utf-16-le")) // 2 + 1
    return lines


def _without_margins(pages: list[list[_Line]]) -> list[list[_Line]]:
    """Drop running heads and page numbers, which would cut the sentences that cross a page."""

    def margins(number: int, page: list[_Line]) -> dict[_Line, set[object]]:
        by_height = sorted(page, key=lambda line: line.height)
        ends = (by_height[0], by_height[-1]) if len(page) > 1 else ()
        return {line: _margin_keys(line, number) for line in ends}

    found = [margins(number, page) for number, page in enumerate(pages)]
    counts = Counter(key for page in found for keys in page.values() for key in keys)
    least, body = max(_FEWEST_PAGES_WITH_MARGINS, len(pages) / 2), _body_size(pages)
    return [
        [
            line
            for line in page
            if line.size >= body * _HEADING_SCALE
            or all(counts[key] < least for key in own.get(line, ()))
        ]
        for page, own in zip(pages, found, strict=True)
    ]


def _margin_keys(line: _Line, page: int) -> set[object]:
    """Return keys that are equal on all pages for a line that repeats or counts the pages."""
    keys: set[object] = {line.text}
    for number in re.finditer(r"\d{1,6}", line.text):
        before, after = line.text[: number.start()], line.text[number.end() :]
        keys.add((before, int(number[0]) - page, after))
        # A chapter's name beside the page number changes, but its place does not.
        keys |= set() if before and after else {(round(line.height), int(number[0]) - page)}
    return keys


def _body_size(pages: list[list[_Line]]) -> float:
    sizes: Counter[float] = Counter()
    for page in pages:
        for line in page:
            sizes[line.size] += len(line.text)
    return sizes.most_common(1)[0][0] if sizes else 0.0


def _continues(last: _Line, line: _Line, body: float) -> bool:
    """Whether a line continues a paragraph. Wide spacing or a bullet must not cut a sentence."""
    is_body = max(last.size, line.size) <= body * _HEADING_SCALE
    if is_body and line.text[0].islower() and last.text[-1] not in ".!?:":
        return True
    return last.size == line.size and last.height - line.height < _PARAGRAPH_GAP * line.size


def _markdown(lines: list[_Line]) -> str:
    blocks: list[list[_Line]] = []
    body = _body_size([lines])
    for line in lines:
        if blocks and _continues(blocks[-1][-1], line, body):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    larger = sorted({line.size for line in lines if line.size > body * _HEADING_SCALE})[::-1]
    texts = []
    for block in blocks:
        text = " ".join(line.text for line in block)
        is_heading = block[0].size in larger and len(text) <= _LONGEST_HEADING
        texts.append(heading(larger.index(block[0].size) + 1, text) if is_heading else text)
    return "\n\n".join(texts)
