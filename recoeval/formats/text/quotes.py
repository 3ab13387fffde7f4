"""Text in the form in which a quote is looked for, and its length in words."""

import html
import re

from recoeval.formats.text.words import UNSPACED, folded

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


def plain(text: str) -> str:
    """Letters and digits alone: a quote loses line breaks and Markdown, and gains curly quotes."""
    return re.sub(r"[\W_]+", "", folded(text))


def plain_forms(text: str) -> tuple[str, str]:
    """As written, and as rendered from Markdown."""
    written, rendered = plain(text), html.unescape(_UNSEEN.sub("", text))
    return written, written if rendered == text else plain(rendered)


def word_starts(text: str) -> list[int]:
    """Words lie between spaces. In a script without spaces, each character is one."""
    return [word.start() for word in re.finditer(_WORD, text)]


def word_count(text: str) -> int:
    return len(text.split() if text.isascii() else re.findall(_WORD, text))
