"""The whole pipeline: retrieve, judge the evidence, search again, then answer or abstain."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import PositiveInt

from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Context, Strategy
from recoeval.core.errors import InputError
from recoeval.core.hashing import Digest
from recoeval.core.provider import Provider
from recoeval.core.settings import LocalPath
from recoeval.formats.text.decoding import read_text

_PROMPTS = Path(__file__).parents[1] / "agent"


class Settings(StrategySettings):
    needs: ClassVar[frozenset[str]] = frozenset({"text", "answering"})
    needs_ranked_candidates: ClassVar[bool] = True
    writes_text: ClassVar[bool] = True

    rounds: PositiveInt
    passages: PositiveInt
    assess_prompt: LocalPath | None = None
    answer_prompt: LocalPath | None = None

    def prompts(self) -> dict[str, str]:
        return {
            "assess_prompt": _prompt(self.assess_prompt or _PROMPTS / "assess.txt"),
            "answer_prompt": _prompt(self.answer_prompt or _PROMPTS / "answer.txt"),
        }

    def identity(self) -> dict[str, Any]:
        hashes = {key: Digest("prompt").texts(text).hex() for key, text in self.prompts().items()}
        return super().identity() | hashes

    def build(self, context: Context) -> Strategy:
        from recoeval.systems.agent.chat import ChatReader
        from recoeval.systems.agent.extractive import ExtractiveReader
        from recoeval.systems.agent.loop import Agent

        provider = context.provider
        chats = type(provider).chat is not Provider.chat
        reader = ChatReader(provider, **self.prompts()) if chats else ExtractiveReader(context)
        return Agent(context, reader, self.rounds, self.passages)

    def further_searches(self) -> int:
        return self.rounds - 1

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        """The last round is not assessed, and one call answers."""
        return {"chat": self.rounds * len(queries)}


def _prompt(path: Path) -> str:
    if not (text := read_text(path).strip()):
        raise InputError("the prompt is empty", str(path), "write the model's instructions there")
    return text
