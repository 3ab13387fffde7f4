"""Finds the documents that a judgment names."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from recoeval.cases.text.documents import Document
from recoeval.cases.text.folders import SUFFIXES
from recoeval.cases.text.questions import Question, Wanted
from recoeval.cases.text.records import text_of
from recoeval.core.errors import InputError, suggest
from recoeval.core.mismatch import explain_mismatch
from recoeval.formats.text.literals import printed_list
from recoeval.formats.text.words import folded

# What Markdown holds and a reader does not see. Emphasis is punctuation, and goes with the rest.
_UNSEEN = re.compile(
    r"""
    !\[[^\[\]]*\]\((?:[^()]|\([^()]*\))*\)  # an image
    | (?<=\])\((?:[^()]|\([^()]*\))*\)      # a link's address
    | (?<=\])\[[^\[\]]*\]                   # a link's reference
    | </?[A-Za-z][\w-]*(?:\s[^<>]*)?/?>     # an HTML tag
    """,
    re.VERBOSE,
)


class Finder:
    """Looking for the id that was meant is slow, so `explains` can turn that off."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.explains = True
        self._documents = documents
        self._by_id = {document.id: code for code, document in enumerate(documents)}

    def codes(self, wanted: Wanted, question: Question) -> list[int]:
        if wanted.passage is not None:
            return self._passage(wanted.passage, question)
        named = self._named(wanted.name, question) if wanted.name or not wanted.quote else None
        if not wanted.quote:
            return named or []
        quote = _plain(wanted.quote)
        among = range(len(self._documents)) if named is None else named
        found = [code for code in among if any(quote in text for text in self._plain_texts[code])]
        if quote and found:
            return found
        where = "any document" if named is None else f"document {wanted.name!r}"
        raise InputError(
            f"question {question.id!r} quotes {wanted.quote[:80]!r}, which is not in {where}",
            question.place,
            "copy the quote from the document; only case, spacing and punctuation may differ",
        )

    def knows(self, name: str) -> bool:
        """Whether this is the id of a document, or a cell of ids that holds one."""
        parts = _parts(name) if re.search(r"[|;,\n]", name) else []
        return any(self._code(part) is not None for part in (name, *parts))

    def _named(self, name: str, question: Question) -> list[int]:
        if (code := self._code(name)) is not None:
            return [code]
        parts = _parts(name)
        codes = [self._code(part) for part in parts]
        if None not in codes:
            return [code for code in codes if code is not None]
        missing = parts[codes.index(None)] if set(codes) != {None} else name
        if not self.explains:
            fix = ""
        elif cause := explain_mismatch([missing], self._by_id):
            fix = f"write the id as the corpus does; the two differ by {cause}"
        elif len(missing.split()) > 3:
            fix = 'if this is a quote, write {"quote": "..."}; otherwise correct the id'
        else:
            nearest = suggest(missing, list(self._by_id)[:20_000])
            fix = nearest if nearest.endswith("?") else "add the document, or correct the id"
        cause = f"question {question.id!r} names the relevant id {missing!r}"
        raise InputError(f"{cause}, which is not in the corpus", question.place, fix)

    def _code(self, name: str) -> int | None:
        """A file may also be named as Windows spells its path, or without its suffix."""
        if name in self._by_id:
            return self._by_id[name]
        path = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        files = [path] if path.lower().endswith(SUFFIXES) else [path + end for end in SUFFIXES]
        found = [self._by_id[file] for file in files if file in self._by_id]
        return found[0] if len(found) == 1 else None

    def _passage(self, passage: Document, question: Question) -> list[int]:
        """Titles repeat, so the text decides between passages that share one."""
        titled = self._by_title.get(passage.title, [])
        same = [code for code in titled if self._documents[code].text == passage.text]
        if not same and passage.text:
            same = self._by_text.get(_plain(passage.text), [])
            same = [code for code in same if code in titled] or same
        if same:
            return same[:1]
        # Only HotpotQA names a passage by its title alone.
        if passage.id and (code := self._by_id.get(passage.id)) is not None:
            return [code]
        if passage.id and len(titled) == 1:
            return titled
        raise InputError(
            f"question {question.id!r} needs the passage {passage.title!r}, "
            "which is not in the corpus",
            question.place,
            "set case.corpus to the passages that belong to these questions",
        )

    @cached_property
    def _plain_texts(self) -> list[tuple[str, ...]]:
        """Each document as written and, where that differs, as rendered from Markdown."""
        texts = (f"{document.title}\n{document.text}" for document in self._documents)
        return [tuple(map(_plain, {text, html.unescape(_UNSEEN.sub("", text))})) for text in texts]

    @cached_property
    def _by_title(self) -> dict[str, list[int]]:
        return self._grouped(lambda document: document.title)

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        return self._grouped(lambda document: _plain(document.text))

    def _grouped(self, key: Callable[[Document], str]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for code, document in enumerate(self._documents):
            groups[key(document)].append(code)
        return groups


def _parts(cell: str) -> list[str]:
    """A table's cell may hold several ids."""
    if isinstance(members := printed_list(cell), list) and members != [cell]:
        return [text_of(member, "relevant id", cell) for member in members]
    separator = next((mark for mark in "|;,\n" if mark in cell), None)
    return [part.strip() for part in cell.split(separator) if part.strip()]


def _plain(text: str) -> str:
    """Letters and digits alone: a quote loses line breaks and Markdown, and gains curly quotes."""
    return re.sub(r"[\W_]+", "", folded(text))
