"""A corpus of documents from a table, from JSON or from a folder."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recoeval.cases.text.records import Record, json_in, records_from, table_records, text_of
from recoeval.core.corpus import Corpus, Field
from recoeval.core.errors import InputError
from recoeval.core.ids import Ids, tie_order
from recoeval.formats.tables.schema import Schema
from recoeval.formats.text.json_text import pairs_of

logger = logging.getLogger(__name__)

DOCUMENTS = Schema(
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
_KEYED = replace(DOCUMENTS, required=("id", "text"), layouts=(("id", "text"),), text="text")


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    place: str
    fields: Mapping[str, Any] = field(default_factory=dict)


def read_documents(path: Path) -> list[Document]:
    """Distinct documents in tie order."""
    values = json_in(path)
    if values is not None and len(values) == 1 and _is_sentences_by_title(values[0][1]):
        pairs = pairs_of(values[0][1])
        return named(titled(title, text, f"{path}, entry {title!r}") for title, text in pairs)
    if values and isinstance(first := values[0][1], dict) and _is_one_document(first):
        records = records_from(values, DOCUMENTS)
    else:
        try:
            records = table_records(path, _KEYED)
        except InputError as error:
            try:
                records = table_records(path, DOCUMENTS)
            except InputError:
                raise error from None
    documents = [_document(record) for record in records]
    if not any(document.id for document in documents):
        return named(documents)
    return distinct(documents)


def _is_sentences_by_title(value: Any) -> bool:
    """HotpotQA's corpus."""
    if not isinstance(value, dict) or not value or DOCUMENTS.fits(list(value)[:3]):
        return False
    return all(
        isinstance(text, list) and all(isinstance(part, str) for part in text)
        for text in value.values()
    )


def _is_one_document(value: dict[str, Any]) -> bool:
    at = DOCUMENTS.match(list(value)).get("text")
    return at is not None and not isinstance(list(value.values())[at], dict | list)


def _document(record: Record) -> Document:
    others = {key: value for key, value in record.values.items() if key not in DOCUMENTS.roles}
    if isinstance(metadata := others.get("metadata"), Mapping):
        del others["metadata"]
        others = {**metadata, **others}
    name, title, text = map(record.text, ("id", "title", "text"))
    return Document(name, title, text, record.place, others)


def titled(title: Any, text: Any, place: str) -> Document:
    """A passage without an id. Its text may be a list of sentences."""
    if isinstance(text, list):
        text = " ".join(filter(None, (text_of(part, "sentence", place) for part in text)))
    return Document("", text_of(title, "title", place), text_of(text, "text", place), place)


def named(documents: Iterable[Document]) -> list[Document]:
    """The title is the id. Where it repeats, a hash of the text follows, so order plays no part."""
    unique = {(document.title, document.text): document for document in documents}
    repeats = Counter(title for title, _ in unique)
    return distinct(
        replace(document, id=title if title and repeats[title] == 1 else hashed_id(title, text))
        for (title, text), document in unique.items()
    )


def hashed_id(prefix: str, text: str) -> str:
    return f"{prefix}#{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def distinct(documents: Iterable[Document]) -> list[Document]:
    by_id: dict[str, Document] = {}
    for document in documents:
        if not document.id:
            raise InputError("the document has no id", document.place, "give it one")
        first = by_id.setdefault(document.id, document)
        if first is not document and replace(document, place=first.place) != first:
            raise InputError(
                f"two different documents have the id {document.id!r}",
                f"{first.place} and {document.place}",
                "give each its own id",
            )
    found = list(by_id.values())
    return [found[at] for at in tie_order(list(by_id)).tolist()]


def corpus_of(documents: Sequence[Document], origin: Path) -> tuple[Corpus, list[str]]:
    """With observations. `documents` are distinct and in tie order."""
    empty = [document for document in documents if not document.text]
    if len(empty) == len(documents):
        raise InputError("every document is empty", str(origin), "check what wrote the corpus")
    observations = []
    if empty:
        have = "has" if len(empty) == 1 else "have"
        observations.append(f"{len(empty):,} of {len(documents):,} documents {have} no text.")
        shown = "; ".join(f"{document.id!r} ({document.place})" for document in empty[:3])
        logger.warning("%s Fill in or remove each empty document: %s", observations[0], shown)
    corpus = Corpus(
        Ids(document.id for document in documents),
        tuple(document.title for document in documents),
        tuple(document.text for document in documents),
        _fields(documents),
    )
    return corpus, observations


def _fields(documents: Sequence[Document]) -> dict[str, Field]:
    """Further columns, which constraints may name."""
    if not any(document.fields for document in documents):
        return {}
    from recoeval.formats.tables.reader import read_table

    rows = [{**document.fields, "id": document.id} for document in documents]
    table = read_table(rows, Schema("corpus", {"id": ("id",)}, required=("id",)))
    columns = {name: table.inferred(name) for name in table.others if name != "title"}
    return {name: column for name, column in columns.items() if column is not None}
