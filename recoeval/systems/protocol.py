"""The strategies that pick one candidate for a protocol: `llm_pick` and `bridge_fit`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import Stemmer

from recoeval.io.picks import Pick, folded, item_named, read_pick
from recoeval.io.text import read_text
from recoeval.model.arrays import Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Strategy
from recoeval.model.corpus import Corpus
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.hashing import Digest
from recoeval.model.settings import LocalPath
from recoeval.systems.eligibility import GroupCaps, allowed_items

_CHAT_MODES = ("live", "replay")
_TEMPLATE_NOTE = (
    "No model wrote the explanation: bridge_fit filled a template with the signals that matched, "
    "so the checks of its wording prove nothing."
)
_NO_BRIDGE_NOTE = (
    "The best candidate meets none of one person's wishes. bridge_fit matches words, not meanings: "
    "describe the items and the people in the same terms."
)

_FILLER = frozenset({"a", "an", "and", "bit", "lots", "of", "some", "the", "very", "with"})
_CLAUSE_END = re.compile(r"[,.;:!?()]|\bbut\b")
_NEGATION = re.compile(r"\b(?:no|not|never|nothing|neither|nor|without|hardly)\b|\bnon-|n't\b")
_WORD = re.compile(r"[^\s\-/\"'\u2013\u2014]+")
_Stems = tuple[frozenset[str], frozenset[str]]


@dataclass(frozen=True)
class PickReply:
    """A reply as it came. `item` is None unless it names a candidate that was offered."""

    text: str | None = None
    item: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Fit:
    """The wishes of one person that an item meets, judged by the words that describe it."""

    name: str
    met: tuple[str, ...]
    wishes: int

    @property
    def share(self) -> float:
        return len(self.met) / self.wishes if self.wishes else 0.0


_Ranking = dict[int, list[Fit]]


class PromptedSettings(StrategySettings):
    """Settings with a prompt file, which defaults to prompts/TYPE.txt."""

    writes_text: ClassVar[bool] = True

    prompt: LocalPath | None = None

    def instructions(self) -> str:
        path = self.prompt or Path(__file__).with_name("prompts") / f"{self.type}.txt"
        if not (text := read_text(path).strip()):
            raise InputError(
                "the prompt is empty", str(path), "write the model's instructions there"
            )
        return text

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"prompt": Digest("prompt").texts(self.instructions()).hex()}

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return {"chat": len(queries)}


class LlmPickStrategySettings(PromptedSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"profiles", "text", "chat"})

    shuffle: bool

    def build(self, context: Context) -> Strategy:
        return ModelPick(context, self.instructions(), self.shuffle)


class BridgeFitStrategySettings(PromptedSettings):
    needs: ClassVar[frozenset[str]] = frozenset({"profiles", "text"})

    def uses_provider(self) -> bool:
        return True

    def build(self, context: Context) -> Strategy:
        has_chat = context.provider.mode in _CHAT_MODES
        return BridgeFit(context, self.instructions() if has_chat else None)


@dataclass(frozen=True)
class ModelPick:
    """Has a chat model pick one candidate and explain it, in one call for each query."""

    context: Context
    instructions: str
    shuffle: bool

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        found, requests, rows = candidates.fetch(), queries.texts or (), range(len(queries))
        orders = [_offered(self.context, found, row) for row in rows]
        if self.shuffle:
            for query, order in zip(queries.ids, orders, strict=True):
                self.context.random(f"llm_pick/{query}").shuffle(order)

        def pick(row: int) -> PickReply:
            notes = dict.fromkeys(orders[row], ())
            return _ask(self.context, self.instructions, requests[row], notes)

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


@dataclass(frozen=True)
class BridgeFit:
    """Ranks candidates by the person whom each suits least, and shows a chat model why.

    Without `instructions` there is no chat model, and the first candidate is the pick.
    """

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
        """Order the candidates by their least fit, then the next least, and so on; then by id."""

        people = (queries.profiles or ())[row]["people"]
        items = sorted(_offered(self.context, found, row))
        scored = {item: _fits_of(self.context.items, item, people) for item in items}
        items.sort(key=lambda item: sorted(fit.share for fit in scored[item]), reverse=True)
        return {item: scored[item] for item in items}

    def _reply(self, request: str, ranking: _Ranking) -> PickReply:
        if self.instructions is not None:
            notes = {item: list(map(_note, fits)) for item, fits in ranking.items()}
            return _ask(self.context, self.instructions, request, notes)
        if not ranking:
            return PickReply()
        item, fits = next(iter(ranking.items()))
        title = _title_of(self.context.items, item)
        opening = f"No candidate does more than {title} for the person whom it suits least."
        return PickReply(Pick(title, " ".join([opening, *map(_sentence, fits)])).as_text(), item)

    def _list(self, ranking: _Ranking, reply: PickReply) -> _Ranking:
        """List the pick, then the others by rank. A reply without a pick gives an empty list."""
        if reply.item is None:
            return {}
        order = np.array([reply.item, *(item for item in ranking if item != reply.item)])
        request = self.context.request
        kept = order[GroupCaps(self.context.items, request).select(order, request.limit)]
        return {item: ranking[item] for item in kept.tolist()}


def _least(fits: list[Fit]) -> float:
    return min(fit.share for fit in fits)


def _note(fit: Fit) -> str:
    met = f" ({', '.join(fit.met)})" if fit.met else ""
    return f"fit to {fit.name}: {len(fit.met)} of {fit.wishes} wishes{met}"


def _sentence(fit: Fit) -> str:
    if not fit.met:
        return f"It meets none of {fit.name}'s wishes."
    return f"It meets {len(fit.met)} of {fit.name}'s {fit.wishes} wishes: {', '.join(fit.met)}."


def _evidence(listed: _Ranking) -> dict[str, Any]:
    by_person = list(zip(*listed.values(), strict=True))
    return {
        "signals": {fits[0].name: [fit.share for fit in fits] for fits in by_person},
        "wishes_met": {fits[0].name: [list(fit.met) for fit in fits] for fits in by_person},
    }


def _offered(context: Context, candidates: Run, row: int) -> list[int]:
    allowed = allowed_items(context.items, context.request)
    if candidates.all_eligible:
        return np.flatnonzero(allowed).tolist()
    codes = dict.fromkeys(candidates.lists.row(row).tolist())
    return [code for code in codes if code < len(allowed) and allowed[code]]


def _title_of(corpus: Corpus, item: int) -> str:
    return corpus.titles[item] if corpus.titles else corpus.ids[item]


def _ask(
    context: Context, instructions: str, request: str, notes: Mapping[int, Sequence[str]]
) -> PickReply:
    """Ask the chat model to pick a candidate. Its reply is kept as it came, for the checks.

    `notes` has the candidates in the order shown, each with any further lines about it.
    """
    if not notes:
        return PickReply()
    corpus = context.items
    entries = [_entry(corpus, item, lines) for item, lines in notes.items()]
    messages = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": "\n\n".join([request, "Candidates", *entries])},
    ]
    try:
        text = context.provider.chat(messages, _schema([_title_of(corpus, item) for item in notes]))
    except IncompleteError as error:
        return PickReply(error=error.one_line())
    pick = read_pick(text)
    item = None if pick is None else item_named(corpus, pick.title)
    return PickReply(text, item if item in notes else None)


def _entry(corpus: Corpus, item: int, notes: Sequence[str]) -> str:
    facts = {"description": corpus.texts[item] if corpus.texts else ""}
    for name, column in sorted(corpus.fields.items()):
        value = column.value_of(item)
        if value is not None:
            facts[name] = ", ".join(value) if isinstance(value, list) else str(value)
    lines = [*(f"{name}: {fact}" for name, fact in facts.items() if fact), *notes]
    return "\n".join([f"Title: {_title_of(corpus, item)}", *(f"- {line}" for line in lines)])


def _schema(titles: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            "title": {"type": "string", "enum": titles},
            "description": {"type": "string"},
        },
        "required": ["title", "description"],
        "additionalProperties": False,
    }


def _fits_of(corpus: Corpus, item: int, people: Iterable[Mapping[str, Any]]) -> list[Fit]:
    """Return the item's fit to each person, whose wishes are their taste signals and tone."""
    traits = corpus.fields["traits"].value_of(item) if "traits" in corpus.fields else None
    phrases = [
        *(traits if isinstance(traits, list) else ()),
        corpus.texts[item] if corpus.texts else "",
    ]
    described = _stems(". ".join(phrases))
    found = []
    for person in people:
        wishes: dict[_Stems, str] = {}
        for wish in (*person["signals"], *person["tone"]):
            wishes.setdefault(_stems(wish), wish)
        met = [wish for stems, wish in wishes.items() if _is_met(stems, described)]
        found.append(Fit(person["name"], tuple(met), len(wishes)))
    return found


def _is_met(wish: _Stems, item: _Stems) -> bool:
    """Whether the item meets the wish. For "not scary" it must say so: silence is no evidence."""
    (wanted, unwanted), (affirmed, denied) = wish, item
    return bool(wanted or unwanted) and wanted <= affirmed and unwanted <= denied - affirmed


def _stems(text: str) -> _Stems:
    """The stems of what a text affirms, and of what it denies up to the end of a clause."""
    sides: tuple[list[str], list[str]] = [], []
    for clause in _CLAUSE_END.split(folded(text)):
        for side, part in zip(sides, _NEGATION.split(clause, maxsplit=1), strict=False):
            side.extend(word for word in _WORD.findall(part) if word not in _FILLER)
    stem = Stemmer.Stemmer("english").stemWords
    return frozenset(stem(sides[0])), frozenset(stem(sides[1]))
