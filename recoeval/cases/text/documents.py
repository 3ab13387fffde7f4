"""A corpus of documents from a table, from JSON or from a folder."""

import hashlib
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recoeval.cases.text.records import (
    FileRecord,
    are_records,
    json_in,
    records_from,
    table_records,
    text_of,
)
from recoeval.io.documents import RICH_SUFFIXES, read_rich_text, reader_of
from recoeval.io.own_files import is_own_file, is_page, is_summary
from recoeval.io.tables.schema import Schema, is_id_name
from recoeval.io.text import cannot_read, pairs_of, read_text
from recoeval.model.corpus import Corpus, Field
from recoeval.model.errors import InputError
from recoeval.model.id_matching import Match, choose
from recoeval.model.ids import Ids, tie_order

logger = logging.getLogger(__name__)

_DOCUMENTS = Schema(
    "corpus",
    {
        "text": (
            *("text", "contents", "content", "body", "page_content", "paragraph_text"),
            *("passage", "abstract", "document", "context"),
        ),
        "id": ("id", "doc_id", "document_id", "corpus_id", "passage_id", "docno", "pid", "key"),
        "title": ("title", "heading", "headline", "name"),
    },
    required=("text",),
)
# As a table of lines or a mapping from ids, a corpus always has its ids.
_KEYED = replace(_DOCUMENTS, required=("id", "text"), layouts=(("id", "text"),), text="text")

