"""What is stored of a review. A round holds nothing that tells which system is which."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from recoeval.core.settings import Settings
from recoeval.core.stored import StoredKind
from recoeval.review.questionnaire import Questionnaire

USUAL_RATER = "owner"
Label = Literal["A", "B"]
Value = str | int | bool
# Field to value. `A.question.0`, `A.mark.1.4` and `A.decision` are about the response labelled A;
# `preference` and `reason` are about the query.
Answers = dict[str, Value]


class Stored(Settings):
    """Each subclass is a kind of file, with a format version and migrations of its own."""

    kind: ClassVar[StoredKind]

    format: int = 1


def _kind(part: str) -> StoredKind:
    return StoredKind(f"review's {part}", "restore it")


class Rival(Settings):
    """`is_sound` is false for a run that failed a check or broke a rule.

    A reference has no `folder`.
    """

    name: str
    responses: str
    is_sound: bool
    folder: str | None = None


class Sample(Settings):
    """The queries to review, and how many of the case's could not be or were not worth showing."""

    queries: tuple[str, ...]
    held_out: tuple[str, ...]
    total: int
    unanswered: int
    identical: int


class Setup(Stored):
    kind = _kind("setup")

    case: str
    system: str
    results: str
    inputs: str
    rival: Rival | None
    questionnaire: Questionnaire
    needs_decision: bool
    sample: Sample
    questions_file: str | None = None


class Item(Settings):
    id: str
    title: str | None = None
    passage: str | None = None
    artist: str | None = None
    facts: str | None = None
    link: str | None = None
    picture: str | None = None
    audio: str | None = None


class Shown(Settings):
    """`passages` are those that the system read and that belong to no listed or cited item."""

    items: tuple[Item, ...]
    text: str | None
    abstained: bool = False
    citations: tuple[Item, ...] = ()
    passages: tuple[str, ...] = ()


class Task(Settings):
    query: str
    question: str | None
    seeds: tuple[Item, ...]  # Seed items.
    reference_answers: tuple[str, ...]
    responses: dict[Label, Shown]
    candidates: tuple[Item, ...] = ()  # Of a protocol.
    unanswerable: bool = False


class Round(Stored):
    """One rater's pass over the sample. `finished` is a date, after which nothing changes."""

    kind = _kind("round")

    number: int
    rater: str
    automated: bool
    tasks: tuple[Task, ...]
    answers: tuple[Answers, ...]
    finished: str | None = None
    finished_at: float | None = None  # Seconds since the epoch.
    after_unblinding: bool = False

    @model_validator(mode="after")
    def _answers_match_tasks(self) -> Self:
        if len(self.answers) != len(self.tasks):
            raise ValueError("its answers do not match its queries")
        return self


class Key(Stored):
    """For each query of one round, the label of the system under test."""

    kind = _kind("key")

    system: dict[str, Label]


class Address(Stored):
    """Where a round was served, so that a tab that is still open finds a restarted server."""

    kind = _kind("address")

    port: int
    token: str


class Unblinded(Stored):
    kind = _kind("list of opened rounds")

    rounds: tuple[int, ...]
