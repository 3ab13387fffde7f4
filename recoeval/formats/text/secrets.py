"""Values that came from the environment and must reach no file and no message."""

from typing import Any
from urllib.parse import quote

_SHORTEST = 6  # Hiding "1" or "true" would garble every message and protect nothing.
_known: set[str] = set()


def remember_secret(value: str) -> None:
    if len(value) >= _SHORTEST:
        _known.update({value, quote(value, safe="")})


def known_secrets() -> frozenset[str]:
    return frozenset(_known)


def scrub(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def scrub_data(value: Any) -> Any:
    """`scrub` on each string of JSON data."""
    if isinstance(value, dict):
        return {scrub(key): scrub_data(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(scrub_data, value))
    return scrub(value) if isinstance(value, str) else value
