"""How many of a person's wishes an item meets, judged by the words that describe it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import Stemmer

from recoeval.core.corpus import Corpus
from recoeval.formats.documents.picks import folded

_FILLER = frozenset({"a", "an", "and", "bit", "lots", "of", "some", "the", "very", "with"})
_CLAUSE_END = re.compile(r"[,.;:!?()]|\bbut\b")
_NEGATION = re.compile(r"\b(?:no|not|never|nothing|neither|nor|without|hardly)\b|\bnon-|n't\b")
_WORD = re.compile(r"[^\s\-/\"'\u2013\u2014]+")
_Stems = tuple[frozenset[str], frozenset[str]]


@dataclass(frozen=True)
class Fit:
    name: str
    met: tuple[str, ...]
    wishes: int

    @property
    def share(self) -> float:
        return len(self.met) / self.wishes if self.wishes else 0.0


def fits(corpus: Corpus, item: int, people: Iterable[Mapping[str, Any]]) -> list[Fit]:
    """A person's wishes are their taste signals and the tone that they want."""
    traits = corpus.fields["traits"].value_of(item) if "traits" in corpus.fields else None
    phrases = [
        *(traits if isinstance(traits, list) else ()),
        corpus.texts[item] if corpus.texts else "",
    ]
    described = _stems(". ".join(phrases))
    found = []
    for person in people:
        wishes: dict[_Stems, str] = {}
        for wish in (*person["signals"], *person["tone"]):
            wishes.setdefault(_stems(wish), wish)
        met = [wish for stems, wish in wishes.items() if _is_met(stems, described)]
        found.append(Fit(person["name"], tuple(met), len(wishes)))
    return found


def _is_met(wish: _Stems, item: _Stems) -> bool:
    """A wish such as "not scary" needs the item to say so: silence is no evidence."""
    (wanted, unwanted), (affirmed, denied) = wish, item
    return bool(wanted or unwanted) and wanted <= affirmed and unwanted <= denied - affirmed


def _stems(text: str) -> _Stems:
    """The stems of what a text affirms, and of what it denies up to the end of a clause."""
    sides: tuple[list[str], list[str]] = [], []
    for clause in _CLAUSE_END.split(folded(text)):
        for side, part in zip(sides, _NEGATION.split(clause, maxsplit=1), strict=False):
            side.extend(word for word in _WORD.findall(part) if word not in _FILLER)
    stem = Stemmer.Stemmer("english").stemWords
    return frozenset(stem(sides[0])), frozenset(stem(sides[1]))
