"""`strategy=agentic`: retrieve, assess the evidence, search again, then answer or abstain."""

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
from recoeval.model.case import Message, Queries, Run
from recoeval.model.components import StrategySettings
from recoeval.model.context import Candidates, Context, Strategy
from recoeval.model.errors import IncompleteError, InputError
from recoeval.model.hashing import Digest
from recoeval.model.progress import progress
from recoeval.model.provider import Provider
from recoeval.model.settings import LocalPath
from recoeval.systems.saved import SavedRun
from recoeval.systems.text.agent_readers import ChatReader, CitedAnswer, ExtractiveReader, Reader
from recoeval.systems.text.ranking import (
    Passage,
    Rules,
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
        provider = context.provider
        chats = type(provider).chat is not Provider.chat
        reader = ChatReader(provider, **self.prompts()) if chats else ExtractiveReader(context)
        return Agent(context, reader, self.rounds, self.passages)

    def further_searches(self) -> int:
        return self.rounds - 1

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        """Count one call to assess each round but the last, and one to answer."""
        return {"chat": self.rounds * len(queries)}


@dataclass
class _Question:
    """One question's progress.

    `found` has each passage with its place, by its document and, for a chunk, its text. `passages`
    are those of the listed documents, best first.
    """

    row: int
    history: Sequence[Message]
    searches: list[str]
    found: dict[tuple[int, str], tuple[float, Passage]] = field(default_factory=dict)
    passages: list[tuple[int, str]] = field(default_factory=list)
    listed: list[int] = field(default_factory=list)
    paths: list[Any] = field(default_factory=list)
    reply: CitedAnswer | None = None
    error: str | None = None
    seconds: float = 0.0


class Agent:
    """Takes all questions through each step together."""

    def __init__(self, context: Context, reader: Reader, rounds: int, passages: int) -> None:
        self._context, self._reader = context, reader
        self._rounds, self._passages = rounds, passages

    def select(self, queries: Queries, candidates: Candidates) -> Run:
        assert queries.texts is not None
        questions = [
            _Question(row, queries.messages_before(row), [text])
            for row, text in enumerate(queries.texts)
        ]
        retriever, rules = candidates.retriever, Rules(self._context, queries)
        self._search(questions, rules, candidates.fetch)
        rounds = 1 if isinstance(retriever, SavedRun) else self._rounds
        going = questions
        for made in range(1, rounds):
            self._each("assessing evidence", self._assess, going)
            going = [question for question in going if len(question.searches) > made]
            if going:
                asked = queries.take(np.array([question.row for question in going]))
                asked = replace(asked, texts=[question.searches[-1] for question in going])
                self._search(going, rules, partial(retriever.retrieve, asked, candidates.depth))
        self._each("answering", self._answer, questions)
        remarks = [_NO_SECOND_SEARCH] if rounds < self._rounds else []
        if candidates.fetched is not None:
            remarks += unknown_candidates(self._context.items, candidates.fetched)
        return self._run(questions, remarks)

    def _search(
        self, questions: Sequence[_Question], rules: Rules, retrieve: Callable[[], Run]
    ) -> None:
        started = time.perf_counter()
        try:
            run = retrieve()
        except IncompleteError as error:
            run = Run.failed(len(questions), error.one_line())
        seconds = (time.perf_counter() - started) / len(questions)
        for at, question in enumerate(questions):
            question.seconds += seconds
            question.error = run.errors.get(at)
            self._merge(question, rules, run, at)

    def _merge(self, question: _Question, rules: Rules, run: Run, at: int) -> None:
        """Merge a search's results into the question's list.

        The first search keeps the top places. Later ones get every third place after those.
        """
        codes = rules.eligible(question.row, run.lists.row(at)).tolist()
        offered = {
            (code, "" if run.chunks is None else shown["text"]): shown
            for code, shown in retrieved_passages(self._context.items, run, at, codes)
        }
        new = [key for key in offered if key not in question.passages[:_KEPT_PLACES]]
        for rank, key in enumerate(new):
            place = rank if len(question.searches) == 1 else _KEPT_PLACES - 0.5 + 2 * rank
            if place < question.found.get(key, (np.inf,))[0]:
                question.found[key] = place, offered[key]
        keys = sorted(question.found, key=lambda key: question.found[key][0])
        order = np.array([code for code, _ in keys], np.int64)
        question.listed = order[rules.capped(order, self._context.request.limit)].tolist()
        listed = set(question.listed)
        question.passages = [key for key in keys if key[0] in listed]
        paths = run.evidence_of(at).get("paths")
        question.paths += (
            [p for p in paths if p not in question.paths] if isinstance(paths, list) else []
        )

    def _each(
        self, label: str, step: Callable[[_Question], None], among: Sequence[_Question]
    ) -> None:
        sound = [question for question in among if question.error is None]
        with progress(label, len(sound)) as advance:

            def work(question: _Question) -> None:
                started = time.perf_counter()
                try:
                    step(question)
                except IncompleteError as error:
                    question.error = error.one_line()
                question.seconds += time.perf_counter() - started
                advance(1)

            self._context.provider.map(work, sound)

    def _read(self, question: _Question) -> list[Passage]:
        return [question.found[key][1] for key in question.passages[: self._passages]]

    def _assess(self, question: _Question) -> None:
        search = self._reader.follow_up(question.searches, self._read(question), question.history)
        if search is not None and search not in question.searches:
            question.searches.append(search)

    def _answer(self, question: _Question) -> None:
        passages = self._read(question)
        question.reply = (
            self._reader.answer(question.searches[0], passages, question.history)
            if passages
            else CitedAnswer()
        )

    def _run(self, questions: Sequence[_Question], remarks: list[str]) -> Run:
        return Run(
            Ragged.from_rows([[] if one.error else one.listed for one in questions]),
            texts=[one.reply.text if one.reply else None for one in questions],
            evidence=[self._evidence(one) for one in questions],
            errors={one.row: one.error for one in questions if one.error},
            latency_ms=np.array([np.nan if one.error else 1000 * one.seconds for one in questions]),
            counts={"searches": sum(len(one.searches) for one in questions)},
            observations=[*self._reader.observations(), *remarks],
        )

    def _evidence(self, question: _Question) -> dict[str, Any] | None:
        if question.reply is None:
            return None
        return {
            "passages": self._read(question),
            "citations": list(question.reply.citations),
            "abstained": not question.reply.text,
            "searches": question.searches,
            **({"paths": question.paths} if question.paths else {}),
        }


def _prompt(path: Path) -> str:
    if not (text := read_text(path).strip()):
        raise InputError("the prompt is empty", str(path), "write the model's instructions there")
    return text
