"""A drafted question, and the reasons for which one is dropped."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from recoeval.formats.text.quotes import plain
from recoeval.formats.text.words import content_terms, is_unspaced, words

DIRECT, PARAPHRASED, CLOZE = "direct", "paraphrased", "cloze"
TWO_DOCUMENT, UNANSWERABLE = "two-document", "unanswerable"

_SAME_FROM = 0.8
_COPIED_WORDS, _COPIED_SHARE, _SHORTEST_COPY = 7, 0.7, 5
_NEEDS_ITS_PASSAGE = re.compile(
    r"(?i)\b(?:the|this|both) (?:(?:first|second|given|above) )?(?:passage|excerpt)s?\b"
    r"|\b(?:in|to) (?:the|this) (?:text|context|document)\s*[,?]"
)


class DroppedError(Exception):
    """Its text completes "N drafts were dropped, because ..."."""


@dataclass(frozen=True)
class Draft:
    """`quotes` are pairs of a document's id and words from it."""

    kind: str
    question: str
    answer: str = ""
    quotes: tuple[tuple[str, str], ...] = ()


def check_wording(question: str, answer: str, passages: Iterable[str]) -> None:
    if len(asked := words(question, pairs=False)) < 3 or not content_terms(question):
        raise DroppedError("the question is empty or too short")
    if _NEEDS_ITS_PASSAGE.search(question):
        raise DroppedError("the question makes sense only beside its passage")
    # A choice between two things has to name its answer.
    if answer and _spaced(words(answer, pairs=False)) in _spaced(asked) and "or" not in asked:
        raise DroppedError("the question gives its answer away")
    # Two characters of a script without spaces make about one word.
    longest = _COPIED_WORDS * (2 if any(map(is_unspaced, asked)) else 1)
    size = min(longest, max(_SHORTEST_COPY, round(_COPIED_SHARE * len(asked))), len(asked))
    runs = [_spaced(asked[at : at + size]) for at in range(len(asked) - size + 1)]
    for text in (_spaced(words(passage, pairs=False)) for passage in passages):
        if any(run in text for run in runs):
            raise DroppedError("the question copies its passage")


def _spaced(tokens: list[str]) -> str:
    return f" {' '.join(tokens)} "


class Asked:
    """The questions so far, to tell a near-duplicate from a new one."""

    def __init__(self) -> None:
        self._terms: list[set[str]] = []
        self._facts: set[tuple[str, ...]] = set()

    def add(self, question: str, answers: Iterable[str], quotes: Iterable[str]) -> None:
        self._terms.append(set(content_terms(question)))
        quoted = sorted(map(plain, quotes))
        self._facts |= {(plain(answer), *quoted) for answer in answers if quoted}

    def add_new(self, draft: Draft) -> None:
        terms, quotes = set(content_terms(draft.question)), [text for _, text in draft.quotes]
        is_same_fact = (plain(draft.answer), *sorted(map(plain, quotes))) in self._facts
        if is_same_fact or any(len(terms & o) >= _SAME_FROM * len(terms | o) for o in self._terms):
            raise DroppedError("another question is nearly the same")
        self.add(draft.question, [draft.answer], quotes)
