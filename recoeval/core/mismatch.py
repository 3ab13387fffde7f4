"""Simple causes for two sets of ids that should meet and do not."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

logger = logging.getLogger(__name__)

_SPELLING = "letter case, character width or a trailing point or .0"
_CAUSES: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("leading zeros", lambda text: re.sub(r"(?<!\d)0+(?=\d)", "", text)),
    ("letter case", str.casefold),
    ("character width", lambda text: unicodedata.normalize("NFKC", text)),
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


def plain_spellings(ids: Sequence[str]) -> list[str]:
    """One spelling for ids that differ only in case, width or zeros. One long text is quickest."""
    joined = "\n".join(["", *ids, ""])
    if joined.count("\n") != len(ids) + 1:
        return plain_spellings([identifier.replace("\n", " ") for identifier in ids])
    plain = unicodedata.normalize("NFKC", joined).casefold()
    plain = re.sub(r"\n0+(?=\d+\n)", "\n", re.sub(r"\.0*\n", "\n", plain))
    return plain.split("\n")[1:-1]


def lookalike_notes(ids: Iterable[str], what: str) -> list[str]:
    """Warns of distinct ids that may be meant as one. `what` is such as "user ids".

    Codes such as 007 and 7 are often meant as two, so zeros in front give no observation.
    """
    ids = list(ids)
    plain = plain_spellings(ids)
    if plain == ids or len(counts := Counter(plain)) == len(ids):
        return []
    groups: dict[str, list[str]] = {}
    for key, one in zip(plain, ids, strict=True):
        if counts[key] > 1:
            groups.setdefault(key, []).append(one)
    padded, spelled = list[list[str]](), list[list[str]]()
    for group in groups.values():
        (padded if all(one.isascii() and one.isdigit() for one in group) else spelled).append(group)
    notes = []
    for twins, cause in ((padded, "leading zeros"), (spelled, _SPELLING)):
        if twins:
            count = sum(map(len, twins))
            note = f"{count:,} {what} differ from another only in {cause}, and count as different."
            logger.warning("%s See %r and %r.", note, *twins[0][:2])
            notes += [note] if twins is spelled else []
    return notes


def count_lookalikes(unmatched: Sequence[str], others: Sequence[str]) -> int:
    """How many of `unmatched` are among `others` in another spelling."""
    known = set(plain_spellings(others))
    return sum(key in known for key in plain_spellings(unmatched))


def mismatch_notes(
    unmatched: Sequence[str], others: Sequence[str], what: str, other: str
) -> list[str]:
    """Warns of ids that miss those of another file by their spelling alone."""
    if not (cause := explain_mismatch(unmatched, others)):
        return []
    count = max(1, count_lookalikes(unmatched, others))
    note = f"{count:,} {what} differ from those of {other} only in spelling, and do not match."
    logger.warning("%s Some differ only by %s.", note, cause)
    return [note]
