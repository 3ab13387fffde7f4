"""The readers that assess passages and answer for the agent: a chat model, or a stand-in."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from recoeval.io.words import FUNCTION_WORDS, content_terms, is_unspaced, sentences, stem, words
from recoeval.model.case import Message
from recoeval.model.context import Context
from recoeval.model.errors import IncompleteError
from recoeval.model.provider import Provider
from recoeval.systems.text.entities import capitalised_spans
from recoeval.systems.text.ranking import Passage, passage

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_ASSESSMENT = {"enough": _FLAG, "query": _TEXT}
_ANSWER = {"answer": _TEXT, "citations": {"type": "array", "items": _TEXT}, "abstained": _FLAG}
_HISTORY = (
    'The JSON also has "history": the conversation before the question. Use it to understand what '
    "the question refers to. It is no source of facts, and a search must make sense without it."
)

# Shares of the question's weight that the evidence must hold.
_ENOUGH = 0.8
_ANSWERABLE = 0.5
# A term elsewhere in a sentence's passage counts for this much.
_NEARBY = 0.6
# What a second sentence must add, so that one that is nearly as good alone wins.
_WORTH_A_HOP = 0.1
_STAND_IN = (
    "Answers came from an extractive stand-in that copies words from the passages, not from a "
    "language model."
)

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


@dataclass(frozen=True)
class CitedAnswer:
    """An answer and the ids that it cites. An empty text is an abstention."""

    text: str = ""
    citations: Sequence[str] = ()


class Reader(Protocol):
    def follow_up(
        self, searches: Sequence[str], passages: Sequence[Passage], history: Sequence[Message]
    ) -> str | None:
        """What to search for next; None if the passages are enough. The question is search 0."""
        ...

    def answer(
        self, question: str, passages: Sequence[Passage], history: Sequence[Message]
    ) -> CitedAnswer: ...

    def observations(self) -> list[str]: ...


class ChatReader:
    """A chat model as the reader.

    Some servers ignore a schema. Prose is then the answer as it stands, and that is reported.
    """

    def __init__(self, provider: Provider, assess_prompt: str, answer_prompt: str) -> None:
        self._provider = provider
        self._assess_prompt, self._answer_prompt = assess_prompt, answer_prompt
        self._off_schema: list[str] = []

    def follow_up(
        self, searches: Sequence[str], passages: Sequence[Passage], history: Sequence[Message]
    ) -> str | None:
        request = {"question": searches[0], "searches": searches, "passages": passages}
        text, data = self._ask(self._assess_prompt, request, _ASSESSMENT, history)
        enough, query = data.get("enough"), data.get("query")
        if enough is False and isinstance(query, str):
            return query.strip() or None
        if enough is not True:
            self._off_schema.append(text)
        return None

    def answer(
        self, question: str, passages: Sequence[Passage], history: Sequence[Message]
    ) -> CitedAnswer:
        request = {"question": question, "passages": passages}
        text, data = self._ask(self._answer_prompt, request, _ANSWER, history)
        if data.get("abstained") is True:
            return CitedAnswer()
        answer, cited = data.get("answer"), data.get("citations", [])
        if isinstance(answer, str | int | float) and isinstance(cited, list):
            # Citations stay as the model gave them, so that a made-up one is measured.
            return CitedAnswer(str(answer).strip(), list(map(str, cited)))
        if not text.strip():
            raise IncompleteError("the model's reply is empty")
        self._off_schema.append(text)
        return CitedAnswer(text.strip(), re.findall(r"\[([^\[\]\"]+)\]", text))

    def observations(self) -> list[str]:
        remark = (
            f"{len(self._off_schema):,} model replies did not follow the JSON schema: such an "
            "answer was taken as plain text, and such an assessment ended the search."
        )
        return [remark] if self._off_schema else []

    def _ask(
        self,
        instructions: str,
        request: Mapping[str, Any],
        properties: Mapping[str, Any],
        history: Sequence[Message],
    ) -> tuple[str, Mapping[str, Any]]:
        if history:
            instructions, request = f"{instructions}\n\n{_HISTORY}", {"history": history, **request}
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": orjson.dumps(request).decode()},
        ]
        schema = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
        said = self._provider.chat(messages, schema).strip()
        try:
            # Models wrap JSON in a code fence, or put a sentence before it.
            return said, orjson.loads(said[said.index("{") : said.rindex("}") + 1])
        except ValueError:
            if said.removeprefix("```json").lstrip().startswith("{"):
                raise IncompleteError("the model's reply is broken JSON") from None
            return said, {}


@dataclass(frozen=True)
class _Sentence:
    """A sentence of a passage, as it bears on one question.

    `holds` has a strength for each of the question's terms, and `names` are not in the question.
    """

    source: str
    text: str
    title: str
    holds: tuple[float, ...]
    names: tuple[str, ...]


class ExtractiveReader:
    """A reader without a model. It seeks one or two linked sentences with the question's terms."""

    def __init__(self, context: Context) -> None:
        corpus = context.items
        texts = (passage(corpus, code)["text"] for code in range(len(corpus)))
        self._size = len(corpus)
        self._frequencies = context.memo(
            "document frequencies", lambda: Counter(t for x in texts for t in set(content_terms(x)))
        )

    def follow_up(
        self, searches: Sequence[str], passages: Sequence[Passage], history: Sequence[Message]
    ) -> str | None:
        """Search for the words that the best sentence lacks, and the names that it adds."""
        chain, coverage = self._evidence(searches[0], passages)
        if coverage >= _ENOUGH or not chain:
            return None
        terms = self._terms(searches[0])
        for known in (chain[:1], chain):
            found = {t for s in known for t, held in zip(terms, s.holds, strict=True) if held}
            missing = [
                w for w in words(_topic_of(searches[0]), pairs=False) if stem(w) not in found
            ]
            search = " ".join([*(w for w in missing if w not in FUNCTION_WORDS), *known[-1].names])
            if search and search not in searches:
                return search
        return None

    def answer(
        self, question: str, passages: Sequence[Passage], history: Sequence[Message]
    ) -> CitedAnswer:
        chain, coverage = self._evidence(question, passages)
        if coverage < _ANSWERABLE:
            return CitedAnswer()
        citations = [sentence.source for sentence in chain]
        # A question says most about where a chain starts, so the answer is sought at its far end.
        chain.sort(key=lambda sentence: sum(sentence.holds))
        for sentence in chain:
            others = (f"{other.title} {other.text}" for other in chain if other is not sentence)
            if span := _answer_span(question, sentence.text, " ".join([question, *others])):
                return CitedAnswer(span, citations)
        return (
            CitedAnswer()
            if _asks_for_a_figure(question)
            else CitedAnswer(chain[-1].text, citations)
        )

    def observations(self) -> list[str]:
        return [_STAND_IN]

    def _evidence(
        self, question: str, passages: Sequence[Passage]
    ) -> tuple[list[_Sentence], float]:
        terms = self._terms(question)
        weights = [math.log(1 + self._size / (1 + self._frequencies[term])) for term in terms]
        found = [sentence for shown in passages for sentence in _sentences(shown, terms)]
        if not found or not terms:
            return [], 0.0

        def coverage(chain: list[_Sentence]) -> float:
            held = map(max, zip(*(sentence.holds for sentence in chain), strict=True))
            return sum(w * h for w, h in zip(weights, held, strict=True)) / sum(weights)

        ranked = sorted(found, key=lambda sentence: -coverage([sentence]))
        chains = [[ranked[0]]] + [
            [first, second]
            for first in ranked[:3]
            for second in ranked
            if first.source != second.source and _are_linked(first, second)
        ]
        best = max(chains, key=lambda chain: coverage(chain) - _WORTH_A_HOP * len(chain))
        return best, coverage(best)

    def _terms(self, question: str) -> list[str]:
        """Return the question's terms, less unknown character pairs, which straddle two words."""
        terms = dict.fromkeys(content_terms(_topic_of(question)))
        return [t for t in terms if self._frequencies[t] or len(t) == 1 or not is_unspaced(t)]


