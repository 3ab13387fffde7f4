"""The whole pipeline: retrieve, judge the evidence, search again, then answer or abstain."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from recoeval.io.text import read_text
from recoeval.model.arrays import Ragged
from recoeval.model.case import Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Strategy
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.hashing import Digest
from recoeval.model.progress import progress
from recoeval.model.provider import Provider
from recoeval.model.settings import LocalPath
from recoeval.systems.saved import SavedRun
from recoeval.systems.text.agent_readers import CitedAnswer, Reader
from recoeval.systems.text.ranking import (
    Passage,
    Rules,
    evidence_of,
    retrieved_passages,
    unknown_candidates,
)

_PROMPTS = Path(__file__).parents[1] / "prompts"

_KEPT_PLACES = 2
_NO_SECOND_SEARCH = "A saved run cannot be asked new queries, so each question had one search."


class AgenticStrategySettings(StrategySettings):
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
        from recoeval.systems.text.agent_readers import ChatReader, ExtractiveReader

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


# Retrieve, assess, search again, answer. All questions go through each step together.


@dataclass
class Inquiry:
    """One question's progress. `found` has each document's place in the list, and its passage."""

    row: int
    searches: list[str]
    found: dict[int, tuple[float, Passage]] = field(default_factory=dict)
    listed: list[int] = field(default_factory=list)
    paths: list[Any] = field(default_factory=list)
    reply: CitedAnswer | None = None
    error: str | None = None
    seconds: float = 0.0


class Agent:
    def __init__(self, context: Context, reader: Reader, rounds: int, passages: int) -> None:
        self._context, self._rules, self._reader = context, Rules(context), reader
        self._rounds, self._passages = rounds, passages

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        assert queries.texts is not None
        inquiries = [Inquiry(row, [text]) for row, text in enumerate(queries.texts)]
        retriever = candidates.retriever
        self._search(inquiries, candidates.fetch)
        rounds = 1 if isinstance(retriever, SavedRun) else self._rounds
        going = inquiries
        for made in range(1, rounds):
            self._each("assessing evidence", self._assess, going)
            going = [inquiry for inquiry in going if len(inquiry.searches) > made]
            if going:
                asked = queries.take(np.array([inquiry.row for inquiry in going]))
                asked = replace(asked, texts=[inquiry.searches[-1] for inquiry in going])
                self._search(going, partial(retriever.retrieve, asked, candidates.depth))
        self._each("answering", self._answer, inquiries)
        remarks = [_NO_SECOND_SEARCH] if rounds < self._rounds else []
        if candidates.fetched is not None:
            remarks += unknown_candidates(self._context.items, candidates.fetched)
        return self._run(inquiries, remarks)

    def _search(self, inquiries: Sequence[Inquiry], retrieve: Callable[[], Run]) -> None:
        started = time.perf_counter()
        try:
            run = retrieve()
        except IncompleteError as error:
            run = Run.failed(len(inquiries), error.one_line())
        seconds = (time.perf_counter() - started) / len(inquiries)
        for at, inquiry in enumerate(inquiries):
            inquiry.seconds += seconds
            inquiry.error = run.errors.get(at)
            self._merge(inquiry, run, at)

    def _merge(self, inquiry: Inquiry, run: Run, at: int) -> None:
        """The first search keeps the top places. Later ones get every third place after."""
        ranked = run.lists.row(at)
        codes = ranked[self._rules.eligible(ranked)].tolist()
        codes = [code for code in codes if code not in inquiry.listed[:_KEPT_PLACES]]
        passages = retrieved_passages(self._context.items, run, at, codes)
        for rank, (code, shown) in enumerate(zip(codes, passages, strict=True)):
            place = rank if len(inquiry.searches) == 1 else _KEPT_PLACES - 0.5 + 2 * rank
            if place < inquiry.found.get(code, (np.inf,))[0]:
                inquiry.found[code] = place, shown
        order = np.array(sorted(inquiry.found, key=lambda code: inquiry.found[code][0]), np.int64)
        inquiry.listed = order[self._rules.select(order, self._context.request.limit)].tolist()
        paths = evidence_of(run, at).get("paths")
        inquiry.paths += (
            [p for p in paths if p not in inquiry.paths] if isinstance(paths, list) else []
        )

    def _each(self, label: str, step: Callable[[Inquiry], None], among: Sequence[Inquiry]) -> None:
        sound = [inquiry for inquiry in among if inquiry.error is None]
        with progress(label, len(sound)) as advance:

            def work(inquiry: Inquiry) -> None:
                started = time.perf_counter()
                try:
                    step(inquiry)
                except IncompleteError as error:
                    inquiry.error = error.one_line()
                inquiry.seconds += time.perf_counter() - started
                advance(1)

            self._context.provider.map(work, sound)

    def _read(self, inquiry: Inquiry) -> list[Passage]:
        return [inquiry.found[code][1] for code in inquiry.listed[: self._passages]]

    def _assess(self, inquiry: Inquiry) -> None:
        search = self._reader.follow_up(inquiry.searches, self._read(inquiry))
        if search is not None and search not in inquiry.searches:
            inquiry.searches.append(search)

    def _answer(self, inquiry: Inquiry) -> None:
        passages = self._read(inquiry)
        inquiry.reply = (
            self._reader.answer(inquiry.searches[0], passages) if passages else CitedAnswer()
        )

    def _run(self, inquiries: Sequence[Inquiry], remarks: list[str]) -> Run:
        return Run(
            Ragged.from_rows([[] if one.error else one.listed for one in inquiries]),
            texts=[one.reply.text if one.reply else None for one in inquiries],
            evidence=[self._evidence(one) for one in inquiries],
            errors={one.row: one.error for one in inquiries if one.error},
            latency_ms=np.array([np.nan if one.error else 1000 * one.seconds for one in inquiries]),
            counts={"searches": sum(len(one.searches) for one in inquiries)},
            observations=[*self._reader.observations(), *remarks],
        )

    def _evidence(self, inquiry: Inquiry) -> dict[str, Any] | None:
        if inquiry.reply is None:
            return None
        return {
            "passages": self._read(inquiry),
            "citations": list(inquiry.reply.citations),
            "abstained": not inquiry.reply.text,
            "searches": inquiry.searches,
            **({"paths": inquiry.paths} if inquiry.paths else {}),
        }
