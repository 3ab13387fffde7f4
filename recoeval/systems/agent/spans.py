"""Narrows a sentence to the few words that a question asks for, where their kind is plain."""

import re

from recoeval.formats.text.words import content_terms
from recoeval.systems.text.entities import capitalised_spans

_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_YEAR = r"(?<!\d)(?:1\d|20)\d\d(?!\d)"
_DATE = rf"(?:\d\d? )?{_MONTH}(?: \d\d?\b,?)?(?: {_YEAR})?|{_YEAR}"
_NUMBER = (
    r"[$€£]?\d+(?:[.,]\d+)*%?(?: (?:million|billion))?"
    r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\b"
)
_KINDS = (
    (r"(?:what|which) year|哪一?年", _YEAR),
    (r"^when\b|\bwhen\W*$|(?:what|which) (?:date|day|month)|何时|什么时候", _DATE),
    (r"how many|what percent|多少|几", _NUMBER),
    (r"how (?:much|long|old|far|tall|high|deep|wide|heavy|fast)", rf"(?:{_NUMBER})(?: [a-z]+)?"),
)
_ASKS_FOR_A_NAME = r"\b(?:who|whom|whose|where|which)\b|\bname|\bcalled\b"


def topic_of(question: str) -> str:
    """The question without words such as "what year", which no answer needs to repeat."""
    return re.sub("|".join(asks for asks, _ in _KINDS), " ", question.lower())


def asks_for_a_figure(question: str) -> bool:
    return topic_of(question) != question.lower()


def answer_span(question: str, sentence: str, given: str) -> str | None:
    """The fitting span nearest to the question's words, unless it only repeats what is `given`."""
    lowered = question.lower()
    if pattern := next((shape for asks, shape in _KINDS if re.search(asks, lowered)), None):
        spans = list(re.finditer(pattern, sentence))
    else:
        spans = capitalised_spans(sentence) if re.search(_ASKS_FOR_A_NAME, lowered) else []
    asked, known = set(content_terms(question)), set(content_terms(given))
    anchors = [w.start() for w in re.finditer(r"\w+", sentence) if asked & {*content_terms(w[0])}]
    new = [span for span in spans if set(content_terms(span[0])) - known]
    nearest = min(new, key=lambda span: sum(abs(span.start() - a) for a in anchors), default=None)
    return nearest[0].rstrip(",") if nearest else None
