"""A chat model as the agent's reader."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from recoeval.core.errors import IncompleteError
from recoeval.core.provider import Provider
from recoeval.systems.agent.reader import CitedAnswer
from recoeval.systems.text.passages import Passage

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_ASSESSMENT = {"enough": _FLAG, "query": _TEXT}
_ANSWER = {"answer": _TEXT, "citations": {"type": "array", "items": _TEXT}, "abstained": _FLAG}


class ChatReader:
    """Some servers ignore a schema. Prose is then the answer as it stands, and that is reported."""

    def __init__(self, provider: Provider, assess_prompt: str, answer_prompt: str) -> None:
        self._provider = provider
        self._assess_prompt, self._answer_prompt = assess_prompt, answer_prompt
        self._off_schema: list[str] = []

    def follow_up(self, searches: Sequence[str], passages: Sequence[Passage]) -> str | None:
        request = {"question": searches[0], "searches": searches, "passages": passages}
        text, data = self._ask(self._assess_prompt, request, _ASSESSMENT)
        enough, query = data.get("enough"), data.get("query")
        if enough is False and isinstance(query, str):
            return query.strip() or None
        if enough is not True:
            self._off_schema.append(text)
        return None

    def answer(self, question: str, passages: Sequence[Passage]) -> CitedAnswer:
        request = {"question": question, "passages": passages}
        text, data = self._ask(self._answer_prompt, request, _ANSWER)
        if data.get("abstained") is True:
            return CitedAnswer()
        answer, cited = data.get("answer"), data.get("citations", [])
        if isinstance(answer, str | int | float) and isinstance(cited, list):
            # Citations stay as the model gave them, so that a made-up one is measured.
            return CitedAnswer(str(answer).strip(), list(map(str, cited)))
        if not text.strip():
            raise IncompleteError("the model's reply is empty")
        self._off_schema.append(text)
        return CitedAnswer(text.strip(), re.findall(r"\[([^\[\]\"]+)\]", text))

    def observations(self) -> list[str]:
        remark = (
            f"{len(self._off_schema):,} model replies did not follow the JSON schema: such an "
            "answer was taken as plain text, and such an assessment ended the search."
        )
        return [remark] if self._off_schema else []

    def _ask(
        self, instructions: str, request: Mapping[str, Any], properties: Mapping[str, Any]
    ) -> tuple[str, Mapping[str, Any]]:
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": orjson.dumps(request).decode()},
        ]
        schema = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
        said = self._provider.chat(messages, schema).strip()
        try:
            # Models wrap JSON in a code fence, or put a sentence before it.
            return said, orjson.loads(said[said.index("{") : said.rindex("}") + 1])
        except ValueError:
            if said.removeprefix("```json").lstrip().startswith("{"):
                raise IncompleteError("the model's reply is broken JSON") from None
            return said, {}
