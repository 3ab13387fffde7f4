"""A chat model picks one candidate and explains it, in one call for each query."""

from dataclasses import dataclass
from typing import Any, ClassVar

from recoeval.core.arrays import Ragged
from recoeval.core.case import Queries
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.run import Run
from recoeval.systems.protocol.asking import PickReply, PromptedSettings, ask, offered


@dataclass(frozen=True)
class ModelPick:
    context: Context
    instructions: str
    shuffle: bool

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found, requests, rows = candidates.fetch(), queries.texts or (), range(len(queries))
        orders = [offered(self.context, found, row) for row in rows]
        if self.shuffle:
            for query, order in zip(queries.ids, orders, strict=True):
                self.context.random(f"llm_pick/{query}").shuffle(order)

        def pick(row: int) -> PickReply:
            notes = dict.fromkeys(orders[row], ())
            return ask(self.context, self.instructions, requests[row], notes)

        replies = self.context.provider.map(pick, rows)
        return Run(
            Ragged.from_rows([[] if reply.item is None else [reply.item] for reply in replies]),
            texts=[reply.text for reply in replies],
            evidence=list(map(self._evidence, orders, replies)),
            errors={row: reply.error for row, reply in enumerate(replies) if reply.error},
        )

    def _evidence(self, order: list[int], reply: PickReply) -> dict[str, Any]:
        return {
            "presented": [self.context.items.ids[item] for item in order],
            "picked_position": None if reply.item is None else order.index(reply.item) + 1,
        }


class Settings(PromptedSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"profiles", "text", "chat"})

    shuffle: bool

    def build(self, context: Context) -> Strategy:
        return ModelPick(context, self.instructions(), self.shuffle)
