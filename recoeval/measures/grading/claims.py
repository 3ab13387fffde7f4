"""An answer as the sentences that are checked one by one, and what is said about them."""

import re
from collections.abc import Sequence

from recoeval.formats.text.words import sentences

_LIST_MARKER = re.compile(r"(?m)^\s*(?:\d{1,2}[.)]|[-*•])\s+")


def claims_of(answer: str) -> list[str]:
    """An entry of a list is a sentence, and its number is none."""
    found = sentences(_LIST_MARKER.sub("\n\n", answer))
    return [claim for claim in found if any(map(str.isalnum, claim))] or [answer]


def about_support(unsupported: Sequence[str], total: int) -> str:
    if not unsupported:
        return "Every sentence is supported."
    return "\n".join([f"Unsupported: {len(unsupported)} of {total} sentences.", *unsupported])
