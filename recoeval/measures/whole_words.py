"""Whether a text holds a word or a phrase as a whole: "same" does not name Sam."""

import re
import unicodedata

from recoeval.formats.documents.picks import folded

# Scripts that put no space after a word, so that any of their letters may start or end one.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


def mentions(text: str, phrase: str) -> bool:
    text, phrase = f" {folded(text)} ", folded(phrase)
    starts = (found.start() for found in re.finditer(f"(?={re.escape(phrase)})", text))
    return bool(phrase) and any(
        not _one_word(text[start - 1], phrase[0])
        and not _one_word(phrase[-1], text[start + len(phrase)])
        for start in starts
    )


def _one_word(*letters: str) -> bool:
    return all(
        unicodedata.category(letter)[0] in "LMN"
        and not unicodedata.name(letter, "").startswith(_UNSPACED)
        for letter in letters
    )
