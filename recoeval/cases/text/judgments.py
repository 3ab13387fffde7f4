"""Each question's relevant documents and quotes, found in the corpus."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from recoeval.cases.text.documents import SUFFIXES, TEXT_SUFFIXES, Document, titled
from recoeval.cases.text.questions import Question, Wanted
from recoeval.cases.text.records import text_of
from recoeval.io.literals import printed_list
from recoeval.io.substrings import Substrings
from recoeval.io.words import plain, plain_forms, sentences
from recoeval.model.arrays import Ragged
from recoeval.model.case import Quote
from recoeval.model.errors import InputError, ambiguous, suggest
from recoeval.model.id_matching import explain_mismatch

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 10

Key = TypeVar("Key")

# Another tool's excerpt is in a document if sentences that make up this share of it are.
_LEAST_FOUND = 0.6
_SHORTEST_PART = 12


class Finder:
    """Finds the documents that a judgment names.

    Looking for the id that was meant is slow, so `explains` can turn that off.
    """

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
        """Return the documents that hold an excerpt, if any, and the quote that they hold.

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
        """Find a document by id. A file may also be named by a Windows path, or with no suffix."""
        if name in self._by_id:
            return self._by_id[name]
        path = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        for endings in (("",) * path.lower().endswith(SUFFIXES), TEXT_SUFFIXES, SUFFIXES):
            if found := [self._by_id[path + end] for end in endings if path + end in self._by_id]:
                return found[0] if len(found) == 1 else None
        return None

    def _passage(self, passage: Document, question: Question) -> list[int]:
        """Find a passage. Titles repeat, so the text decides between passages that share one."""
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
        """An index of the texts. A plain quote has no space, so it cannot span two forms."""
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


def with_relevant(questions: list[Question], finder: Finder) -> list[Question]:
    """Take the relevant documents from sources or contexts, where no column names any.

    A `source` may also say where a question came from, and another tool's ids may be those of its
    own chunks, so both must name some document.
    """
    if any(question.relevant for question in questions):
        _refuse_rivals(questions, finder)
        return questions
    ids = [[Wanted(name) for name in q.contexts.ids] for q in questions]
    files = [[Wanted(finder.in_folder(s.name)) for s in q.sources if s.name] for q in questions]
    texts = [
        [Wanted(passage=titled("", text, q.place)) for text in q.contexts.texts] for q in questions
    ]
    for rows in (ids, files):
        if any(finder.knows(wanted.name) for own in rows for wanted in own):
            break
    else:
        rows = [own or named for own, named in zip(texts, ids, strict=True)]
    return [
        replace(question, relevant=tuple(own or passages)) if any(rows) else question
        for question, own, passages in zip(questions, rows, texts, strict=True)
    ]


def _refuse_rivals(questions: Sequence[Question], finder: Finder) -> None:
    """Refuse a vaguely named column of relevant documents if another lists other documents."""
    columns: dict[str, list[str]] = defaultdict(list)
    for question in questions:
        for name, entries in question.rivals.items():
            columns[name] += map(str, entries)
    own, *others = columns or [""]
    rivals = [
        name
        for name in others
        if columns[name] != columns[own]
        and all(map(finder.knows, columns[name]))
        # Counts and years would match numbered documents by chance.
        and not all(map(str.isdigit, columns[name]))
    ]
    if rivals:
        readings = {f"it is {name!r}": {"case.columns.relevant": name} for name in (own, *rivals)}
        rows = [
            " | ".join(f"{n}: {q.rivals.get(n)}" for n in (own, *rivals)) for q in questions[:3]
        ]
        cause = "several columns could list the relevant documents, and they differ"
        raise ambiguous(cause, questions[0].place, readings, rows)


