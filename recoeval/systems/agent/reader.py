"""What the agent asks of whoever reads its passages: a chat model, or the extractive stand-in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from recoeval.systems.text.passages import Passage


@dataclass(frozen=True)
class CitedAnswer:
    """An empty text is an abstention."""

    text: str = ""
    citations: Sequence[str] = ()


class Reader(Protocol):
    def follow_up(self, searches: Sequence[str], passages: Sequence[Passage]) -> str | None:
        """What to search for next; None if the passages are enough. The question is search 0."""
        ...

    def answer(self, question: str, passages: Sequence[Passage]) -> CitedAnswer: ...

    def observations(self) -> list[str]: ...
