"""Values that came from the environment and must reach no file and no message."""

from urllib.parse import quote

_SHORTEST = 6  # Hiding "1" or "true" would garble every message and protect nothing.
_known: set[str] = set()


def remember_secret(value: str) -> None:
    if len(value) >= _SHORTEST:
        _known.update({value, quote(value, safe="")})


def scrub(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text
