"""Finds the documents that a response's passages and citations come from, for the hard rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from recoeval.io.substrings import Substrings
from recoeval.io.words import plain, plain_forms, sentences
from recoeval.model.case import Run
from recoeval.model.corpus import Corpus

# A chunk's own id may equal the id of another document, so its document's id comes first.
_NAME_KEYS = ("doc_id", "document_id", "parent_id", "ref_doc_id", "id", "source", "file", "url")
_SUFFIX = re.compile(r"\.[A-Za-z]{2,8}$")
_MARK = re.compile(r"\[([^\[\]]+)\]")
# In letters and digits. A shorter text may stand in a document by chance.
_SHORTEST_TEXT = 20
_LONGEST_NAME, _MOST_WORDS_IN_A_NAME = 500, 8


class Source(NamedTuple):
    """The documents of which one is a passage's or a citation's origin.

    A passage that cannot be traced has none, and `name` says which it is.
    """

    documents: tuple[int, ...]
    name: str = ""


class SourceFinder:
    """Traces passages and citations by their ids, and passages also by their words."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def sources(self, run: Run, row: int) -> Iterator[Source]:
        evidence = (run.evidence[row] if run.evidence is not None else None) or {}
        for number, entry in enumerate(_listed(evidence.get("passages")), 1):
            found = self._traced(entry)
            if entry and not found:
                yield Source((), next(_names(entry, with_text=False), f"passage {number}"))
            yield from found
        marks = _MARK.findall((run.texts[row] if run.texts is not None else None) or "")
        # A number in brackets counts the passages.
        marks = [name.strip() for mark in marks for name in mark.split(",")]
        for entry in (*_listed(evidence.get("citations")), *(m for m in marks if not m.isdigit())):
            yield from self._traced(entry)

    def _traced(self, entry: Any) -> list[Source]:
        if (
            isinstance(entry, str)
            and entry not in self._by_name
            and (held := self._holders(entry, ()))
        ):
            return list(map(Source, held))
        named = next(filter(None, map(self._named, _names(entry))), ())
        text = entry.get("text") if isinstance(entry, Mapping) else None
        holders = self._holders(text, named) if isinstance(text, str) else []
        return [Source(documents) for documents in (named, *holders) if documents]

    def _named(self, name: str) -> tuple[int, ...]:
        """Find a document by its id, a chunk's id such as `a.md#3` or `a_3`, a path or a URL."""
        if name in self._by_name:
            return tuple(self._by_name[name])
        if len(name) > _LONGEST_NAME or len(name.split()) > _MOST_WORDS_IN_A_NAME:
            return ()
        name = name.replace("\\", "/")
        starts = [0, *(mark.end() for mark in re.finditer("/", name))]
        # Words after a space are prose, unless they give a page or a chunk.
        ends = [mark.start() for mark in re.finditer(r"[^\w ]|_| (?=\W*\w*\W*\d+\W*$)|$", name)]
        parts = [
            name[start:end]
            for start in starts
            for end in ends
            if end > start and not (start and name[start:end].isdigit() and "://" not in name)
        ]
        known = [part for part in parts if part in self._by_name]
        return tuple(self._by_name[max(known, key=len)]) if known else ()

    def _holders(self, text: str, named: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Return the documents that hold a text, or else those that hold each of its sentences."""
        if (texts := self._corpus.texts) is None:
            return []
        titles = self._corpus.titles
        if any(text.removeprefix(titles[c] if titles else "").strip() in texts[c] for c in named):
            return []
        for parts in ([text], sentences(text)):
            wanted = (words for words in map(plain, parts) if len(words) >= _SHORTEST_TEXT)
            if found := [tuple(own) for own in map(self._plain_texts.holding, wanted) if own]:
                return found
        # A short document may be a passage as a whole.
        whole = self._by_short_text.get(plain(text))
        return [tuple(whole)] if whole else []

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        """The documents by id. A file also goes by its name alone, and without its suffix."""
        names = defaultdict(list)
        for code, name in enumerate(self._corpus.ids):
            if _SUFFIX.search(name):
                for form in {name, name.rpartition("/")[2]}:
                    names[form].append(code)
                    names[_SUFFIX.sub("", form)].append(code)
        return names | {name: [code] for code, name in enumerate(self._corpus.ids)}

    @cached_property
    def _by_short_text(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for code, text in enumerate(self._corpus.texts or ()):
            if 0 < len(text) < 4 * _SHORTEST_TEXT:
                found[plain(text)].append(code)
        return found

    @cached_property
    def _plain_texts(self) -> Substrings:
        texts = self._corpus.texts or ()
        pairs = zip(self._corpus.titles or [""] * len(texts), texts, strict=True)
        return Substrings(" ".join(set(plain_forms(f"{title}\n{text}"))) for title, text in pairs)


def _names(entry: Any, *, with_text: bool = True) -> Iterator[str]:
    """Yield what may name an entry's document. A bare string is an id or a text."""
    if isinstance(entry, Mapping):
        metadata = entry.get("metadata")
        keys = {**metadata, **entry} if isinstance(metadata, Mapping) else entry
        given = [keys.get(key) for key in _NAME_KEYS]
    else:
        given = [entry] if with_text else []
    return (str(name) for name in given if isinstance(name, str | int))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
