"""A folder of text or Markdown files. A file's id is its path inside the folder."""

import logging
import os
import re
import unicodedata
from pathlib import Path

from recoeval.cases.text.documents import Document, distinct
from recoeval.core.errors import InputError
from recoeval.formats.text.decoding import cannot_read, read_text

logger = logging.getLogger(__name__)

SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
_UNREAD_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".html", ".htm")
_FRONT_MATTER = re.compile(r"---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_TITLE_KEY = re.compile(r"""^title:[ \t]*(["']?)(.+?)\1[ \t]*$""", re.MULTILINE)
_HEADING = re.compile(r"#{1,6}[ \t]+(.+?)(?:[ \t]+#+)?[ \t]*(?:\n|$)|(.+)\n(?:==+|--+)[ \t]*\n")


def read_folder(folder: Path, questions: Path) -> tuple[list[Document], list[str]]:
    """With observations. The file of questions is no document, even where it lies inside."""
    files = _visible_files(folder)
    texts = [
        f for f in files if f.suffix.lower() in SUFFIXES and f.resolve() != questions.resolve()
    ]
    if not texts:
        fix = f"put {', '.join(SUFFIXES)} files there, or set case.corpus to a file of documents"
        raise InputError("the folder holds no text or Markdown file", str(folder), fix)
    observations = []
    if unread := [file for file in files if file.suffix.lower() in _UNREAD_DOCUMENTS]:
        are, were = ("files are", "were") if unread[1:] else ("file is", "was")
        observations.append(f"{len(unread):,} {are} not text or Markdown, and {were} left out.")
        logger.warning("%s One is %s; convert them to include them.", observations[0], unread[0])
    return distinct(_document(file, folder) for file in texts), observations


def _visible_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise cannot_read(Path(error.filename), error)

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        is_new = (real := Path(parent).resolve()) not in visited
        visited.add(real)
        folders[:] = sorted(n for n in folders if is_new and n[0] != "." and n != "node_modules")
        files += [Path(parent, name) for name in sorted(names) if is_new and name[0] != "."]
    return files


def _document(file: Path, folder: Path) -> Document:
    # macOS stores accents apart from their letters, and questions are typed with them joined.
    name = os.fsencode(file.relative_to(folder).as_posix()).decode(errors="replace")
    name = unicodedata.normalize("NFC", name)
    text, title = read_text(file).strip(), ""
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :].strip()
        title = key[2] if (key := _TITLE_KEY.search(front[1])) else ""
    if not title and (heading := _HEADING.match(text)):
        title, text = heading[1] or heading[2], text[heading.end() :].strip() or text
    return Document(name, title or re.sub(r"[-_]+", " ", Path(name).stem), text, str(file))
