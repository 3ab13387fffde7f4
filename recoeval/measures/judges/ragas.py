"""Ragas's metrics and prompts, with the job's provider as their model and embedder.

Import it only after telemetry has been turned off, as `judges.options` does.
"""

import asyncio
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from ragas.embeddings.base import BaseRagasEmbedding
from ragas.llms.base import InstructorBaseRagasLLM
from ragas.metrics.collections import AnswerRelevancy, ContextPrecision, Faithfulness

from recoeval.measures.contexts import answer_of, contexts_of, rows_to_grade
from recoeval.model.case import Case, Run, transcript
from recoeval.model.components import Grades
from recoeval.model.errors import IncompleteError
from recoeval.model.progress import Advance, progress
from recoeval.model.provider import Provider

Model = TypeVar("Model", bound=BaseModel)


class _Chat(InstructorBaseRagasLLM):  # type: ignore[misc]
    """The chat model for one query. It refuses replies that Ragas would score too well."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._statements: int | None = None
        self.reasons: list[str] = []

    def generate(self, prompt: str, response_model: type[Model]) -> Model:
        schema = _closed(response_model.model_json_schema())
        text = self._provider.chat([{"role": "user", "content": prompt}], schema)
        fenced = re.fullmatch(r"\s*```(?:json)?(.*)```\s*", text, re.DOTALL)
        try:
            reply = response_model.model_validate_json(fenced[1] if fenced else text)
        except ValidationError:
            raise IncompleteError("its reply is not the JSON that was asked for") from None
        self._check(reply.model_dump())
        return reply

    async def agenerate(self, prompt: str, response_model: type[Model]) -> Model:
        return self.generate(prompt, response_model)

    def _check(self, reply: dict[str, Any]) -> None:
        statements = reply.get("statements", [])
        for part in [reply, *(entry for entry in statements if isinstance(entry, dict))]:
            if {part.get("verdict", 0), part.get("noncommittal", 0)} - {0, 1}:
                raise IncompleteError("it gave a verdict other than 0 or 1")
            if "verdict" in part:
                said = (("No:", "Yes:")[part["verdict"]], part.get("statement"), part.get("reason"))
                self.reasons.append(" ".join(filter(None, said)))
            elif part.get("question"):
                self.reasons.append(f"The answer would fit this question: {part['question']}")
        if reply.get("question") == "":
            raise IncompleteError("it wrote no question for the answer")
        if self._statements not in (None, len(statements)):
            cause = f"it gave {len(statements)} verdict(s) on {self._statements} statement(s)"
            raise IncompleteError(cause)
        self._statements = len(statements)


class _Embedder(BaseRagasEmbedding):  # type: ignore[misc]
    def __init__(self, provider: Provider) -> None:
        super().__init__()
        self._provider = provider

    def embed_text(self, text: str, **_options: Any) -> list[float]:
        vector: list[float] = self._provider.embed([text])[0].tolist()
        return vector

    async def aembed_text(self, text: str, **_options: Any) -> list[float]:
        return self.embed_text(text)


def _closed(schema: Any) -> Any:
    """Forbid further properties in every object, so that a server can enforce the schema."""
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(part) for name, part in schema.items()}
    return closed | {"additionalProperties": False} if schema.get("type") == "object" else closed


class RagasJudge:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def grade(self, aspect: str, case: Case, run: Run) -> Grades:
        questions, references = case.queries.texts or (), case.judgments.answers
        contexts, rows = contexts_of(case, run), rows_to_grade(aspect, case, run)
        values = np.full(len(case.queries), np.nan)
        failures: dict[int, str] = {}
        reasons: dict[int, str] = {}

        def grade_row(row: int, advance: Advance) -> None:
            answer = answer_of(run, row)
            if aspect == "context_precision" and references:
                answer = next(filter(None, references[row]), answer)
            try:
                if answer and questions[row]:
                    passages = [passage.text for passage in contexts[row]]
                    chat = _Chat(self._provider)
                    asked = transcript(case.queries.messages_before(row), questions[row])
                    values[row] = self._score(chat, aspect, asked, answer, passages)
                    reasons[row] = "\n".join(chat.reasons)
            except IncompleteError as error:
                detail = "; ".join(filter(None, [error.cause, error.fix]))
                failures[row] = f"the judge of {aspect} failed: {detail}"
            advance(1)

        with progress(f"judging {aspect}", len(rows)) as advance:
            self._provider.map(lambda row: grade_row(row, advance), rows)
        return Grades(values, failures, reasons)

    def _score(
        self, chat: _Chat, aspect: str, question: str, answer: str, passages: list[str]
    ) -> float:
        if aspect == "faithfulness":
            scoring = Faithfulness(chat).ascore(question, answer, passages)
        elif aspect == "context_precision":
            scoring = ContextPrecision(chat).ascore(question, answer, passages)
        else:
            # Ragas would send one prompt three times, and a job asks for each prompt once.
            metric = AnswerRelevancy(chat, _Embedder(self._provider), strictness=1)
            scoring = metric.ascore(question, answer)
        # A thread of its own, because a notebook's thread already runs an event loop.
        with ThreadPoolExecutor(1) as pool:
            value = float(pool.submit(asyncio.run, scoring).result().value)
        if not math.isfinite(value):
            raise IncompleteError("it found nothing in the answer to score")
        return value
