"""One chat call that picks a candidate. Its reply is kept as it came, for the checks to judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from recoeval.core.case import Queries
from recoeval.core.components import StrategySettings
from recoeval.core.context import Context
from recoeval.core.corpus import Corpus
from recoeval.core.errors import IncompleteError, InputError
from recoeval.core.hashing import Digest
from recoeval.core.run import Run
from recoeval.core.settings import LocalPath
from recoeval.formats.documents.picks import item_named, read_pick
from recoeval.formats.text.decoding import read_text
from recoeval.systems.eligibility import allowed_items


class PromptedSettings(StrategySettings):
    """Without a `prompt`, the file in this folder that is named after the strategy is used."""

    writes_text: ClassVar[bool] = True

    prompt: LocalPath | None = None

    def instructions(self) -> str:
        path = self.prompt or Path(__file__).with_name(f"{self.type}.txt")
        if not (text := read_text(path).strip()):
            raise InputError(
                "the prompt is empty", str(path), "write the model's instructions there"
            )
        return text

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"prompt": Digest("prompt").texts(self.instructions()).hex()}

    def planned_calls(self, context: Context, queries: Queries) -> dict[str, int]:
        return {"chat": len(queries)}


@dataclass(frozen=True)
class PickReply:
    """`item` is None unless the text names one of the candidates that were offered."""

    text: str | None = None
    item: int | None = None
    error: str | None = None


def offered(context: Context, candidates: Run, row: int) -> list[int]:
    allowed = allowed_items(context.items, context.request)
    if candidates.all_eligible:
        return np.flatnonzero(allowed).tolist()
    codes = dict.fromkeys(candidates.lists.row(row).tolist())
    return [code for code in codes if code < len(allowed) and allowed[code]]


def title_of(corpus: Corpus, item: int) -> str:
    return corpus.titles[item] if corpus.titles else corpus.ids[item]


def ask(
    context: Context, instructions: str, request: str, notes: Mapping[int, Sequence[str]]
) -> PickReply:
    """`notes` has the candidates in the order shown, each with any further lines about it."""
    if not notes:
        return PickReply()
    corpus = context.items
    entries = [_entry(corpus, item, lines) for item, lines in notes.items()]
    messages = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": "\n\n".join([request, "Candidates", *entries])},
    ]
    try:
        text = context.provider.chat(messages, _schema([title_of(corpus, item) for item in notes]))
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
    return "\n".join([f"Title: {title_of(corpus, item)}", *(f"- {line}" for line in lines)])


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
