"""Draft test questions about documents, each with an answer and a verified quote.

  recoeval questions DOCS --count 100 --to questions.jsonl provider=live provider.model=...

A chat model writes them. provider=dry counts the calls, and provider=replay repeats a recorded
run. Running it again adds to the file.
"""

import codecs
import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from recoeval.cases.text.documents import hashed_id, read_corpus
from recoeval.cases.text.questions import MODEL_WRITTEN, read_questions
from recoeval.commands.arguments import Parser
from recoeval.commands.console import chosen_format, print_page
from recoeval.commands.questions.drafts import (
    UNANSWERABLE,
    Asked,
    Draft,
    DroppedError,
    Source,
    SourcePassages,
    ask_model,
    calls_for,
    kind_at,
)
from recoeval.config.jobs import one_job
from recoeval.config.library import Library
from recoeval.io.files import locked, temporary_folder, write_atomic
from recoeval.io.own_files import check_unread, note_named
from recoeval.model.components import ProviderSettings
from recoeval.model.errors import Exit, IncompleteError, InputError
from recoeval.model.interrupts import waited_for
from recoeval.model.progress import progress
from recoeval.model.provider import Provider, Usage
from recoeval.report.blocks import Paragraph, printable

# A model gets this many tries for each question that is wanted.
_TRIES = 2
_FAILURES_IN_A_ROW = 3
_Slot = tuple[int, Source]

# Where in the order of sources a run stopped. The next goes on from there, so a question that a
# person deleted does not come back.
_POSITION = "drafted_up_to"


@dataclass
class _Drafting:
    """The progress and the result of drafting.

    `position` is that of the next source. `failure` says why the provider stopped answering.
    """

    documents: int
    position: int
    in_file: int
    kept: list[Draft] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    failure: str | None = None
    planned_calls: int | None = None
    usage: Usage = field(default_factory=Usage)
    observations: list[str] = field(default_factory=list)


def run(arguments: Sequence[str]) -> Exit:
    parser = Parser("questions", __doc__)
    parser.add_argument("docs", type=Path, help="a folder of documents, or a corpus file")
    parser.add_argument("overrides", nargs="*", help="provider=..., its keys, and seed=N")
    parser.add_argument(
        "--count", type=int, default=100, help="how many questions to add (default: 100)"
    )
    parser.add_argument(
        "--to",
        type=Path,
        default=Path("questions.jsonl"),
        metavar="FILE",
        help="the file to add them to (default: %(default)s)",
    )
    parser.add_config_dirs()
    options = parser.parse_with_format(arguments)
    if not 1 <= options.count <= 1_000_000:
        parser.error("--count must be from 1 to 1,000,000")
    for word in options.overrides:
        if word.lstrip("+~").partition("=")[0].partition(".")[0] not in ("provider", "seed"):
            fix = "give one folder, and set only provider, its keys and seed"
            raise InputError(f"questions does not take {word!r}", "the command line", fix)
    job = one_job(["case=golden_qa", *options.overrides], Library(Path.cwd(), options.config_dir))
    done = _draft_questions(options.docs, options.to, options.count, job.provider, job.seed)
    lines = list(_described(done, options.count, options.docs, options.to))
    printed = {
        "file": str(options.to),
        "origin": MODEL_WRITTEN,
        "added": len(done.kept),
        "total": done.in_file,
        "kinds": Counter(draft.kind for draft in done.kept),
        "dropped": done.dropped,
        "calls": done.usage.calls,
        "planned_calls": done.planned_calls,
        "cost_usd": done.usage.usd,
    }
    print_page(list(map(Paragraph, lines)), printed, form := chosen_format(options.format))
    for line in lines if form == "json" else ():
        print(printable(line, 2000), file=sys.stderr)
    has_failed = not done.kept or (done.failure and len(done.kept) < options.count)
    return Exit.INCOMPLETE if has_failed and done.planned_calls is None else Exit.DONE


