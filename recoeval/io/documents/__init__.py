"""The text of an HTML, PDF or Word file, as Markdown with its headings."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from recoeval.io.text import MAX_DOCUMENT_CHARACTERS, read_bytes
from recoeval.model.errors import InputError, missing_extra

_READERS = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "web_pages"),
    ".pdf": "pdf_files",
    ".docx": "word_files",
}
RICH_SUFFIXES = tuple(_READERS)


@dataclass(frozen=True)
class RichText:
    """The text of a document.

    `title` is the one in the file's properties. `scanned_pages` are pictures without text.
    """

    text: str
    title: str = ""
    scanned_pages: tuple[int, ...] = ()


def reader_of(path: Path) -> Callable[[bytes, str], RichText]:
    """The reader for this kind of file. Raises InputError where its library is missing."""
    suffix = path.suffix.lower()
    try:
        module = importlib.import_module(f"{__package__}.{_READERS[suffix]}")
    except ImportError:
        missing = missing_extra(f"a {suffix} file", "documents")
        raise InputError(missing.cause, str(path), missing.fix) from None
    read: Callable[[bytes, str], RichText] = module.read
    return read


def read_rich_text(path: Path) -> RichText:
    """Read a document. One that is locked, damaged, too large or without text is an InputError."""
    found = reader_of(path)(read_bytes(path), str(path))
    check_size(len(found.text), str(path))
    if not found.text.strip():
        if found.scanned_pages:
            raise InputError("the file is a scan without text", str(path), "run OCR on it")
        raise InputError("the file holds no text", str(path), "save it with its text, or remove it")
    return found


def check_size(characters: int, place: str) -> None:
    if characters > MAX_DOCUMENT_CHARACTERS:
        cause = f"the file holds over {MAX_DOCUMENT_CHARACTERS:,} characters of text"
        raise InputError(cause, place, "split it into several files")


def one_line(text: str) -> str:
    """Remove soft hyphens, control characters and runs of spaces."""
    return " ".join(re.sub("[\x00-\x08\x0e-\x1b\xad\u200b\ufeff\ufffe]", "", text).split())


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {text}"