def graded(
    questions: Sequence[Question], finder: Finder, observations: list[str], *, is_pooled: bool
) -> tuple[Ragged, list[tuple[Quote, ...]]]:
    """Return each question's grades by document, and its quotes.

    In a corpus that `is_pooled` from the questions, a context is a document and no quote.
    """
    rows: list[dict[int, float]] = []
    quotes: list[tuple[Quote, ...]] = []
    errors: dict[tuple[str, str], InputError] = {}
    widespread: list[Question] = []
    lacking: list[Question] = []
    for question in questions:
        rows.append({})
        found: list[Quote] = []
        for wanted in () if question.unanswerable else question.relevant or ():
            try:
                codes = finder.codes(wanted, question)
                widespread += [question] if len(codes) > 1 and not wanted.name else []
                for code in codes:
                    _check(finder.documents[code], question, rows[-1].get(code), wanted.grade)
                    rows[-1][code] = wanted.grade
                found += _quotes(wanted, codes, finder, is_pooled or bool(question.contexts.texts))
            except InputError as error:
                errors.setdefault((error.cause, error.place), error)
                finder.explains = len(errors) < _MOST_PROBLEMS
        if not (found or is_pooled) and (among := [c for c, g in rows[-1].items() if g > 0]):
            found = [finder.excerpt(text, among)[1] for text in question.contexts.texts]
            lacking += [question for quote in found if not quote.parts]
        by_words = {plain("".join(quote.parts)): quote for quote in sorted(found)}
        quotes.append(tuple(quote for words, quote in by_words.items() if words))
    _raise_any(list(errors.values()))
    unjudged = [q for q, row in zip(questions, rows, strict=True) if not (row or q.unanswerable)]
    unjudged = [question for question in unjudged if question.expected_tools is None]
    in_several = "in several documents, which all count as relevant"
    score_0 = 'no relevant document, which scores 0 unless marked "unanswerable"'
    left_out = "in no relevant document, which quote_recall leaves out"
    for affected, one, many, remark in (
        (widespread, "quote stands", "quotes stand", in_several),
        (unjudged, "question names", "questions name", score_0),
        (lacking, "context stands", "contexts stand", left_out),
    ):
        if affected:
            observations.append(f"{len(affected):,} {many if affected[1:] else one} {remark}.")
            logger.warning("%s One is at %s.", observations[-1], affected[0].place)
    grades = [[row[code] for code in sorted(row)] for row in rows]
    return Ragged.from_rows([sorted(row) for row in rows], grades), quotes


def _quotes(
    wanted: Wanted, codes: list[int], finder: Finder, skips_passage: bool
) -> Iterator[Quote]:
    if wanted.grade <= 0:
        return
    if wanted.quote:
        yield finder.quote([wanted.quote], codes)
    elif wanted.evidence:
        yield from (finder.excerpt(sentence, codes)[1] for sentence in wanted.evidence)
    elif wanted.passage is not None and not (skips_passage or wanted.passage.title):
        yield finder.excerpt(wanted.passage.text, codes)[1]


def _raise_any(errors: Sequence[InputError]) -> None:
    """Raise one error that counts all problems and shows the first few, if there are any."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        shown = f"; the first {_MOST_PROBLEMS} follow" if len(errors) > _MOST_PROBLEMS else ""
        count = f"{len(errors):,} problems in the questions"
        error = InputError("\n\n".join([count + shown, *map(str, errors[:_MOST_PROBLEMS])]))
        error.brief = f"{count}, such as: {errors[0].one_line()}"
        raise error


def _check(document: Document, question: Question, earlier: float | None, grade: float) -> None:
    if earlier is not None and earlier != grade:
        cause = (
            f"question {question.id!r} gives {document.id!r} the grades {earlier:g} and {grade:g}"
        )
        raise InputError(cause, question.place, "keep one of the two")
    if not document.text and grade > 0:
        cause = f"document {document.id!r} is empty, yet relevant to question {question.id!r}"
        raise InputError(cause, document.place, f"fill it in, or correct {question.place}")


def _parts(cell: str) -> list[str]:
    """Split a table's cell that holds several ids."""
    if isinstance(members := printed_list(cell), list) and members != [cell]:
        return [text_of(member, "relevant id", cell) for member in members]
    separator = next((mark for mark in "|;,\n" if mark in cell), None)
    return [part.strip() for part in cell.split(separator) if part.strip()]
