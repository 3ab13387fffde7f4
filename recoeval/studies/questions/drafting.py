"""Drafts questions until there are enough, and adds those that pass to the file."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from recoeval.cases.text.folders import read_corpus
from recoeval.cases.text.questions import MODEL_WRITTEN, STAND_IN
from recoeval.core.components import ProviderSettings
from recoeval.core.ending import waited_for
from recoeval.core.errors import IncompleteError
from recoeval.core.own_files import check_unread, note_named
from recoeval.core.progress import progress
from recoeval.core.provider import Provider, Usage
from recoeval.core.temporary import temporary_folder
from recoeval.studies.questions.asking import ask_model, calls_for, kind_at
from recoeval.studies.questions.cloze import cloze
from recoeval.studies.questions.drafts import Asked, Draft, DroppedError
from recoeval.studies.questions.question_file import QuestionFile
from recoeval.studies.questions.sources import Source, Sources

# A model gets this many tries for each question that is wanted.
_TRIES = 2
_FAILURES_IN_A_ROW = 3
Slot = tuple[int, Source]


@dataclass
class Drafting:
    """`position` is that of the next source. `failure` says why the provider stopped answering."""

    origin: str
    documents: int
    position: int
    in_file: int
    kept: list[Draft] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    failure: str | None = None
    planned_calls: int | None = None
    usage: Usage = field(default_factory=Usage)
    observations: list[str] = field(default_factory=list)


def draft_questions(
    corpus: Path, to: Path, count: int, settings: ProviderSettings, seed: int
) -> Drafting:
    note_named([corpus, settings.model_dump()])
    check_unread(to, "--to")
    file, (documents, observations) = QuestionFile(to), read_corpus(corpus, to)
    sources, has_model = Sources(documents, seed), "chat" in settings.offers()
    state = Drafting(
        MODEL_WRITTEN if has_model else STAND_IN, len(documents), file.position, file.size
    )
    state.observations += observations
    last = file.position + _TRIES * count if has_model else None
    slots = islice(enumerate(sources), file.position, last)
    if settings.type == "dry":
        state.planned_calls = sum(calls_for(kind_at(position)) for position, _ in slots)
        return state
    marks = {"origin": state.origin}
    if has_model:
        settings.preflight()
        marks["model"] = str(settings.identity().get("model"))
    with temporary_folder() as scratch:
        provider = settings.open(scratch / "provider") if has_model else Provider()
        provider.job = "questions"

        def write(slot: Slot) -> Draft:
            if has_model:
                return ask_model(kind_at(slot[0]), slot[1], sources, provider)
            return cloze(slot[1], sources)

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
    state: Drafting,
    count: int,
    slots: Iterator[Slot],
    write: Callable[[Slot], Draft],
    provider: Provider,
    asked: Asked,
) -> None:
    """In rounds of what is still missing, so a replay asks just what the live run did."""

    def attempt(slot: Slot) -> Draft | DroppedError | IncompleteError:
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
