"""Values that came from the environment and must reach no file and no message.

They are hidden in what is written, and never in what is measured.
"""

import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

HIDDEN = "[hidden]"
_SHORTEST = 6  # Hiding "1" or "true" would garble every message and protect nothing.
# Servers that need no key are given one made of such words: `ollama`, `sk-no-key-required`.
_PLACEHOLDER = re.compile(
    r"(?:(?:sk|api|key|no|not|none|null|empty|needed|required|used|unused|ignored|dummy|fake|test"
    r"|any|anything|whatever|placeholder|local|ai|ollama|lm|studio|vllm|llama|cpp|x)[-_. ]?)+",
    re.IGNORECASE,
)
_LONGEST_PLACEHOLDER = 32
_known: set[str] = set()


def spellings(secret: str) -> set[str]:
    """As it is, in a URL, and in JSON."""
    return {secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1]}


def remember_secret(value: str) -> None:
    value = value.strip()
    is_placeholder = len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value)
    if len(value) >= _SHORTEST and not is_placeholder:
        _known.update(spellings(value))


def known_secrets() -> frozenset[str]:
    return frozenset(_known)


@lru_cache(maxsize=8)
def pattern_of(secrets: frozenset[str]) -> re.Pattern[str]:
    """Matches any of them, and the longest where one begins another."""
    longest_first = sorted(secrets, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def scrub(text: str) -> str:
    return pattern_of(known_secrets()).sub(HIDDEN, text) if _known else text


def scrub_data(value: Any) -> Any:
    """`scrub` on each string of JSON data."""
    if not _known:
        return value
    if isinstance(value, dict):
        return {scrub(key): scrub_data(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(scrub_data, value))
    return scrub(value) if isinstance(value, str) else value
