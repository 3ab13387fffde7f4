"""Text as words, terms and sentences, also in scripts that put no spaces between words.

The proxy judge reads text this way too, so a change here needs a new version of that judge.
"""

import html
import re
import threading
import unicodedata
from functools import cache, lru_cache

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul (whose words carry their particles).
UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# `\w` lacks the vowel signs of Hebrew, Arabic and the Indic scripts, and would cut words at them.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_ASCII_WORDS = bytes(
    ord(chr(byte).lower() if chr(byte).isalnum() or chr(byte) == "_" else " ")
    if byte < 128
    else byte
    for byte in range(256)
)
# Lucene's English list, which the published BM25 figures use.
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be but by for if in into is it no not of on or such that the their "
        "then there these they this to was will with",
    )
)
FUNCTION_WORDS = STOP_WORDS | frozenset(
    re.findall(
        r"\w+",
        "about after also am any been before being both can could did do does during each from had "
        "has have he her hers him his how i its many me much must my our she should so some than "
        "them those we were what when where which while who whom whose why would you your "
        "s 什 么 什么 谁 哪 的 了 是 在 吗",
    )
)
_SENTENCE_END = r"""[.!?]["'”’)\]]*\s+(?![a-z])|[。！？।][”」]?\s*|\n\s*\n|\n(?=\s*[-*#|>])"""
_ABBREVIATED = r"(?:\b[A-Z]|\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|vs|al|e\.g|i\.e))\.\s+$"
# A stemmer must not be shared between threads.
_THREAD = threading.local()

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
_WORD = f"[{UNSPACED}]|[^\\s{UNSPACED}]+"

# A dash is a sign unless it joins two words or two numbers, as in "COVID-19" and "5%-10%".
_NUMBER = rf"""
    (?: (?: (?<![^\W{UNSPACED}])(?<![%°)\]–-]) | (?<=\de) ) (?P<sign>[-−–]) (?P<unit>[$€£¥₹]?) )?
    (?P<digits> (?: \d+ | (?<![\w.])(?=\.\d) ) (?: [.,:/⁄]\d+ )* )
"""


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(f"([{UNSPACED}]+)"), re.compile(f"[\\w{_MARKS}]+")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str, pairs: bool = True) -> list[str]:
    """Split text into lower-case words.

    An unspaced script gives its characters, and with `pairs` also each two neighbouring ones.
    """
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    unspaced, word = _patterns()
    found: list[str] = []
    for index, part in enumerate(unspaced.split(folded(text))):
        if index % 2 == 0:
            found += word.findall(part)
        else:
            found += part
            found += [part[at : at + 2] for at in range(len(part) - 1)] if pairs else []
    return found


def around_numbers(text: str) -> list[str]:
    """Split folded text into the parts between numbers and, at the odd positions, the numbers.

    A number keeps its sign, point, colon and fraction bar, each in one spelling, and loses the
    commas between its thousands.
    """
    # Folding alone would turn 1½ into 11/2.
    text = folded(re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text))
    parts, start = [], 0
    for found in re.finditer(_NUMBER, text, re.VERBOSE):
        digits = found["digits"]
        if re.fullmatch(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", digits):
            digits = digits.replace(",", "")
        digits = "0" * digits.startswith(".") + digits.replace(",", ".").replace("⁄", "/")
        between = text[start : found.start()] + (found["unit"] or "")
        parts += [between, "-" * bool(found["sign"]) + digits]
        start = found.end()
    return [*parts, text[start:]]


def is_unspaced(word: str) -> bool:
    return not word.isascii() and _patterns()[0].match(word) is not None


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    if not hasattr(_THREAD, "stemmer"):
        from Stemmer import Stemmer

        _THREAD.stemmer = Stemmer("english", 0)
    stemmed: str = _THREAD.stemmer.stemWord(word)
    return stemmed


def content_terms(text: str) -> list[str]:
    """The stems of the words that say what a text is about."""
    return [stem(word) for word in words(text) if word not in FUNCTION_WORDS]


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Start and stop of each sentence, with the space after it. Together they cover the text."""
    spans, start = [], 0
    for end in re.finditer(_SENTENCE_END, text):
        if not re.search(_ABBREVIATED, text[max(start, end.start() - 8) : end.end()]):
            spans.append((start, end.end()))
            start = end.end()
    return [*spans, (start, len(text))] if start < len(text) else spans


def sentences(text: str) -> list[str]:
    found = (" ".join(text[start:stop].split()) for start, stop in sentence_spans(text))
    return [sentence for sentence in found if sentence]


def plain(text: str) -> str:
    """Keep only letters and digits, the form in which a quote is looked for.

    A quote often loses line breaks and Markdown, and gains curly quotation marks.
    """
    return re.sub(r"[\W_]+", "", folded(text))


def plain_forms(text: str) -> tuple[str, str]:
    """Return the `plain` form of the text as written, and as rendered from Markdown."""
    written, rendered = plain(text), html.unescape(_UNSEEN.sub("", text))
    return written, written if rendered == text else plain(rendered)


def word_starts(text: str) -> list[int]:
    """Return where each word starts. In a script without spaces, each character is a word."""
    return [word.start() for word in re.finditer(_WORD, text)]


def word_count(text: str) -> int:
    return len(text.split() if text.isascii() else re.findall(_WORD, text))
