"""Finds names in text without a model: titles, runs of capitalised words, and marked titles."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import dropwhile

from recoeval.io.words import FUNCTION_WORDS, is_unspaced, words

Name = tuple[str, ...]

_CAPITALS = "".join(letter for letter in map(chr, range(0x2000)) if letter.isupper())
_WORD = rf"[{_CAPITALS}][\w'’-]*"
_PARTICLE = "(?:of|the|de|del|da|di|la|le|von|van|der|al) "
_NAME = re.compile(rf"\b{_WORD}(?: (?:{_PARTICLE}){{0,2}}{_WORD})*|《[^《》]{{2,30}}》")
_LONGEST_NAME = 12


def capitalised_spans(text: str) -> list[re.Match[str]]:
    """Find runs of capitalised words. A single word that opens the text does not count."""
    return [span for span in _NAME.finditer(text) if span.start() or not span[0].isalpha()]


def name_of(text: str) -> Name:
    """Normalise a name, so that `The Hobbit (film)` and `hobbit` are equal."""
    plain = re.sub(r"['’]s\b|(?<=\S)\s*[(（][^()（）]*[)）]\s*$", "", text)
    return tuple(dropwhile(FUNCTION_WORDS.__contains__, words(plain, pairs=False)))


def spelled(name: Name) -> str:
    return ("" if all(map(is_unspaced, name)) else " ").join(name)


def subject_of(title: str, text: str) -> Name:
    """What a passage is about: its title, or else a name with which it opens."""
    opening = None if title else _NAME.match(text)
    return name_of(opening[0] if opening else title)


def names_in(texts: Sequence[str], subjects: Iterable[Name]) -> set[Name]:
    """Collect the texts' names. A lone word is one only if the corpus mostly capitalises it."""
    found = {*subjects, *map(name_of, {span for text in texts for span in _NAME.findall(text)})}
    spellings = Counter(word for text in texts for word in re.findall(r"\w+", text))
    lead: Counter[str] = Counter()
    for word, count in spellings.items():
        lead[word.casefold()] += -count if word.islower() else count
    has_capitals = any(word[0].isupper() for word in spellings)
    return {
        name
        for name in found
        if len(name) > 1 or (name and len(name[0]) > 1 and (lead[name[0]] >= 0 or not has_capitals))
    }


class Gazetteer:
    """Finds known names in any letter case."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names = {name for name in names if len(name) <= _LONGEST_NAME}
        self._prefixes = {name[: at + 1] for name in self.names for at in range(len(name))}

    def find(self, text: str, nested: bool = True) -> set[Name]:
        """Return the names in `text`. Without `nested`, one inside a longer one does not count."""
        tokens = tuple(words(re.sub(r"['’]s\b", "", text), pairs=False))
        found: set[Name] = set()
        covered = 0
        for start in range(len(tokens)):
            stops, stop = [], start + 1
            while stop <= len(tokens) and tokens[start:stop] in self._prefixes:
                stops += [stop] if tokens[start:stop] in self.names else []
                stop += 1
            if nested:
                found.update(tokens[start:stop] for stop in stops)
            elif stops and stops[-1] > covered:
                covered = stops[-1]
                found.add(tokens[start:covered])
        return found
