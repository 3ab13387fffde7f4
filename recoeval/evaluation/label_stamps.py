"""What a label was given to, as a short text that a spreadsheet leaves alone.

A stamp has a hash of the row's ids, and for an answer also of its text and of its contexts. The
first finds the row again after a spreadsheet has turned the id 007 into 7.
"""

from recoeval.core.canonical import canonical
from recoeval.core.hashing import Digest
from recoeval.core.job import DEFAULT_KEEP
from recoeval.core.secrets import hide, hide_record
from recoeval.measures.contexts import ABOUT_ANSWER_ALONE, ABOUT_CONTEXTS
from recoeval.records.results import Responses


def row_stamp(query: str, item: str | None = None) -> str:
    return "r" + Digest("label").data([query, item]).hex()[:14]


def answer_stamp(query: str, responses: Responses, row: int) -> str:
    evidence = (responses.evidence[row] if responses.evidence else None) or {}
    contexts = evidence.get("passages")
    if contexts is None:
        contexts = responses.items.row(row)[:DEFAULT_KEEP]
    parts = (
        plain_answer(answer_text(responses, row)),
        hide_record({"evidence": canonical(contexts)})["evidence"],
    )
    return "-".join([row_stamp(query), *(Digest("label").data(p).hex()[:8] for p in parts)])


def row_part(stamp: str) -> str:
    return stamp.strip().lower().partition("-")[0]


def still_holds(measure: str, given: str, now: str) -> bool:
    """A label of correctness outlasts a change of contexts, and one of faithfulness does not."""
    read = slice(1, 3)
    if measure in ABOUT_CONTEXTS:
        read = slice(2, 3)
    elif measure in ABOUT_ANSWER_ALONE:
        read = slice(1, 2)
    return given.strip().lower().split("-")[read] == now.split("-")[read]


def answer_text(responses: Responses, row: int) -> str:
    return hide((responses.texts[row] if responses.texts else None) or "")


def plain_answer(text: str) -> str:
    """Without what saving a sheet may change: spaces, line ends and a leading apostrophe."""
    return " ".join(text.split()).lstrip("' ")
