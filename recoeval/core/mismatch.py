"""Simple causes for two sets of ids that should meet and do not."""

import re
from collections.abc import Callable, Iterable

_CAUSES: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("leading zeros", lambda text: re.sub(r"(?<!\d)0+(?=\d)", "", text)),
    ("letter case", str.casefold),
    ("a trailing .0", lambda text: re.sub(r"\.0+$", "", text)),
    ("surrounding spaces or quotes", lambda text: text.strip().strip("\"'").strip()),
)


def _all_causes(text: str) -> str:
    for _, normalise in reversed(_CAUSES):
        text = normalise(text)
    return text


def explain_mismatch(left: Iterable[str], right: Iterable[str]) -> str | None:
    """Words such as "leading zeros ('007' against '7')", if ids of the two differ only by that."""
    left, right = list(left), list(right)
    for cause, normalise in (*_CAUSES, ("zeros, letter case or a trailing .0", _all_causes)):
        originals = {normalise(identifier): identifier for identifier in left}
        for identifier in right:
            twin = originals.get(normalise(identifier))
            if twin is not None and twin != identifier:
                return f"{cause} ({twin!r} against {identifier!r})"
    return None