def _sentences(shown: Passage, terms: Sequence[str]) -> list[_Sentence]:
    title, _, body = shown["text"].partition("\n\n")
    if not body or title.endswith((".", "。")):
        title, body = "", shown["text"]
    nearby, found = set(content_terms(shown["text"])), []
    for text in sentences(body):
        own = set(content_terms(f"{title} {text}"))
        holds = tuple(1.0 if term in own else _NEARBY * (term in nearby) for term in terms)
        spans = dict.fromkeys(span[0] for span in capitalised_spans(text))
        names = tuple(name for name in spans if set(content_terms(name)) - set(terms))
        found.append(_Sentence(shown["id"], text, title, holds, names))
    return found


def _are_linked(first: _Sentence, second: _Sentence) -> bool:
    return any(
        name.removeprefix("The ") in f"{other.title} {other.text}"
        for one, other in ((first, second), (second, first))
        for name in one.names
    )


def _topic_of(question: str) -> str:
    """The question without words such as "what year", which no answer needs to repeat."""
    return re.sub("|".join(asks for asks, _ in _KINDS), " ", question.lower())


def _asks_for_a_figure(question: str) -> bool:
    return _topic_of(question) != question.lower()


def _answer_span(question: str, sentence: str, given: str) -> str | None:
    """Narrow a sentence to the few words that the question asks for, where their kind is plain.

    It takes the span nearest to the question's words that does not only repeat what is `given`.
    """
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