TEXT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
SUFFIXES = (*TEXT_SUFFIXES, *RICH_SUFFIXES)
_OTHER_SUFFIXES = (".doc", ".odt", ".rtf", ".pptx", ".epub", ".mhtml")
_NAMED_FILES = 20
_NAME_THE_ID = "name another column with case.columns.corpus_id=NAME"
_FRONT_MATTER = re.compile(r"---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_TITLE_KEY = re.compile(r"""^title:[ \t]*(["']?)(.+?)\1[ \t]*$""", re.MULTILINE)
_HEADING = re.compile(r"#{1,6}[ \t]+(.+?)(?:[ \t]+#+)?[ \t]*(?:\n|$)|(.+)\n(?:==+|--+)[ \t]*\n")


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    place: str
    fields: Mapping[str, Any] = field(default_factory=dict)


def read_corpus(
    path: Path,
    questions: Path,
    wanted: Sequence[str] = (),
    columns: Mapping[str, str | None] | None = None,
) -> tuple[list[Document], list[str]]:
    """Read a folder, a table of documents, or one document. `wanted` are the judged ids."""
    if path.is_dir():
        return read_folder(path, questions)
    if path.suffix.lower() in (*RICH_SUFFIXES, ".md", ".markdown"):
        return _read_files([path], path.parent)
    return read_documents(path, wanted, columns)


def read_documents(
    path: Path, wanted: Sequence[str] = (), columns: Mapping[str, str | None] | None = None
) -> tuple[list[Document], list[str]]:
    """Read a file as distinct documents in tie order, with observations.

    `wanted` are the judged ids.
    """
    setting = None if columns is None else "case.columns.corpus_"
    schema, values = _DOCUMENTS.naming(columns, setting), json_in(path) or []
    if len(values) == 1 and not schema.chosen and _is_sentences_by_title(values[0][1]):
        pairs = pairs_of(values[0][1])
        return named(titled(title, text, f"{path}, entry {title!r}") for title, text in pairs), []
    if are_records(values, schema, "text"):
        records = records_from(values, schema, str(path))
    else:
        try:
            records = table_records(path, _KEYED.naming(columns, setting))
        except InputError as error:
            try:
                records = table_records(path, schema)
            except InputError:
                raise error from None
    records, notes = _on_wanted_ids(records, set() if "id" in schema.chosen else set(wanted), path)
    documents = [_document(record) for record in records]
    if not any(document.id for document in documents):
        return named(documents), notes
    return distinct(documents), notes


def corpus_of(documents: Sequence[Document], origin: Path) -> tuple[Corpus, list[str]]:
    """Return a corpus and observations. `documents` must be distinct and in tie order."""
    empty = [document for document in documents if not document.text]
    if len(empty) == len(documents):
        raise InputError("every document is empty", str(origin), "check what wrote the corpus")
    observations = []
    if empty:
        have = "has" if len(empty) == 1 else "have"
        observations.append(f"{len(empty):,} of {len(documents):,} documents {have} no text.")
        shown = "; ".join(f"{document.id!r} ({document.place})" for document in empty[:3])
        logger.warning("%s Fill in or remove each empty document: %s", observations[-1], shown)
    corpus = Corpus(
        Ids(document.id for document in documents),
        tuple(document.title for document in documents),
        tuple(document.text for document in documents),
        _fields(documents),
    )
    return corpus, observations


def titled(title: Any, text: Any, place: str) -> Document:
    """Make a passage without an id. Its text may be a list of sentences."""
    if isinstance(text, list):
        text = " ".join(filter(None, (text_of(part, "sentence", place) for part in text)))
    return Document("", text_of(title, "title", place), text_of(text, "text", place), place)


def named(documents: Iterable[Document]) -> list[Document]:
    """Use titles as ids. A repeated title gets a hash of the text, so order plays no part."""
    unique = {(document.title, document.text): document for document in documents}
    repeats = Counter(title for title, _ in unique)
    return distinct(
        replace(document, id=title if title and repeats[title] == 1 else hashed_id(title, text))
        for (title, text), document in unique.items()
    )


def hashed_id(prefix: str, text: str) -> str:
    return f"{prefix}#{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def distinct(documents: Iterable[Document]) -> list[Document]:
    """Return each document once, in tie order, and refuse two different ones with one id."""
    by_id: dict[str, Document] = {}
    for document in documents:
        if not document.id:
            raise InputError(
                "the document has no id", document.place, f"{_NAME_THE_ID}; or give it one"
            )
        first = by_id.setdefault(document.id, document)
        if first is not document and replace(document, place=first.place) != first:
            raise InputError(
                f"two different documents have the id {document.id!r}",
                f"{first.place} and {document.place}",
                f"{_NAME_THE_ID}; or give each its own id",
            )
    found = list(by_id.values())
    return [found[at] for at in tie_order(list(by_id)).tolist()]


def _on_wanted_ids(
    records: list[FileRecord], wanted: set[str], path: Path
) -> tuple[list[FileRecord], list[str]]:
    """Of several columns that could be the id, take the one that holds the judged ids."""
    if not records or not wanted:
        return records, []
    first = records[0]
    own = first.names.get("id", "title")
    keys = {own: "id" if "id" in first.values else "title"}
    for name, value in first.values.items():
        is_candidate = (
            _DOCUMENTS.is_usual("id", name) or is_id_name(name) or "id" not in first.values
        )
        if name not in _DOCUMENTS.roles and is_candidate and isinstance(value, str | int | float):
            keys[name] = name
    if len(keys) == 1:
        return records, []
    columns = {name: [_plain_id(record, key) for record in records] for name, key in keys.items()}
    matches = [
        Match(name, count, count / len(wanted), name == own or _DOCUMENTS.is_usual("id", name))
        for name, ids in columns.items()
        if name == own or (ids != columns[own] and all(ids) and len(set(ids)) == len(ids))
        for count in [len(wanted.intersection(ids))]
    ]
    if not any(match.count for match in matches[1:]):
        return records, []
    best = choose(matches, "corpus_id", str(path), first.schema.setting and "case.columns")
    note = f"Column {best.name!r} of the corpus is read as the id, because it holds the judged ids."
    logger.warning("%s: %s", path, note)
    if best.name == own:
        return records, [note]
    return [
        replace(r, values={k: v for k, v in r.values.items() if k != best.name} | {"id": name})
        for r, name in zip(records, columns[best.name], strict=True)
    ], [note]


def _plain_id(record: FileRecord, key: str) -> str:
    return "" if isinstance(record.values.get(key), Mapping | list) else record.text(key)


def _is_sentences_by_title(value: Any) -> bool:
    """Recognise the form of HotpotQA's corpus."""
    if not isinstance(value, dict) or not value or _DOCUMENTS.fits(list(value)[:3]):
        return False
    return all(
        isinstance(text, list) and all(isinstance(part, str) for part in text)
        for text in value.values()
    )


def _document(record: FileRecord) -> Document:
    others = {key: value for key, value in record.values.items() if key not in _DOCUMENTS.roles}
    if isinstance(metadata := others.get("metadata"), Mapping):
        del others["metadata"]
        others = {**metadata, **others}
    name, title, text = map(record.text, ("id", "title", "text"))
    return Document(name, title, text, record.place, others)


def _fields(documents: Sequence[Document]) -> dict[str, Field]:
    """Read the further columns, which constraints may name."""
    if not any(document.fields for document in documents):
        return {}
    from recoeval.io.tables.reader import read_table

    rows = [{**document.fields, "id": document.id} for document in documents]
    table = read_table(rows, Schema("corpus", {"id": ("id",)}, required=("id",)))
    columns = {name: table.inferred(name) for name in table.others if name != "title"}
    return {name: column for name, column in columns.items() if column is not None}


def read_folder(folder: Path, questions: Path) -> tuple[list[Document], list[str]]:
    """Read a folder, except the file of questions and the summaries of runs.

    A file's id is its path inside the folder.
    """
    files = [file for file in _visible_files(folder) if file.resolve() != questions.resolve()]
    return _read_files([file for file in files if not _is_summary_of_a_run(file)], folder)


def _is_summary_of_a_run(file: Path) -> bool:
    is_own = {"summary.md": is_summary, "summary.html": is_page}.get(file.name)
    return is_own is not None and is_own_file(file, is_own)


def _read_files(files: Sequence[Path], folder: Path) -> tuple[list[Document], list[str]]:
    """Read files as documents. An unreadable HTML, PDF or Word file is named and left out."""
    documents, left_out, partly_scanned = [], [], []
    for file in files:
        if (suffix := file.suffix.lower()) in TEXT_SUFFIXES:
            documents.append(_file_as_document(file, folder, read_text(file)))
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
            documents.append(_file_as_document(file, folder, found.text, found.title))
            if pages := ", ".join(map(str, found.scanned_pages[:10])):
                cause = f"{len(found.scanned_pages):,} of its pages are pictures without text"
                partly_scanned.append(InputError(cause, f"{file}, page {pages}", "run OCR on it"))
    if not documents:
        raise _nothing_read(folder, left_out)
    return distinct(documents), [
        *_file_notes(left_out, "could not be read, and the corpus lacks {them}."),
        *_file_notes(partly_scanned, "had pages that are pictures, which were not read."),
    ]


def _is_byproduct(file: Path) -> bool:
    """Recognise Word's lock on an open file, or a frame that a browser saved beside its page."""
    page = file.parent.name.removesuffix("_files")
    is_frame = page != file.parent.name and (file.parent.parent / f"{page}.html").exists()
    return file.name.startswith("~$") or (is_frame and "htm" in file.suffix.lower())


def _nothing_read(folder: Path, left_out: Sequence[InputError]) -> InputError:
    if left_out:
        shown = map(str, left_out[:_NAMED_FILES])
        return InputError("\n\n".join([f"no document in {folder} can be read", *shown]))
    fix = f"put {', '.join(SUFFIXES)} files there, or set case.corpus to a file of documents"
    return InputError("the folder holds no document", str(folder), fix)


def _file_notes(problems: Sequence[InputError], remark: str) -> list[str]:
    """Log the files' names, and return only a count, since an observation may be posted."""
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


def _file_as_document(file: Path, folder: Path, text: str, stored_title: str = "") -> Document:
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
