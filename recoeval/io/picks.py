"""Reads and writes a protocol's response: `{"title": ..., "description": ...}`."""

import re
import unicodedata
from dataclasses import dataclass

import orjson

from recoeval.model.corpus import Corpus

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_APOSTROPHES = str.maketrans("\u2018\u2019", "''")


@dataclass(frozen=True)
class Pick:
    """The item that a system chose. A part that is missing, or is not text, is empty."""

    title: str = ""
    description: str = ""

    def as_text(self) -> str:
        return orjson.dumps({"title": self.title, "description": self.description}).decode()


def folded(text: str) -> str:
    """Normalise letter case, spacing and Unicode form, whose differences a reader overlooks."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_APOSTROPHES).casefold().split())


def read_pick(text: str) -> Pick | None:
    """Parse a response, ignoring a Markdown fence.

    Prose gives None, and broken JSON an empty pick.
    """
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if not text.startswith("{"):
        return None
    try:
        reply = orjson.loads(text)
    except orjson.JSONDecodeError:
        return Pick()
    parts = (reply.get(key) for key in ("title", "description"))
    return Pick(*(part.strip() if isinstance(part, str) else "" for part in parts))


def item_named(corpus: Corpus, name: str) -> int | None:
    """The code of the item with this title, or else with this id."""
    wanted = folded(name)
    for names in (corpus.titles or (), corpus.ids):
        for code, candidate in enumerate(names):
            if folded(candidate) == wanted:
                return code
    return None
