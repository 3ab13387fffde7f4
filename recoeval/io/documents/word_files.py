"""A Word file's body, as it reads with all tracked changes accepted."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import docx

from recoeval.io.documents import RichText, heading, one_line
from recoeval.io.text import max_unpacked_bytes, unpacks_too_far
from recoeval.model.errors import InputError

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# A text box is stored twice, the second time for older programs.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_UNREAD = frozenset({f"{_W}del", f"{_W}moveFrom", f"{_W}pPr", _FALLBACK})
_MARKS = {f"{_W}{tag}": " " for tag in ("tab", "br", "cr", "p")} | {f"{_W}noBreakHyphen": "-"}
_ENCRYPTED = b"\xd0\xcf\x11\xe0"


def read(data: bytes, place: str) -> RichText:
    if data.startswith(_ENCRYPTED):
        cause = "the file is locked with a password, or is an old .doc"
        raise InputError(cause, place, "save it as .docx without a password")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > max_unpacked_bytes(len(data)):
            raise unpacks_too_far(place, len(data), "split it into several files")
        document = docx.Document(io.BytesIO(data))
        levels = {style.style_id: _level(style) for style in document.styles}
        text = "\n\n".join(filter(None, _blocks(document.element.body, levels)))
        has_pictures = bool(document.element.body.xpath(".//w:drawing"))
        title = one_line(document.core_properties.title or "")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, lxml and python-docx share no base class.
        cause = f"the Word file is damaged ({type(error).__name__})"
        raise InputError(cause, place, "save it again as .docx") from None
    # python-docx makes up this title for a file that has no properties.
    title = "" if title == "Word Document" else title
    return RichText(text, title, (1,) if has_pictures and not text else ())


def _level(style: Any) -> int | None:
    """A heading's level, 0 for body text, and None for an entry of the table of contents."""
    for _ in range(10):
        name = (getattr(style, "name", None) or "").lower()
        if found := re.fullmatch(r"heading (\d)|title", name):
            return int(found[1] or 1)
        if name.startswith("toc "):
            return None
        style = getattr(style, "base_style", None)
    return 0


def _blocks(parent: Any, levels: Mapping[str, int | None]) -> Iterator[str]:
    for child in parent:
        if child.tag == f"{_W}p":
            level, text = levels.get(child.style, 0), one_line(_text(child))
            if level is not None and text:
                yield heading(level, text) if level else text
        elif child.tag == f"{_W}tr":
            cells = (one_line(_text(cell)) for cell in child)
            yield " | ".join(filter(None, cells))
        elif child.tag not in _UNREAD:
            yield from _blocks(child, levels)


def _text(element: Any) -> str:
    if element.tag == f"{_W}t":
        return element.text or ""
    parts = (_text(child) for child in element if child.tag not in _UNREAD)
    return _MARKS.get(element.tag, "") + "".join(parts)
