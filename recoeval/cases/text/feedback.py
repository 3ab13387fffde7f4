"""Reads users' feedback as numbers: thumbs, booleans and words as 1 or 0, and stars as they are."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from recoeval.cases.text.records import FileRecord, unpacked

_GOOD = """
    👍 up thumbsup thumbup upvote upvoted true yes y good great excellent positive pos like liked
    helpful useful satisfied happy correct resolved accepted +
"""
_BAD = """
    👎 down thumbsdown thumbdown downvote downvoted false no n bad poor terrible negative neg
    dislike disliked unhelpful nothelpful useless notuseful unsatisfied dissatisfied notsatisfied
    unhappy incorrect wrong unresolved rejected
"""
_WORDS = {
    **dict.fromkeys(_GOOD.split(), 1.0),
    **dict.fromkeys(_BAD.split(), 0.0),
    **dict.fromkeys(("neutral", "mixed", "ok", "okay"), 0.5),
    **dict.fromkeys(("", "nan", "na", "n/a", "null", "none", "unrated", "nofeedback"), math.nan),
}
_NUMBER = re.compile(r"([-+]?\d+(?:[.,]\d+)?)\s*(?:stars?|[★⭐]|(?:/|out of)\s*\d+)?")
# Spaces, separators, and the marks of an emoji's style and skin tone.
_FILLERS = re.compile("[\\s_:\ufe0f\U0001f3fb-\U0001f3ff-]")


def ratings_in(records: Sequence[FileRecord], is_named: bool) -> tuple[list[float], list[str]]:
    """Return each record's rating, or NaN where it has none, and any observation.

    A column that mostly holds other text has comments, unless the user named it.
    """
    ratings = [_rating(record.values.get("feedback")) for record in records]
    unread = [record for record, own in zip(records, ratings, strict=True) if own is None]
    if not unread:
        return [own for own in ratings if own is not None], []
    if is_named or len(unread) <= sum(not math.isnan(own) for own in ratings if own is not None):
        cause = f"the feedback is {str(unread[0].values['feedback'])[:40]!r}"
        raise unread[0].error("feedback", cause, "write a number, up or down, or leave it empty")
    remark = (
        f"Column {unread[0].names['feedback']!r} holds no ratings, so feedback was not measured; "
        "case.columns.feedback names another."
    )
    return [math.nan] * len(records), [remark]


def _rating(cell: Any) -> float | None:
    """Return a cell's rating, NaN if it is empty, or None if it cannot be read."""
    if isinstance(value := unpacked(cell), Mapping):
        keys = [key for key in ("score", "rating", "value", "thumbs", "stars") if key in value]
        if value and not keys:
            return None
        value = next((value[key] for key in keys if value[key] is not None), None)
    text = str(value).strip().casefold()
    if number := _NUMBER.fullmatch(text):
        return float(number[1].replace(",", "."))
    word = _FILLERS.sub("", text)
    return float(len(word.rstrip("☆"))) if re.fullmatch("[★⭐]+☆*", word) else _WORDS.get(word)