def _draft_questions(
    corpus: Path, to: Path, count: int, settings: ProviderSettings, seed: int
) -> _Drafting:
    """Draft questions until there are enough, and add those that pass to the file."""
    note_named([corpus, settings.model_dump()])
    check_unread(to, "--to")
    if "chat" not in settings.offers():
        fix = (
            "add provider=live provider.base_url=URL provider.model=NAME provider.max_calls=N, "
            "which may name a server on this machine; provider=dry counts the calls"
        )
        raise InputError("questions needs a chat model to write them", "provider", fix)
    file, (documents, observations) = _QuestionFile(to), read_corpus(corpus, to)
    sources = SourcePassages(documents, seed)
    state = _Drafting(len(documents), file.position, file.size)
    state.observations += observations
    slots = islice(enumerate(sources), file.position, file.position + _TRIES * count)
    if settings.type == "dry":
        state.planned_calls = sum(calls_for(kind_at(position)) for position, _ in slots)
        return state
    settings.preflight()
    marks = {"origin": MODEL_WRITTEN, "model": str(settings.identity().get("model"))}
    with temporary_folder() as scratch:
        provider = settings.open(scratch / "provider")
        provider.job = "questions"

        def write(slot: _Slot) -> Draft:
            return ask_model(kind_at(slot[0]), slot[1], sources, provider)

        with closing(provider), waited_for():
            try:
                _fill(state, count, slots, write, provider, file.asked)
            finally:
                if state.kept:
                    file.add(state.kept, marks, state.position)
    state.in_file, state.usage = file.size, provider.usage()
    state.observations += provider.observations()
    return state


def _fill(
    state: _Drafting,
    count: int,
    slots: Iterator[_Slot],
    write: Callable[[_Slot], Draft],
    provider: Provider,
    asked: Asked,
) -> None:
    """Draft in rounds of as many as are still missing, so a replay asks what the live run did."""

    def attempt(slot: _Slot) -> Draft | DroppedError | IncompleteError:
        try:
            return write(slot)
        except (DroppedError, IncompleteError) as error:
            return error

    with progress("questions", count) as advance:
        while batch := list(islice(slots, count - len(state.kept))):
            outcomes = provider.map(attempt, batch)
            for (position, _), outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, IncompleteError):
                    state.failure = state.failure or outcome.one_line()
                    continue
                state.position = position + 1
                try:
                    if isinstance(outcome, DroppedError):
                        raise outcome
                    asked.add_new(outcome)
                except DroppedError as reason:
                    state.dropped[str(reason)] += 1
                else:
                    state.kept.append(outcome)
                    advance(1)
            # One reply that was cut off is no reason to stop, but a spent budget is.
            has_failed = all(isinstance(outcome, IncompleteError) for outcome in outcomes)
            if has_failed and batch[-1][0] + 1 - state.position >= _FAILURES_IN_A_ROW:
                return


def _described(done: _Drafting, count: int, docs: Path, to: Path) -> Iterator[str]:
    if done.planned_calls is not None:
        yield f"A live run would make at most {done.planned_calls:,} calls. Nothing was written."
        return
    covered = {name for draft in done.kept for name, _ in draft.quotes}
    kinds = Counter(draft.kind for draft in done.kept).most_common()
    yield (
        f"Added {len(done.kept):,} of {count:,} questions to {to}, on {len(covered):,} of "
        f"{done.documents:,} documents{': ' * bool(kinds)}"
        f"{', '.join(f'{size:,} {kind}' for kind, size in kinds)}."
    )
    for reason, size in done.dropped.most_common():
        yield f"Dropped {size:,}, because {reason}."
    if done.failure:
        yield f"A call failed: {done.failure}"
    elif len(done.kept) < count:
        yield "There is no further sentence to ask about, or too many drafts were dropped."
    yield from done.observations
    if not done.kept:
        return
    yield "The questions are model-written. Read them, and edit or delete what is wrong."
    words = shlex.join([f"case.path={to}", f"case.corpus={docs}"])
    yield f"To use them: recoeval case=qa {words}"


class _QuestionFile:
    """The file that drafts are added to. What is in it stays, byte for byte.

    Opening it refuses a file that could not be added to, before any call is paid for.
    """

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
