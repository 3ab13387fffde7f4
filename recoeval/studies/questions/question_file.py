"""The file that drafts are added to. What is in it stays, byte for byte."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from recoeval.cases.text.documents import hashed_id
from recoeval.cases.text.questions import read_questions
from recoeval.core.errors import InputError
from recoeval.core.files import locked, write_atomic
from recoeval.studies.questions.drafts import UNANSWERABLE, Asked, Draft

# Where in the order of sources a run stopped. The next goes on from there, so a question that a
# person deleted does not come back.
_POSITION = "drafted_up_to"


class QuestionFile:
    """Opening it refuses, before any call is paid for, a file that could not be added to."""

    def __init__(self, path: Path) -> None:
        self._path, self.asked, self._ids = path.resolve(), Asked(), set()
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".gz") or path.is_dir():
            raise _not_json_lines(str(path))
        folder = next(parent for parent in self._path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError("cannot write there", str(path), "choose another file with --to")
        rows = self._rows()
        positions = (row.get(_POSITION) for row in rows)
        self.position = max([0, *(at for at in positions if isinstance(at, int))])
        self.size = len(rows)
        for question in read_questions(path)[0] if rows else ():
            quotes = [wanted.quote for wanted in question.relevant or () if wanted.quote]
            self.asked.add(question.text, question.answers, quotes)
            self._ids.add(question.id)

    def _content(self) -> bytes:
        return self._path.read_bytes() if self._path.exists() else b""

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for number, line in enumerate(
            self._content().removeprefix(codecs.BOM_UTF8).split(b"\n"), 1
        ):
            try:
                rows += [orjson.loads(line)] if line.strip() else []
            except orjson.JSONDecodeError:
                raise _not_json_lines(f"{self._path}, line {number}") from None
            if rows and not (isinstance(rows[-1], dict) and "data" not in rows[-1]):
                raise _not_json_lines(f"{self._path}, line {number}")
        return rows

    def add(self, drafts: Sequence[Draft], marks: dict[str, Any], position: int) -> None:
        rows = [self._row(draft) | marks | {_POSITION: position} for draft in drafts]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self._path.parent):
            # Read again, since a person may have saved an edit in the meantime.
            content = self._content()
            end = b"\r\n" if b"\r\n" in content else b"\n"
            content += end if content and not content.endswith(b"\n") else b""
            added = b"".join(orjson.dumps(row) + end for row in rows)
            write_atomic(self._path, content + added, durable=True)
        self.size += len(rows)

    def _row(self, draft: Draft) -> dict[str, Any]:
        name = hashed_id("q", draft.question).replace("#", "-")
        while name in self._ids:  # A person may have reworded the question that had this id.
            name += "x"
        self._ids.add(name)
        return {
            "id": name,
            "kind": draft.kind,
            "question": draft.question,
            "answers": [draft.answer] if draft.answer else [],
            "relevant": [{"id": document, "quote": quote} for document, quote in draft.quotes],
            **({"unanswerable": True} if draft.kind == UNANSWERABLE else {}),
        }


def _not_json_lines(place: str) -> InputError:
    fix = "correct it, or name another .jsonl file with --to; nothing was changed"
    return InputError("drafts are added to JSON Lines in UTF-8, one question a line", place, fix)
