"""A folder of documents. A file's id is its path inside the folder."""

import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from recoeval.cases.text.documents import Document, distinct, read_documents
from recoeval.core.errors import InputError
from recoeval.core.own_files import is_own_file, is_page, is_summary
from recoeval.formats.documents.rich_text import RICH_SUFFIXES, read_rich_text, reader_of
from recoeval.formats.text.decoding import cannot_read, read_text

logger = logging.getLogger(__name__)

TEXT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
SUFFIXES = (*TEXT_SUFFIXES, *RICH_SUFFIXES)
_OTHER_SUFFIXES = (".doc", ".odt", ".rtf", ".pptx", ".epub", ".mhtml")
_NAMED_FILES = 20
_FRONT_MATTER = re.compile(r"---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_TITLE_KEY = re.compile(r"""^title:[ \t]*(["']?)(.+?)\1[ \t]*$""", re.MULTILINE)
_HEADING = re.compile(r"#{1,6}[ \t]+(.+?)(?:[ \t]+#+)?[ \t]*(?:\n|$)|(.+)\n(?:==+|--+)[ \t]*\n")


def read_corpus(
    path: Path, questions: Path, wanted: Sequence[str] = ()
) -> tuple[list[Document], list[str]]:
    """A folder, a table of documents, or one document alone. `wanted` are the judged ids."""
    if path.is_dir():
        return read_folder(path, questions)
    if path.suffix.lower() in (*RICH_SUFFIXES, ".md", ".markdown"):
        return _read_files([path], path.parent)
    return read_documents(path, wanted)


def read_folder(folder: Path, questions: Path) -> tuple[list[Document], list[str]]:
    """With observations. The file of questions and the summaries of runs are no documents."""
    files = [file for file in _visible_files(folder) if file.resolve() != questions.resolve()]
    return _read_files([file for file in files if not _is_summary_of_a_run(file)], folder)


def _is_summary_of_a_run(file: Path) -> bool:
    is_own = {"summary.md": is_summary, "summary.html": is_page}.get(file.name)
    return is_own is not None and is_own_file(file, is_own)


def _read_files(files: Sequence[Path], folder: Path) -> tuple[list[Document], list[str]]:
    """An HTML, PDF or Word file that cannot be read is named and left out."""
    documents, left_out, partly_scanned = [], [], []
    for file in files:
        if (suffix := file.suffix.lower()) in TEXT_SUFFIXES:
            documents.append(_document(file, folder, read_text(file)))
        elif suffix in _OTHER_SUFFIXES:
            fix = "save it as PDF, docx, HTML or text"
            left_out.append(InputError(f"{suffix} files are not read", str(file), fix))
        elif suffix in RICH_SUFFIXES and not _is_byproduct(file):
            # A missing library stops the job, or the corpus would depend on the machine.
            reader_of(file)
            try:
                found = read_rich_text(file)
            except InputError as error:
                left_out.append(error)
                continue
            documents.append(_document(file, folder, found.text, found.title))
            if pages := ", ".join(map(str, found.scanned_pages[:10])):
                cause = f"{len(found.scanned_pages):,} of its pages are pictures without text"
                partly_scanned.append(InputError(cause, f"{file}, page {pages}", "run OCR on it"))
    if not documents:
        raise _nothing_read(folder, left_out)
    return distinct(documents), [
        *_named(left_out, "could not be read, and the corpus lacks {them}."),
        *_named(partly_scanned, "had pages that are pictures, which were not read."),
    ]


def _is_byproduct(file: Path) -> bool:
    """Word's lock on an open file, or a frame that a browser saved beside its page."""
    page = file.parent.name.removesuffix("_files")
    is_frame = page != file.parent.name and (file.parent.parent / f"{page}.html").exists()
    return file.name.startswith("~$") or (is_frame and "htm" in file.suffix.lower())


def _nothing_read(folder: Path, left_out: Sequence[InputError]) -> InputError:
    if left_out:
        shown = map(str, left_out[:_NAMED_FILES])
        return InputError("\n\n".join([f"no document in {folder} can be read", *shown]))
    fix = f"put {', '.join(SUFFIXES)} files there, or set case.corpus to a file of documents"
    return InputError("the folder holds no document", str(folder), fix)


def _named(problems: Sequence[InputError], remark: str) -> list[str]:
    """The log names the files, and the observation, which may be posted, counts them."""
    if not problems:
        return []
    files, them = ("files", "them") if problems[1:] else ("file", "it")
    observation = f"{len(problems):,} {files} {remark.format(them=them)}"
    lines = [f"  {p.place}: {p.cause}; {p.fix}" for p in problems[:_NAMED_FILES]]
    more = [f"  and {len(problems) - _NAMED_FILES:,} more"] * (len(problems) > _NAMED_FILES)
    logger.warning("%s", "\n".join([observation, *lines, *more]))
    return [observation]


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


def _document(file: Path, folder: Path, text: str, stored_title: str = "") -> Document:
    # macOS stores accents apart from their letters, and questions are typed with them joined.
    name = os.fsencode(file.relative_to(folder).as_posix()).decode(errors="replace")
    name = unicodedata.normalize("NFC", name)
    text, title = text.strip(), ""
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :].strip()
        title = key[2] if (key := _TITLE_KEY.search(front[1])) else ""
    if not title and (heading := _HEADING.match(text)):
        title, text = heading[1] or heading[2], text[heading.end() :].strip() or text
    title = title or stored_title or re.sub(r"[-_]+", " ", Path(name).stem)
    return Document(name, title, text, str(file))
