"""Ranks candidates by the person whom each suits least, and gives a chat model that evidence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from recoeval.core.arrays import Ragged
from recoeval.core.case import Queries
from recoeval.core.context import Candidates, Context, Strategy
from recoeval.core.run import Run
from recoeval.formats.documents.picks import Pick
from recoeval.systems.eligibility import GroupCaps
from recoeval.systems.protocol.asking import PickReply, PromptedSettings, ask, offered, title_of

if TYPE_CHECKING:
    from recoeval.systems.protocol.fit import Fit

_CHAT_MODES = ("live", "replay")
_Ranking = dict[int, list["Fit"]]
_TEMPLATE_NOTE = (
    "No model wrote the explanation: bridge_fit filled a template with the signals that matched, "
    "so the checks of its wording prove nothing."
)
_NO_BRIDGE_NOTE = (
    "The best candidate meets none of one person's wishes. bridge_fit matches words, not meanings: "
    "describe the items and the people in the same terms."
)


@dataclass(frozen=True)
class BridgeFit:
    """Without `instructions` there is no chat model, and the first candidate is the pick."""

    context: Context
    instructions: str | None

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found, rows = candidates.fetch(), range(len(queries))
        rankings = [self._ranking(queries, found, row) for row in rows]
        requests = queries.texts or ()
        replies = self.context.provider.map(lambda r: self._reply(requests[r], rankings[r]), rows)
        lists = list(map(self._list, rankings, replies))
        observations = [_TEMPLATE_NOTE] if self.instructions is None else []
        if any(not _least(fits) for ranking in rankings for fits in list(ranking.values())[:1]):
            observations.append(_NO_BRIDGE_NOTE)
        overruled = sum(
            bool(listed) and next(iter(listed)) != next(iter(ranking))
            for listed, ranking in zip(lists, rankings, strict=True)
        )
        return Run(
            Ragged.from_rows(
                [list(listed) for listed in lists],
                [list(map(_least, listed.values())) for listed in lists],
            ),
            texts=[reply.text for reply in replies],
            evidence=list(map(_evidence, lists)),
            errors={row: reply.error for row, reply in enumerate(replies) if reply.error},
            counts={} if self.instructions is None else {"overruled_by_model": overruled},
            observations=observations,
        )

    def _ranking(self, queries: Queries, found: Run, row: int) -> _Ranking:
        """By the least fit, then the next least, and so on; then by id."""
        from recoeval.systems.protocol.fit import fits

        people = (queries.profiles or ())[row]["people"]
        items = sorted(offered(self.context, found, row))
        scored = {item: fits(self.context.items, item, people) for item in items}
        items.sort(key=lambda item: sorted(fit.share for fit in scored[item]), reverse=True)
        return {item: scored[item] for item in items}

    def _reply(self, request: str, ranking: _Ranking) -> PickReply:
        if self.instructions is not None:
            notes = {item: list(map(_note, fits)) for item, fits in ranking.items()}
            return ask(self.context, self.instructions, request, notes)
        if not ranking:
            return PickReply()
        item, fits = next(iter(ranking.items()))
        title = title_of(self.context.items, item)
        opening = f"No candidate does more than {title} for the person whom it suits least."
        return PickReply(Pick(title, " ".join([opening, *map(_sentence, fits)])).as_text(), item)

    def _list(self, ranking: _Ranking, reply: PickReply) -> _Ranking:
        """The pick, then the others by rank. A reply that picks nothing is not made up for."""
        if reply.item is None:
            return {}
        order = np.array([reply.item, *(item for item in ranking if item != reply.item)])
        request = self.context.request
        kept = order[GroupCaps(self.context.items, request).select(order, request.limit)]
        return {item: ranking[item] for item in kept.tolist()}


def _least(fits: list["Fit"]) -> float:
    return min(fit.share for fit in fits)


def _note(fit: "Fit") -> str:
    met = f" ({', '.join(fit.met)})" if fit.met else ""
    return f"fit to {fit.name}: {len(fit.met)} of {fit.wishes} wishes{met}"


def _sentence(fit: "Fit") -> str:
    if not fit.met:
        return f"It meets none of {fit.name}'s wishes."
    return f"It meets {len(fit.met)} of {fit.name}'s {fit.wishes} wishes: {', '.join(fit.met)}."


def _evidence(listed: _Ranking) -> dict[str, Any]:
    by_person = list(zip(*listed.values(), strict=True))
    return {
        "signals": {fits[0].name: [fit.share for fit in fits] for fits in by_person},
        "wishes_met": {fits[0].name: [list(fit.met) for fit in fits] for fits in by_person},
    }


class Settings(PromptedSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"profiles", "text"})

    def uses_provider(self) -> bool:
        return True

    def build(self, context: Context) -> Strategy:
        has_chat = context.provider.mode in _CHAT_MODES
        return BridgeFit(context, self.instructions() if has_chat else None)
