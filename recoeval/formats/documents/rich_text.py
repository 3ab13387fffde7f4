"""The text of an HTML, PDF or Word file, as Markdown with its headings."""

import importlib
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from recoeval.core.errors import InputError
from recoeval.formats import limits
from recoeval.formats.text.decoding import read_bytes

# For each suffix, our module and the library that it needs.
_READERS = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), ("web_pages", "selectolax")),
    ".pdf": ("pdf_files", "pypdfium2"),
    ".docx": ("word_files", "docx"),
}
RICH_SUFFIXES = tuple(_READERS)


@dataclass(frozen=True)
class RichText:
    """`title` is the one in the file's properties. `scanned_pages` are pictures without text."""

    text: str
    title: str = ""
    scanned_pages: tuple[int, ...] = ()


def has_reader(path: Path) -> bool:
    return find_spec(_READERS[path.suffix.lower()][1]) is not None


def read_rich_text(path: Path) -> RichText:
    """Raises InputError for a file that is locked, damaged, too large or without text."""
    reader = importlib.import_module(f"{__package__}.{_READERS[path.suffix.lower()][0]}")
    found: RichText = reader.read(read_bytes(path), str(path))
    check_size(len(found.text), str(path))
    if not found.text.strip():
        if found.scanned_pages:
            raise InputError("the file is a scan without text", str(path), "run OCR on it")
        raise InputError("the file holds no text", str(path), "save it with its text, or remove it")
    return found


def check_size(characters: int, place: str) -> None:
    if characters > limits.MAX_DOCUMENT_CHARACTERS:
        cause = f"the file holds over {limits.MAX_DOCUMENT_CHARACTERS:,} characters of text"
        raise InputError(cause, place, "split it into several files")


def one_line(text: str) -> str:
    """Without soft hyphens, control characters and runs of spaces."""
    return " ".join(re.sub("[\x00-\x08\x0e-\x1b\xad\u200b\ufeff\ufffe]", "", text).split())


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {text}"
