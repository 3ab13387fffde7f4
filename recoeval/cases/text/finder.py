"""Finds the documents that a judgment names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from recoeval.cases.text.documents import Document
from recoeval.cases.text.folders import SUFFIXES, TEXT_SUFFIXES
from recoeval.cases.text.questions import Question, Wanted
from recoeval.cases.text.records import text_of
from recoeval.cases.text.substrings import Substrings
from recoeval.core.case import Quote
from recoeval.core.errors import InputError, suggest
from recoeval.core.id_matching import explain_mismatch
from recoeval.formats.text.literals import printed_list
from recoeval.formats.text.quotes import plain, plain_forms
from recoeval.formats.text.words import sentences

Key = TypeVar("Key")

# Another tool's excerpt is in a document if sentences that make up this share of it are.
_LEAST_FOUND = 0.6
_SHORTEST_PART = 12


class Finder:
    """Looking for the id that was meant is slow, so `explains` can turn that off."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.explains = True
        self.documents = documents
        self._by_id = {document.id: code for code, document in enumerate(documents)}

    def codes(self, wanted: Wanted, question: Question) -> list[int]:
        if wanted.passage is not None:
            return self._passage(wanted.passage, question)
        named = self._named(wanted.name, question) if wanted.name or not wanted.quote else None
        if not wanted.quote:
            return named or []
        if found := self._holding(wanted.quote, named):
            return found
        where = "any document" if named is None else f"document {wanted.name!r}"
        raise InputError(
            f"question {question.id!r} quotes {wanted.quote[:80]!r}, which is not in {where}",
            question.place,
            "copy the quote from the document; only case, spacing and punctuation may differ",
        )

    def excerpt(self, text: str, among: Sequence[int] | None = None) -> tuple[list[int], Quote]:
        """The documents that hold it, if any.

        Another tool read the files in its own way, so page numbers or front matter may be in it.
        """
        if codes := self._holding(text, among):
            return codes, self.quote([text], codes)
        held = defaultdict(list)
        for sentence in sentences(text):
            if len(plain(sentence)) >= _SHORTEST_PART:
                for code in self._holding(sentence, among):
                    held[code].append(sentence)
        best: list[str] = max(held.values(), key=lambda own: len("".join(own)), default=[])
        if not best or len(plain("".join(best))) < _LEAST_FOUND * len(plain(text)):
            return [], Quote(())
        codes = sorted(code for code, own in held.items() if own == best)
        return codes, self.quote(best, codes)

    def quote(self, parts: Iterable[str], codes: Iterable[int]) -> Quote:
        return Quote(tuple(parts), tuple(self.documents[code].id for code in codes))

    def _holding(self, text: str, among: Sequence[int] | None) -> list[int]:
        quote = plain(text)
        return self._plain_texts.holding(quote, among) if quote else []

    def in_folder(self, path: str) -> str:
        """The id of a file that is named by its path from some folder above the corpus."""
        steps = re.split(r"[/\\]", path)
        ends = ("/".join(steps[at:]) for at in range(len(steps)))
        is_file = path.lower().endswith(SUFFIXES)
        return next((end for end in ends if is_file and self._code(end) is not None), path)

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
        for endings in (("",) * path.lower().endswith(SUFFIXES), TEXT_SUFFIXES, SUFFIXES):
            if found := [self._by_id[path + end] for end in endings if path + end in self._by_id]:
                return found[0] if len(found) == 1 else None
        return None

    def _passage(self, passage: Document, question: Question) -> list[int]:
        """Titles repeat, so the text decides between passages that share one."""
        same = self._by_content.get((passage.title, passage.text))
        if not same and passage.text:
            same = self._by_text.get(plain(passage.text), [])
            same = [code for code in same if self.documents[code].title == passage.title] or same
        if same:
            return same[:1]
        # Only HotpotQA names a passage by its title alone.
        if passage.id and (code := self._by_id.get(passage.id)) is not None:
            return [code]
        if passage.id and len(titled := self._by_title.get(passage.title, [])) == 1:
            return titled
        if not passage.id and (holding := self.excerpt(passage.text)[0]):
            return holding
        raise InputError(
            f"question {question.id!r} needs the passage "
            f"{passage.title or passage.text[:80]!r}, "
            "which is not in the corpus",
            question.place,
            "set case.corpus to the passages that belong to these questions",
        )

    @cached_property
    def _plain_texts(self) -> Substrings:
        """A plain quote has no space, so it cannot span two forms of a document."""
        forms = (plain_forms(f"{one.title}\n{one.text}") for one in self.documents)
        return Substrings(" ".join(dict.fromkeys(own)) for own in forms)

    @cached_property
    def _by_content(self) -> dict[tuple[str, str], list[int]]:
        return self._grouped(lambda document: (document.title, document.text))

    @cached_property
    def _by_title(self) -> dict[str, list[int]]:
        return self._grouped(lambda document: document.title)

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        return self._grouped(lambda document: plain(document.text))

    def _grouped(self, key: Callable[[Document], Key]) -> dict[Key, list[int]]:
        groups = defaultdict(list)
        for code, document in enumerate(self.documents):
            groups[key(document)].append(code)
        return groups


def _parts(cell: str) -> list[str]:
    """A table's cell may hold several ids."""
    if isinstance(members := printed_list(cell), list) and members != [cell]:
        return [text_of(member, "relevant id", cell) for member in members]
    separator = next((mark for mark in "|;,\n" if mark in cell), None)
    return [part.strip() for part in cell.split(separator) if part.strip()]
