"""Supplied triples: a table with one in each row, or a list of them for each document."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from recoeval.core.corpus import Corpus
from recoeval.core.errors import InputError
from recoeval.formats.tables.schema import Schema
from recoeval.formats.text.decoding import read_text
from recoeval.formats.text.json_text import is_json, json_values

logger = logging.getLogger(__name__)

Triple = tuple[str, str, str]

_PARTS = ("subject", "relation", "object")
_LISTS = ("extracted_triples", "triples")
_TRIPLES = Schema(
    "triples",
    {
        "id": ("doc_id", "document_id", "passage_id", "document", "doc", "id"),
        "subject": ("subject", "head"),
        "relation": ("relation", "predicate"),
        "object": ("object", "tail"),
    },
    required=("id", *_PARTS),
    layouts=(("id", *_PARTS),),
)


def read_triples(path: Path, corpus: Corpus) -> tuple[dict[int, list[Triple]], list[str]]:
    """Each document's sorted triples by its code, and observations about what was left out."""
    titles, texts = corpus.titles or [""] * len(corpus), corpus.texts or ()
    by_content = {_plain(title + texts[code]): code for code, title in enumerate(titles)}
    found: dict[int, set[Triple]] = defaultdict(set)
    malformed = homeless = 0
    for entry, listed in _entries(path):
        code = int(corpus.ids.find([str(entry.get("id", entry.get("_id", "")))])[0])
        if code < 0:
            content = f"{entry.get('title', '')}{entry['text']}" if "text" in entry else None
            code = by_content.get(_plain(content or str(entry.get("passage"))), -1)
        for given in listed:
            if (triple := _triple(given)) is None:
                malformed += 1
            elif code < 0:
                homeless += 1
            else:
                found[code].add(triple)
    if not found:
        fix = "give each triple three parts and the id of a document in the corpus"
        raise InputError("no triple belongs to a document of the corpus", str(path), fix)
    observations = [
        f"{count:,} supplied triples {fault} and were left out."
        for count, fault in ((malformed, "lack three parts"), (homeless, "name no known document"))
        if count
    ]
    for observation in observations:
        logger.warning("%s: %s", path, observation)
    return {code: sorted(triples) for code, triples in found.items()}, observations


def _entries(path: Path) -> Iterator[tuple[Mapping[str, Any], list[Any]]]:
    documents = _listing_documents(path)
    for entry in documents:
        listed: Any = next((entry[key] for key in _LISTS if entry.get(key)), [])
        yield entry, listed if isinstance(listed, list) else [listed]
    if not documents:
        from recoeval.formats.tables.reader import read_table

        table = read_table(path, _TRIPLES)
        for name, *parts in zip(table.ids("id"), *map(table.texts, _PARTS), strict=True):
            yield {"id": name}, [parts]


def _listing_documents(path: Path) -> list[dict[str, Any]]:
    """Records with a list of triples, also inside HippoRAG's `{"docs": [...]}`."""
    try:
        data = read_text(path).encode()
    except InputError:
        return []  # It may be a table that is not text.
    values = [v for _, v in json_values(data, str(path))] if is_json(data, path.name) else []
    if len(values) == 1:
        whole = values[0].get("docs") if isinstance(values[0], dict) else values[0]
        values = whole if isinstance(whole, list) else values
    return [value for value in values if isinstance(value, dict) and value.keys() & _LISTS]


def _triple(given: Any) -> Triple | None:
    parts = [given.get(part) for part in _PARTS] if isinstance(given, dict) else given
    if not isinstance(parts, list) or len(parts) != 3:
        return None
    texts = [str(part).strip() if isinstance(part, str | int | float) else "" for part in parts]
    subject, relation, target = (text.encode(errors="replace").decode() for text in texts)
    return (subject, relation, target) if subject and target else None


def _plain(text: str) -> str:
    return "".join(text.split())
