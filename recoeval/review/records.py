"""What is stored of a review. A round holds nothing that tells which system is which."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from recoeval.core.settings import Settings
from recoeval.core.stored import StoredKind
from recoeval.review.questionnaire import Questionnaire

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
    """`is_sound` is false for a run that failed a check or broke a rule."""

    name: str
    responses: str
    is_sound: bool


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


class Item(Settings):
    id: str
    title: str | None = None
    passage: str | None = None


class Shown(Settings):
    items: tuple[Item, ...]
    text: str | None


class Task(Settings):
    query: str
    question: str | None
    seeds: tuple[Item, ...]  # Seed items.
    reference_answers: tuple[str, ...]
    responses: dict[Label, Shown]


class Round(Stored):
    """One rater's pass over the sample. `finished` is a date, after which nothing changes."""

    kind = _kind("round")

    number: int
    rater: str
    automated: bool
    tasks: tuple[Task, ...]
    answers: tuple[Answers, ...]
    finished: str | None = None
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


class Unblinded(Stored):
    kind = _kind("list of opened rounds")

    rounds: tuple[int, ...]
